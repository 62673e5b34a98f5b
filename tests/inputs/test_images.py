import io
import struct
import zlib
from contextlib import suppress

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

from tests.support import encoded, image
from veinray.errors import ImageError
from veinray.inputs.images import content_hash, count_pixels, read_image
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


def tiff(pixels, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, pixels, **options)
    return file.getvalue()


def mistyped(kind, unit):
    """Turned, and with its resolution stored as text."""
    exif = Image.Exif()
    exif.update({0x0112: 6, 0x011A: 72, 0x011B: 72, 0x0128: unit})
    data = bytearray(encoded(np.rot90(GREY).copy(), kind, exif=exif))
    order = "<" if kind == "TIFF" else ">"
    at = data.index(struct.pack(f"{order}HHI", 0x011A, 5, 1))
    data[at : at + 12] = struct.pack(f"{order}HHI4s", 0x011A, 2, 3, b"72")
    return bytes(data)


PLANAR = {"photometric": "rgb", "planarconfig": "separate"}
LAYOUTS = {
    "plain": {},
    "big-endian": {"byteorder": ">"},
    "compressed": {"compression": "zlib", "predictor": True},
    "strips": {"rowsperstrip": 7},
    "tiles": {"tile": (64, 48)},
    "compressed tiles": {"tile": (64, 48), "compression": "zlib", "byteorder": ">"},
    "BigTIFF": {"bigtiff": True},
}

FORMS = {
    **{
        f"white is zero, {bits}, {name}": tiff(2**bits - 1 - (WIDE << bits - 8), photometric="miniswhite", **layout)
        for name, layout in LAYOUTS.items()
        for bits in (12, 16)
    },
    **{f"planar, {name}": tiff(np.stack([WIDE << 4] * 3), **PLANAR, **layout) for name, layout in LAYOUTS.items()},
    "planar, turned": tiff(np.stack([np.rot90(WIDE) << 8] * 3), **PLANAR, extratags=[(0x0112, "H", 1, 6, True)]),
    "planar, with alpha": tiff(np.stack([WIDE << 8] * 3 + [WIDE * 0]), **PLANAR, extrasamples=["unassalpha"]),
    "white is zero, 8 bits": tiff(255 - GREY, photometric="miniswhite"),
    "white is zero, 12 bits from 65535": tiff(65535 - (WIDE << 4), photometric="miniswhite"),
    "white is zero, float": tiff(1 - GREY.astype(np.float32) / 255, photometric="miniswhite"),
    **{f"mistyped TIFF, unit {unit}": mistyped("TIFF", unit) for unit in (2, 3)},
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


@pytest.mark.parametrize("data", [turned("JPEG"), mistyped("JPEG", 2), mistyped("JPEG", 3)], ids=range(3))
def test_a_jpeg_is_turned_as_its_exif_says(data):
    assert np.abs(read_image(data) - GREY.astype(int)).mean() < 3


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_each_orientation_is_undone_as_pillow_would(kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = encoded(GREY, kind, exif=exif)
    assert np.array_equal(read_image(data), ImageOps.exif_transpose(Image.open(io.BytesIO(data))))


@pytest.mark.parametrize("kind", [np.uint8, np.uint16])
def test_planes_are_taken_as_red_green_and_blue(kind):
    colour = np.dstack([GREY, GREY // 2, 255 - GREY])
    assert np.array_equal(read_image(tiff(colour.transpose(2, 0, 1).astype(kind), **PLANAR)), read_image(colour))


def test_pixels_are_counted_from_the_header():
    assert {count_pixels(data) for data in FORMS.values() if isinstance(data, bytes)} == {GREY.size}
    assert (count_pixels(encoded(GREY)[:100]), count_pixels(b"junk")) == (GREY.size, 0)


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
@settings(max_examples=200)
@given(
    st.sampled_from(["PNG L", "BMP L", "TIFF L", "PGM", "EXIF TIFF", "planar, tiles", "mistyped TIFF, unit 3"]),
    st.lists(st.tuples(st.integers(0, 150), st.integers(0, 255)), max_size=6),
)
def test_a_mangled_header_never_raises_anything_else(form, edits):
    data = bytearray(FORMS[form])
    for at, value in edits:
        data[at] = value
    with suppress(ImageError):
        assert read_image(bytes(data)).dtype == np.uint8
