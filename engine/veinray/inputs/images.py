"""From a file, bytes or an array to 8-bit grey pixels, the same for any lossless form of one picture."""

import hashlib
import io
import os
import re
import stat
import warnings

import cv2
import numpy as np
from PIL import Image as Pillow
from PIL import ImageOps, UnidentifiedImageError

from veinray.errors import ImageError
from veinray.inputs.capture import Image
from veinray.io import files
from veinray.kernels.arrays import Array, Grey
from veinray.limits import MAX_FILE_BYTES, MAX_PIXELS, MIN_SIDE

_FORMATS = ("PNG", "BMP", "JPEG", "TIFF", "PPM")
_DEPTHS = (8, 10, 12, 14, 16)

# MAX_PIXELS is stricter, and the warning would come before its clear refusal.
warnings.filterwarnings("ignore", category=Pillow.DecompressionBombWarning, module="PIL")


def read_image(image: Image) -> Grey:
    if isinstance(image, np.ndarray):
        return _from_array(image)
    return _decode(image if isinstance(image, bytes) else _read_file(os.fspath(image)))


def content_hash(pixels: Grey) -> bytes:
    """A sample's identity: 16 bytes that depend on the picture alone, not on its name or format."""
    digest = hashlib.sha256(np.array(pixels.shape, "<u4").tobytes())
    digest.update(pixels.data)
    return digest.digest()[:16]


def _read_file(url: str) -> bytes:
    try:
        if not files.is_remote(url) and not stat.S_ISREG(os.stat(url).st_mode):
            raise ImageError("a folder or a device, not a file")
        with files.open_file(url) as file:
            _check_bytes(file.size())
            return file.read()
    except (OSError, ValueError) as error:
        raise ImageError(f"cannot be read: {files.reason(error)}") from error


def _check_bytes(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise ImageError(f"the file is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
    if not size:
        raise ImageError("the file is empty")


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise ImageError(f"{width}x{height} is more than the limit of {MAX_PIXELS // 10**6} megapixels")
    if min(width, height) < MIN_SIDE:
        raise ImageError(f"{width}x{height} is too small: each side needs {MIN_SIDE} pixels")


def _decode(data: bytes) -> Grey:
    _check_bytes(len(data))
    try:
        with Pillow.open(io.BytesIO(data), formats=_FORMATS) as picture:
            _check_size(*picture.size)
            if picture.mode in ("RGB", "RGBA") and re.search(
                r";16|\b65535\b", str([tile.args for tile in picture.tile])
            ):
                return _deep_colour(data)
            ImageOps.exif_transpose(picture, in_place=True)
            deep = picture.mode.startswith(("I", "F"))
            pixels = np.asarray(picture if deep or picture.mode == "L" else picture.convert("RGBA").convert("L"))
    except UnidentifiedImageError as error:
        raise ImageError("not a PNG, BMP, JPEG, TIFF or PGM image") from error
    except Pillow.DecompressionBombError as error:
        raise ImageError(f"more than the limit of {MAX_PIXELS // 10**6} megapixels") from error
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise ImageError(f"the image is damaged: {error}") from error
    return _eight_bits(pixels)


def _deep_colour(data: bytes) -> Grey:
    """Pillow keeps only the high byte of 16-bit colour, which for a 10-bit sensor is nearly nothing."""
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
    if pixels is None:
        raise ImageError("the image is damaged")
    return _from_array(pixels[..., ::-1])


def _from_array(pixels: Array) -> Grey:
    if pixels.dtype.kind not in "uif" or not (pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] in (1, 3, 4))):
        raise ImageError(
            f"an array must be numbers shaped (height, width[, 1, 3 or 4]), not {pixels.dtype} {pixels.shape}"
        )
    _check_size(pixels.shape[1], pixels.shape[0])
    if pixels.ndim == 2 or pixels.shape[2] == 1:
        return _eight_bits(pixels.reshape(pixels.shape[:2]))
    return np.asarray(Pillow.fromarray(_eight_bits(pixels[..., :3])).convert("L"))


def _eight_bits(pixels: Array) -> Grey:
    """Sensors put 10 or 12 bits in 16 and do not say so: take the least depth that holds the brightest pixel."""
    if pixels.dtype == np.uint8:
        return np.ascontiguousarray(pixels)
    if not 0 <= pixels.min() <= pixels.max() < 2**16:
        raise ImageError("pixel values must lie between 0 and 65535")
    if pixels.dtype.kind == "f":
        pixels = np.rint(pixels * 255 if pixels.max() <= 1 else pixels)
    depth = next((bits for bits in _DEPTHS if int(pixels.max()) < 2**bits), 16)
    return (pixels.astype(np.uint16) >> depth - 8).astype(np.uint8, order="C")
