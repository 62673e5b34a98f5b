"""Input past these limits is refused before memory is spent on it."""

MAX_FILE_BYTES = 128 * 2**20
MAX_PIXELS = 40_000_000
MIN_SIDE = 24  # pixels: less cannot show a vein
MAX_LABEL_LENGTH = 256  # characters of a subject ID, an instance, a session, an attribute or a key's name
MAX_ATTRIBUTES = 64  # names in one gallery
MAX_IMAGES_AT_ONCE = 100  # in one verification, explanation or request to the service: ten of each finger
MAX_TOP = 1000
MAX_PAGE = 10_000  # subjects or audit records in one page
MAX_EVALUATED = 100_000  # images in one evaluation, which holds their templates in memory
MAX_UPLOAD_BYTES = 16 * 2**20  # of one request to the service
MAX_DECODED_PIXELS = 64_000_000  # by the service's searches at one time, and again by its enrolments
