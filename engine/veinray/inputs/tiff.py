"""Rewriting a TIFF file's tags so that Pillow reads its pixels correctly.

Pillow and OpenCV both misread 16-bit files that store white as zero or each colour in its own plane, and Pillow gives
up on a file in which a tag that it does not need, such as the resolution, has the wrong type.
"""

import io
from typing import Any

from PIL import TiffImagePlugin
from PIL.ExifTags import Base as Tag

_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB = 0, 1, 2  # values of PhotometricInterpretation
_SEPARATE_PLANES = 2  # of PlanarConfiguration
_BIG_TIFF = b"+"  # in the header, which is then 16 bytes long and not 8
_HEADER_BYTES = 8

_BLOCK_TAGS = (Tag.StripOffsets, Tag.StripByteCounts, Tag.TileOffsets, Tag.TileByteCounts)
_PIXEL_TAGS = (
    *_BLOCK_TAGS,
    *(Tag.ImageWidth, Tag.ImageLength, Tag.Orientation, Tag.RowsPerStrip, Tag.TileWidth, Tag.TileLength),
    *(Tag.BitsPerSample, Tag.SamplesPerPixel, Tag.SampleFormat, Tag.ExtraSamples, Tag.PlanarConfiguration),
    *(Tag.Compression, Tag.Predictor, Tag.FillOrder, Tag.JPEGTables),
    *(Tag.PhotometricInterpretation, Tag.ColorMap, Tag.YCbCrSubSampling, Tag.ReferenceBlackWhite),
)


def is_tiff(data: bytes) -> bool:
    return data.startswith(tuple(TiffImagePlugin.PREFIXES))


class Tiff:
    """The first page of a TIFF file, without its metadata."""

    def __init__(self, data: bytes) -> None:
        file = io.BytesIO(data)
        directory = TiffImagePlugin.ImageFileDirectory_v2(file.read(16 if _BIG_TIFF in data[2:4] else _HEADER_BYTES))
        file.seek(directory.next)
        directory.load(file)
        self._data = data
        self._tags: dict[int, Any] = {tag: directory[tag] for tag in _PIXEL_TAGS if tag in directory}
        self._photometric = self._tags.get(Tag.PhotometricInterpretation)
        self._planar = self._tags.get(Tag.PlanarConfiguration) == _SEPARATE_PLANES

    @property
    def size(self) -> tuple[int, int]:
        return self._tags[Tag.ImageWidth], self._tags[Tag.ImageLength]

    @property
    def white_is_zero(self) -> bool:
        return self._photometric == _WHITE_IS_ZERO

    @property
    def needs_splitting(self) -> bool:
        """Whether it must be read through `planes`."""
        bits = self._tags.get(Tag.BitsPerSample, (1,))[0]
        return bits >= 8 and (self.white_is_zero or (self._planar and self._photometric in (_BLACK_IS_ZERO, _RGB)))

    def file(self) -> bytes:
        return self._with_tags(self._tags)

    def planes(self) -> list[bytes]:
        """A grey TIFF file for each colour, with the values as they are stored."""
        stored = self._tags.get(Tag.SamplesPerPixel, 1) if self._planar else 1
        grey: dict[int, Any] = self._tags | {Tag.PhotometricInterpretation: _BLACK_IS_ZERO, Tag.PlanarConfiguration: 1}
        if self._planar:
            grey |= {tag: grey[tag][:1] for tag in (Tag.BitsPerSample, Tag.SampleFormat) if tag in grey}
            grey[Tag.SamplesPerPixel] = 1
            grey.pop(Tag.ExtraSamples, None)

        def blocks(plane: int) -> dict[int, Any]:
            lengths = {tag: len(grey[tag]) // stored for tag in _BLOCK_TAGS if tag in grey}
            return {tag: grey[tag][plane * length : (plane + 1) * length] for tag, length in lengths.items()}

        return [self._with_tags(grey | blocks(plane)) for plane in range(3 if self._photometric == _RGB else 1)]

    def _with_tags(self, tags: dict[int, Any]) -> bytes:
        """A new header and directory, followed by the whole of the old file."""
        order = self._data[:2]
        header = order + (b"*\0\x08\0\0\0" if order == b"II" else b"\0*\0\0\0\x08")
        directory = TiffImagePlugin.ImageFileDirectory_v2(header)
        directory.update(tags)
        if Tag.TileOffsets in tags:  # Pillow moves the offsets of strips by itself
            start = _HEADER_BYTES + len(directory.tobytes(_HEADER_BYTES))
            directory[Tag.TileOffsets] = tuple(start + offset for offset in tags[Tag.TileOffsets])
        return header + directory.tobytes(_HEADER_BYTES) + self._data
