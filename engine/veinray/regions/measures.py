"""What can be measured of a region's exposure, detail and noise."""

from dataclasses import dataclass

import cv2
import numpy as np

from veinray.kernels.arrays import Array
from veinray.regions.region import SIDE, Region

_WHITE = 253  # JPEG and resampling leave clipped pixels a little below 255
_FADE = (9, 9)  # pixels over which the skin is faded out, so that its outline adds nothing to the spectrum
# Cycles across the region at which the bands meet: broad veins, veins, thin veins, and grain.
_BANDS = (4, 7, 12, 20, 36)
_DIRECTIONS = 8
_VEIN_SIGMA = 2.2  # the Gaussian sigma of a filter for veins


@dataclass(frozen=True)
class Measures:
    """Powers are of the log of the brightness, in decibels, so that they do not depend on the exposure."""

    skin: float  # its share of the region
    clipped: float  # the share of the skin that is white
    brightness: float  # the skin's mean grey
    contrast: float  # the power at the size of veins
    coarse_contrast: float  # the power at the size of the broadest veins
    softness: float  # how far the power falls from there to veins and thin veins
    clarity: float  # how far the power of veins is above that of the grain
    streaks: float  # how far the strongest direction is above the usual one: motion and stripes raise it
    ripple: float  # the strongest single frequency's share of what looks like veins: regular stripes raise it
    range: float  # the standard deviation of the log brightness: a background raises it
    evenness: float  # the mean slope over the root of its mean square: flat blocks with steps between lower it


def measure(region: Region) -> Measures:
    pixels, skin = region.standard, cv2.resize(region.skin.view(np.uint8), (SIDE, SIDE))
    inner = cv2.erode(skin, np.ones(_FADE, np.uint8), borderValue=0)
    brightness = cv2.mean(pixels, skin)[0]
    log = cv2.LUT(pixels, np.log(np.arange(256, dtype=np.float32) + (0.05 * brightness + 1)))

    spectrum = _spectrum(log, cv2.blur(inner.astype(np.float32), _FADE, borderType=cv2.BORDER_CONSTANT))
    powers = 10 * np.log10(np.bincount(_CELLS, spectrum * _WEIGHTS).reshape(-1, _DIRECTIONS) + 1e-12)
    as_veins = spectrum * _PASSED
    broad, veins, thin, grain = powers.mean(1).tolist()
    by_direction = np.sort(powers[1:].mean(0))
    slope = cv2.magnitude(cv2.Sobel(log, -1, 1, 0), cv2.Sobel(log, -1, 0, 1))
    mean, spread = (value.item() for value in cv2.meanStdDev(slope, mask=inner))
    return Measures(
        skin=cv2.countNonZero(skin) / skin.size,
        clipped=cv2.mean((pixels >= _WHITE).view(np.uint8), skin)[0],
        brightness=brightness,
        contrast=veins,
        coarse_contrast=broad,
        softness=broad - (veins + thin) / 2,
        clarity=veins - grain,
        streaks=float(by_direction[-1] - by_direction[_DIRECTIONS // 2]),
        ripple=float(as_veins.max() / (as_veins.sum() + 1e-12)),
        range=cv2.meanStdDev(log)[1].item(),
        evenness=mean / (float(np.hypot(mean, spread)) + 1e-9),
    )


def _spectrum(log: Array, window: Array) -> Array:
    """The power of the windowed picture's Laplacian at the used frequencies.

    The Laplacian flattens the spectrum. Without it the shading would leak into every band.
    """
    waves = cv2.dft(cv2.Laplacian(log, -1) * window, flags=cv2.DFT_COMPLEX_OUTPUT).view(np.complex64).ravel()[_USED]
    return (waves.real**2 + waves.imag**2) / (cv2.norm(window) ** 2 + 1)


def _frequencies() -> tuple[Array, Array, Array, Array]:
    """Which frequencies are used; and for each its band and direction as one number, its weight in their mean, which
    undoes the Laplacian, and how strongly a filter for veins passes it."""
    x, y = (each.ravel() for each in np.meshgrid(*2 * [np.fft.fftfreq(SIDE, 1 / SIDE)]))
    band = np.digitize(np.hypot(x, y), _BANDS) - 1
    (used,) = np.nonzero((band >= 0) & (band < len(_BANDS) - 1) & (y >= 0))
    x, y = 2 * np.pi * x[used] / SIDE, 2 * np.pi * y[used] / SIDE
    cells = band[used] * _DIRECTIONS + np.rint(np.arctan2(y, x) / np.pi * _DIRECTIONS).astype(int) % _DIRECTIONS
    laplacian = 4 - 2 * np.cos(x) - 2 * np.cos(y)
    return used, cells, 1 / laplacian**2 / np.bincount(cells)[cells], np.exp(-(_VEIN_SIGMA**2) * (x * x + y * y))


_USED, _CELLS, _WEIGHTS, _PASSED = _frequencies()
