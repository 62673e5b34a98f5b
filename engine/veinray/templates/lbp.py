"""Local binary patterns, the base attribute of SPF."""

import numpy as np

from veinray.kernels.arrays import Array, Grey, kernel


def square_codes(image: Grey) -> Grey:
    """The paper's 3x3 pattern: eight bits, clockwise from the top left, which is the highest."""
    clockwise = [(-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1)]
    return _codes(image, np.array(clockwise[::-1], np.float32))


def circle_codes(image: Grey, radius: int) -> Grey:
    """Eight interpolated neighbours on a circle, anticlockwise from the right, which is the lowest bit."""
    angles = np.arange(8) * np.pi / 4
    return _codes(image, np.round(np.stack([-np.sin(angles), np.cos(angles)], 1) * radius, 5).astype(np.float32))


def _uniform_bins() -> Grey:
    codes = np.arange(256)
    uniform = np.bitwise_count(codes ^ (codes >> 1 | (codes & 1) << 7)) <= 2
    return np.where(uniform, np.cumsum(uniform) - 1, 58).astype(np.uint8)


UNIFORM_BINS = _uniform_bins()  # a bin for each of the 58 codes with at most two transitions, and one for the rest


def half_turned_bins(radius: int) -> Grey:
    """The bin that each bin becomes in an image turned half round. The paper's 16 bins keep too little to tell."""
    if radius == 1:
        return np.arange(16, dtype=np.uint8)
    codes, bins = np.arange(256), np.empty(UNIFORM_BINS.max() + 1, np.uint8)
    bins[UNIFORM_BINS] = UNIFORM_BINS[codes >> 4 | (codes & 15) << 4]
    return bins


def _codes(image: Grey, offsets: Array) -> Grey:
    margin = int(np.abs(offsets).max()) + 2
    return _compare(np.pad(image, margin, "edge").astype(np.float32), margin, offsets)


@kernel
def _compare(padded: Array, margin: int, offsets: Array) -> Grey:
    height, width = padded.shape[0] - 2 * margin, padded.shape[1] - 2 * margin
    codes = np.zeros((height, width), np.uint8)
    for bit in range(8):
        top, left = int(np.floor(offsets[bit, 0])), int(np.floor(offsets[bit, 1]))
        down, across = np.float32(offsets[bit, 0] - top), np.float32(offsets[bit, 1] - left)
        for y in range(height):
            upper, lower = padded[y + margin + top, margin + left :], padded[y + margin + top + 1, margin + left :]
            centre, row = padded[y + margin, margin:], codes[y]
            for x in range(width):
                above = upper[x] + across * (upper[x + 1] - upper[x])
                below = lower[x] + across * (lower[x + 1] - lower[x])
                row[x] |= np.uint8(above + down * (below - above) >= centre[x]) << bit
    return codes
