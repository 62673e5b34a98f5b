"""What other sensors and careless users do to a capture. Each takes grey pixels and a random generator."""

import cv2
import numpy as np

from veinray.extractor1.finger import finger_region
from veinray.regions.finger import WIDTH_SHARE

_FRAME = (260, 400)  # for a finger's crop to be laid on


def moved(image, random, degrees=10, shift=0.05, scale=0.1, fill=cv2.BORDER_CONSTANT):
    height, width = image.shape
    turn, zoom = random.uniform(-degrees, degrees), random.uniform(1 - scale, 1 + scale)
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), turn, zoom)
    matrix[:, 2] += random.uniform(-shift, shift, 2) * (width, height)
    return cv2.warpAffine(image, matrix, (width, height), borderMode=fill)


def moved_fully(image, random):
    """All three at their limits at once."""
    height, width = image.shape
    turn, zoom, right, down = random.choice([-1, 1], 4)
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), 10.0 * turn, 1 + 0.1 * zoom)
    matrix[:, 2] += 0.05 * np.array([right * width, down * height])
    return cv2.warpAffine(image, matrix, (width, height), borderMode=cv2.BORDER_REPLICATE)


def any_side(image, random):
    return np.ascontiguousarray(np.rot90(image, random.integers(1, 4)))


def tilted(image, random):
    return moved(image, random, degrees=18, shift=0, scale=0, fill=cv2.BORDER_REPLICATE)


def overexposed(image, random):
    """About a quarter of the lit pixels clip."""
    return np.clip(image * (255 / np.percentile(image[image > image.mean()], 75)), 0, 255).astype(np.uint8)


def dim_and_noisy(image, random):
    return np.clip(image * 0.5 + 15 + random.normal(0, 2, image.shape), 0, 255).astype(np.uint8)


def bright_walls(image, random):
    """Beside a finger, above and below; beside a hand, left and right."""
    walled, (height, width) = image.copy(), image.shape
    if image[:, [0, -1]].mean() > 0.5 * image.mean():
        walled[: height // 16] = walled[-height // 16 :] = 250
    else:
        walled[:, : width // 16] = walled[:, -width // 16 :] = 250
    return walled


def _sleeve(image, random, brightness):
    """Over a wrist that enters at the top, with the frame extended to show some of the arm."""
    height = len(image)
    longer = cv2.copyMakeBorder(image, height // 5, 0, 0, 0, cv2.BORDER_REPLICATE)
    wrist = np.flatnonzero(image[0] > image.max() / 4)
    cuff = longer[: height // 5 + height // 20, max(wrist.min() - 12, 0) : wrist.max() + 12]
    cuff[:] = np.clip(brightness + random.normal(0, 6, cuff.shape), 0, 255)
    return longer


def dark_sleeve(image, random):
    return _sleeve(image, random, 8)


def bright_sleeve(image, random):
    return _sleeve(image, random, 200)


def resized(image, random):
    factor = random.choice([0.5, 3.0])
    return cv2.resize(
        image, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA if factor < 1 else cv2.INTER_CUBIC
    )


def turned(image, random):
    """On any side, and then 10 to 40 degrees more. The frame grows to hold it all, with black corners."""
    image = np.rot90(image, random.integers(4))
    height, width = image.shape
    matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), _either_way(random, 10, 40), 1)
    size = np.abs(matrix[:, :2]) @ (width, height)
    matrix[:, 2] += (size - (width, height)) / 2
    return cv2.warpAffine(image, matrix, size.round().astype(int))


def turned_in_frame(image, random):
    """By 10 to 30 degrees. The frame cuts off what leaves it, and its edge is repeated in the corners."""
    height, width = image.shape
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), _either_way(random, 10, 30), 1)
    return cv2.warpAffine(image, matrix, (width, height), borderMode=cv2.BORDER_REPLICATE)


def zoomed(image, random):
    """From 0.7 to 1.2 times the size, in the same frame."""
    height, width = image.shape
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), 0, random.uniform(0.7, 1.2))
    return cv2.warpAffine(image, matrix, (width, height))


def cut(image, random):
    """The frame loses 10 to 20% on one side."""
    side = random.integers(4)
    image = np.rot90(image, side)
    return np.ascontiguousarray(np.rot90(image[round(random.uniform(0.1, 0.2) * len(image)) :], -side))


def half_exposed(image, random):
    return cv2.convertScaleAbs(image, alpha=0.5)


def twice_exposed(image, random):
    return cv2.convertScaleAbs(image, alpha=2)


def _laid_on(frame, crop, random):
    """A finger's crop laid across a frame, from side to side and near its middle, at 0.6 of its brightness."""
    finger = np.rot90(crop) if crop.shape[0] > crop.shape[1] else crop
    height, width = frame.shape
    thickness = min(round(width * finger.shape[0] / finger.shape[1]), height - 40)
    top = (height - thickness) // 2 + random.integers(-10, 11)
    frame[top : top + thickness] = 0.6 * cv2.resize(finger, (width, thickness), interpolation=cv2.INTER_CUBIC)
    return frame


def on_white(image, random):
    return _laid_on(np.full(_FRAME, 255, np.uint8), image, random)


def on_grey(image, random):
    return _laid_on(np.full(_FRAME, 128, np.uint8), image, random)


def on_black(image, random):
    return _laid_on(np.zeros(_FRAME, np.uint8), image, random)


def on_clutter(image, random):
    return _laid_on(_clutter(_FRAME, random), image, random)


def small_in_clutter(image, random):
    """A hand from a dark frame, anywhere in a cluttered frame twice as wide and as high."""
    height, width = image.shape
    frame = _clutter((2 * height, 2 * width), random, brightest=image.max())
    top, left = random.integers(image.shape)
    level = cv2.threshold(image, 0, 1, cv2.THRESH_OTSU)[0]
    np.copyto(frame[top : top + height, left : left + width], image, where=image > 0.7 * level)
    return frame


def _clutter(shape, random, brightest=255):
    """Forty boxes of any grey."""
    frame = np.full(shape, random.uniform(0, brightest), np.uint8)
    for _ in range(40):
        middle, half = random.integers(shape), random.integers(shape[1] // 80, shape[1] // 9, 2)
        (top, left), (bottom, right) = np.maximum(middle - half, 0), middle + half
        frame[top:bottom, left:right] = random.uniform(0, brightest)
    return frame


def rolled_crop(image, random):
    """A finger's crop, taken to span a cylinder from edge to edge, rolled by 20 degrees either way."""
    if image.shape[0] > image.shape[1]:
        return np.ascontiguousarray(rolled_crop(image.T, random).T)
    return _rolled(image, random, (len(image) - 1) / 2, len(image) / 2)


def rolled_finger(image, random):
    """A raw finger that lies across a dark frame, rolled by 20 degrees either way inside its outline.

    The outline is the first release's, so that the test does not depend on the finder that it tests.
    """
    sides = (finger_region(image, 64).outline * image.shape[::-1]).reshape(4, -1, 2)
    top, bottom = (np.interp(np.arange(image.shape[1]), *edge.T) for edge in (sides[0], sides[2, ::-1]))
    return _rolled(image, random, (top + bottom) / 2, (bottom - top) / 2 / WIDTH_SHARE)


def _rolled(image, random, middle, radius):
    """The skin rolls and the light stays. Skin that comes into view was never seen, and shows no veins."""
    y, x = np.indices(image.shape, np.float32)
    across = (y - middle) / radius
    angle = np.arcsin(across.clip(-1, 1)) + np.radians(random.choice([-20, 20]))
    source = (middle + radius * np.sin(angle)).astype(np.float32)
    on_finger = (np.abs(across) < 0.95).astype(np.float32)
    sigma = 0.15 * np.mean(radius)
    light = cv2.GaussianBlur(image * on_finger, (0, 0), sigma) / (cv2.GaussianBlur(on_finger, (0, 0), sigma) + 1e-6) + 1
    pattern = cv2.remap((image + np.float32(1)) / light, x, source, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    seen = np.clip((np.arcsin(0.95) - np.abs(angle)) / 0.2, 0, 1)
    return np.where(on_finger, np.clip(light * (1 + seen * (pattern - 1)) - 0.5, 0, 255), image).astype(np.uint8)


def _either_way(random, least, most):
    return random.choice([-1, 1]) * random.uniform(least, most)
