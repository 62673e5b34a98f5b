"""Pictures of regions and templates, as RGB arrays."""

import base64

import cv2
import numpy as np

from veinray.kernels.arrays import Array, Grey
from veinray.regions.region import shrink, square

SIZE = 256
_YELLOW = (255, 200, 0)


def rgb(grey: Grey) -> Array:
    return cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)


def png(picture: Array) -> bytes:
    return cv2.imencode(".png", picture[..., ::-1])[1].tobytes()


def data_url(picture: Array) -> str:
    return inline(png(picture), "image/png")


def inline(data: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"


def outlined(capture: Grey, outline: Array | None) -> Array:
    """The capture, letterboxed, with the region's border."""
    image = shrink(capture, SIZE)
    scale = SIZE / max(image.shape)
    picture = rgb(cv2.resize(image, None, fx=scale, fy=scale)[:SIZE, :SIZE])
    height, width = picture.shape[:2]
    if outline is not None:
        cv2.polylines(
            picture, [np.rint(outline * (width - 1, height - 1)).astype(np.int32)], True, _YELLOW, 1, cv2.LINE_AA
        )
    top, left = (SIZE - height) // 2, (SIZE - width) // 2
    return np.pad(picture, ((top, SIZE - height - top), (left, SIZE - width - left), (0, 0)))


def masked(pixels: Grey, skin: Array) -> Array:
    """What is not skin is blue."""
    picture = rgb(square(cv2.normalize(pixels, None, 0, 255, cv2.NORM_MINMAX), SIZE))
    picture[_blocks(skin.astype(np.uint8)) == 0] = (20, 40, 90)
    return picture


def weighted(image: Grey, weights: Array) -> Array:
    """From dark blue for the least weight to yellow for the most."""
    colours = cv2.applyColorMap(
        _blocks(cv2.normalize(weights, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)), cv2.COLORMAP_VIRIDIS
    )
    return cv2.addWeighted(rgb(square(image, SIZE)), 0.5, np.ascontiguousarray(colours[..., ::-1]), 0.5, 0)


def bordered(image: Grey, labels: Array) -> Array:
    picture, large = rgb(square(image, SIZE)), _blocks(labels.astype(np.float32))
    border = (large != np.roll(large, 1, 0)) | (large != np.roll(large, 1, 1))
    picture[border] = picture[border] // 2 + np.array(_YELLOW) // 2
    return picture


def veins(ridges: Array) -> Grey:
    """A ridge map as strokes: each cell adds a short line in each direction, as bright as it is strong there."""
    cells, _, directions = ridges.shape
    step = -(-SIZE // cells)
    y, x = np.mgrid[-2 * step : 2 * step + 1, -2 * step : 2 * step + 1] / step
    total = np.zeros((cells * step, cells * step), np.float32)
    for direction in range(directions):
        cos, sin = np.cos(direction * np.pi / directions), np.sin(direction * np.pi / directions)
        stroke = np.exp(-((x * cos + y * sin) ** 2) / 1.2 - (y * cos - x * sin) ** 2 / 0.5)
        dots = np.zeros_like(total)
        dots[step // 2 :: step, step // 2 :: step] = np.maximum(ridges[..., direction], 0)
        total += cv2.filter2D(dots, -1, stroke)
    return square((255 * np.clip(total / (np.quantile(total, 0.99) + 1e-6), 0, 1) ** 2).astype(np.uint8), SIZE)


def overlay(probe: Array, candidate: Array, pose: Array) -> Array:
    """White where the two agree. `pose` takes the candidate to the probe, in sides of the region from its centre."""
    shift = SIZE * (pose[:, 2] + 0.5 - pose[:, :2].sum(1) / 2)
    theirs = cv2.warpAffine(veins(candidate), np.c_[pose[:, :2], shift], (SIZE, SIZE))
    return np.dstack([theirs, veins(probe), theirs])


def sheet(pictures: dict[str, Array], caption: str) -> Array:
    """Titled pictures, four to a row, under a caption. Its font has ASCII only."""
    pitch, band = SIZE + 12, 30
    canvas = np.full((band + -(-len(pictures) // 4) * (pitch + band), 4 * pitch + 12, 3), 255, np.uint8)

    def write(text: str, x: int, y: int) -> None:
        cv2.putText(
            canvas,
            text.encode("ascii", "replace").decode(),
            (x, y),
            cv2.FONT_HERSHEY_SIMPLEX,
            0.5,
            (0, 0, 0),
            1,
            cv2.LINE_AA,
        )

    write(caption, 12, 20)
    for place, (title, picture) in enumerate(pictures.items()):
        top, left = 2 * band + place // 4 * (pitch + band), 12 + place % 4 * pitch
        write(title, left, top - 8)
        canvas[top : top + SIZE, left : left + SIZE] = picture
    return canvas


def _blocks(small: Array) -> Array:
    return cv2.resize(small, (SIZE, SIZE), interpolation=cv2.INTER_NEAREST)
