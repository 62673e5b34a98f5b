import struct
import zlib

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.support import encoded, image
from veinray.errors import ImageError
from veinray.inputs.images import content_hash, read_image
from veinray.limits import MAX_FILE_BYTES

GREY = image(0)
WIDE = GREY.astype(np.uint16)


def shuffled_palette():
    order = np.random.default_rng(0).permutation(256)
    picture = Image.fromarray(np.argsort(order).astype(np.uint8)[GREY])
    picture.putpalette(np.repeat(order, 3).tolist())
    return picture


def turned(kind):
    exif = Image.Exif()
    exif[0x0112] = 6
    return encoded(np.rot90(GREY).copy(), kind, exif=exif)


FORMS = {
    **{
        f"{kind} {mode}": encoded(Image.fromarray(GREY).convert(mode), kind)
        for kind in ("PNG", "BMP", "TIFF")
        for mode in ("L", "RGB", "RGBA")
    },
    **{
        f"{kind} {bits} bits": encoded(WIDE << bits - 8, kind)
        for kind in ("PNG", "TIFF", "PPM")
        for bits in (8, 10, 12, 16)
    },
    **{f"stretched to {top}": encoded(np.rint(GREY * (top / 255)).astype(np.uint16)) for top in (1023, 4095, 65535)},
    **{
        f"colour {kind} {bits} bits": cv2.imencode(kind, np.dstack([WIDE << bits - 8] * 3))[1].tobytes()
        for kind in (".png", ".tiff", ".ppm")
        for bits in (10, 16)
    },
    "PGM": encoded(GREY, "PPM"),
    "PGM with a 12-bit maximum": b"P5 320 240 4095\n" + (WIDE << 4 | WIDE >> 4).astype(">u2").tobytes(),
    "big-endian TIFF": encoded((WIDE << 4).astype(">u2"), "TIFF"),
    "float TIFF": encoded(GREY.astype(np.float32) / 255, "TIFF"),
    "palette": encoded(shuffled_palette()),
    "EXIF PNG": turned("PNG"),
    "EXIF TIFF": turned("TIFF"),
    "array": GREY,
    "RGB array": np.dstack([GREY] * 3),
    "float array": GREY / 255,
    "Fortran array": np.asfortranarray(GREY),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_lossless_form_is_the_same_sample(form):
    assert content_hash(read_image(FORMS[form])) == content_hash(GREY)


def test_a_jpeg_is_turned_as_its_exif_says():
    assert np.abs(read_image(turned("JPEG")) - GREY.astype(int)).mean() < 3


def test_oversized_input_is_refused_before_it_is_read(tmp_path):
    for side in (8000, 60_000):
        data = bytearray(encoded(GREY))
        data[16:24] = struct.pack(">II", side, side)
        data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
        with pytest.raises(ImageError, match="megapixels"):
            read_image(bytes(data))
    with (tmp_path / "huge.png").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(ImageError, match="MiB"):
        read_image(tmp_path / "huge.png")


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (b"", "empty"),
        (b"hello", "not a PNG"),
        (encoded(GREY, "GIF"), "not a PNG"),
        (encoded(GREY)[:9000], "damaged"),
        (GREY[:8], "too small"),
        (np.full((64, 64), np.nan), "between 0 and"),
        (np.zeros((3, 64, 64)), "shaped"),
        ("/no/such.png", "no such file"),
        ("/", "folder"),
        ("http://localhost/a.png", "cannot be read"),
    ],
    ids=range(10),
)
def test_a_bad_image_names_its_cause(bad, cause):
    with pytest.raises(ImageError, match=cause):
        read_image(bad)


@pytest.mark.filterwarnings("ignore")
@given(
    st.sampled_from(["PNG L", "BMP L", "TIFF L", "PGM", "EXIF TIFF"]),
    st.lists(st.tuples(st.integers(0, 150), st.integers(0, 255)), max_size=6),
)
def test_a_mangled_header_never_raises_anything_else(form, edits):
    data = bytearray(FORMS[form])
    for at, value in edits:
        data[at] = value
    try:
        assert read_image(bytes(data)).dtype == np.uint8
    except ImageError as error:
        assert str(error)
