"""From a file, bytes or an array to 8-bit grey pixels, the same for any lossless form of one picture."""

import hashlib
import io
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import cv2
import numpy as np
from PIL import Image as Pillow
from PIL import UnidentifiedImageError
from PIL.ExifTags import Base as Tag
from PIL.ImageFile import ImageFile

from veinray.errors import ImageError
from veinray.inputs.capture import DANGLING_LINK
from veinray.inputs.tiff import Tiff, is_tiff
from veinray.io import files
from veinray.kernels.arrays import Array, Grey
from veinray.limits import MAX_FILE_BYTES, MAX_PIXELS, MIN_SIDE

_FORMATS = ("PNG", "BMP", "JPEG", "TIFF", "PPM")
_DEPTHS = (8, 10, 12, 14, 16)
# What undoes each value of the EXIF orientation. Pillow's `exif_transpose` also rewrites the other tags, which fails
# if one of them has the wrong type.
_TURNS = {
    2: Pillow.Transpose.FLIP_LEFT_RIGHT,
    3: Pillow.Transpose.ROTATE_180,
    4: Pillow.Transpose.FLIP_TOP_BOTTOM,
    5: Pillow.Transpose.TRANSPOSE,
    6: Pillow.Transpose.ROTATE_270,
    7: Pillow.Transpose.TRANSVERSE,
    8: Pillow.Transpose.ROTATE_90,
}


def read_image(image: Any) -> Grey:
    """From a path, a file's bytes or an array. `Captures` turns every other kind of image into one of those."""
    if isinstance(image, np.ndarray):
        return _from_array(image)
    return _decode(image if isinstance(image, bytes) else _read_file(os.fspath(image)))


def read_picture(picture: Pillow.Image) -> Grey:
    with _decoding():
        _check_size(*picture.size)
        pixels = _upright_pixels(picture)
        white_is_zero = getattr(picture, "tag_v2", {}).get(Tag.PhotometricInterpretation) == 0
        return _eight_bits(_inverted(pixels) if white_is_zero and pixels.dtype != np.uint8 else pixels)


def count_pixels(data: bytes) -> int:
    """How many decoding this file will make, by its header. It is 0 if the file will be rejected unread."""
    try:
        with _decoding():
            width, height = Tiff(data).size if is_tiff(data) else _open(data).size
            _check_size(width, height)
    except ImageError:
        return 0
    return width * height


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
        dangling = isinstance(error, FileNotFoundError) and os.path.islink(url)
        raise ImageError(DANGLING_LINK if dangling else f"cannot be read: {files.reason(error)}") from error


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


@contextmanager
def _decoding() -> Iterator[None]:
    """Decoders raise errors of every kind on a damaged file, and none of them may end a run."""
    try:
        yield
    except ImageError:
        raise
    except UnidentifiedImageError as error:
        raise ImageError("not a PNG, BMP, JPEG, TIFF or PGM image") from error
    except Pillow.DecompressionBombError as error:
        raise ImageError(f"more than the limit of {MAX_PIXELS // 10**6} megapixels") from error
    except Exception as error:
        raise ImageError(f"the image is damaged: {str(error) or type(error).__name__}") from error


def _decode(data: bytes) -> Grey:
    _check_bytes(len(data))
    with _decoding():
        return _decode_tiff(data) if is_tiff(data) else _decode_plain(data)


def _decode_tiff(data: bytes) -> Grey:
    tiff = Tiff(data)
    if tiff.needs_splitting:
        pixels = np.dstack([_upright_pixels(_open(plane)) for plane in tiff.planes()])
        return _from_array(_inverted(pixels) if tiff.white_is_zero else pixels)
    try:
        with _decoding():
            return _decode_plain(data)
    except ImageError:  # the fault may lie in metadata alone
        return _decode_plain(tiff.file())


def _decode_plain(data: bytes) -> Grey:
    with _open(data) as picture:
        if picture.mode in ("RGB", "RGBA") and re.search(r";16|\b65535\b", str([tile.args for tile in picture.tile])):
            return _deep_colour(data)
        return _eight_bits(_upright_pixels(picture))


def _open(data: bytes) -> ImageFile:
    picture = Pillow.open(io.BytesIO(data), formats=_FORMATS)
    _check_size(*picture.size)
    return picture


def _upright_pixels(picture: Pillow.Image) -> Array:
    """Grey, at the picture's own depth."""
    picture.load()  # this turns a TIFF, and removes its orientation
    with suppress(Exception):  # an unreadable EXIF block gives no orientation
        if (turn := _TURNS.get(picture.getexif().get(Tag.Orientation, 1))) is not None:
            picture = picture.transpose(turn)
    grey = picture.mode.startswith(("I", "F")) or picture.mode == "L"
    return np.asarray(picture if grey else picture.convert("RGBA").convert("L"))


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
    return (pixels.astype(np.uint16) >> _depth(pixels) - 8).astype(np.uint8, order="C")


def _depth(pixels: Array) -> int:
    return next((bits for bits in _DEPTHS if pixels.max() < 2**bits), 16)


def _inverted(pixels: Array) -> Array:
    full = 1 if pixels.dtype.kind == "f" and pixels.max() <= 1 else 2 ** _depth(pixels) - 1
    return full - pixels
