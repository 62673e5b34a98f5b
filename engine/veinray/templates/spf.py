"""SPF: superpixel-based features (Liu et al., IJCB, 2014), up to the point where the codebook is needed."""

import cv2
import numpy as np

from veinray.kernels.arrays import Array, Grey, kernel
from veinray.settings import SuperpixelSettings
from veinray.templates.lbp import UNIFORM_BINS, circle_codes, square_codes
from veinray.templates.slic import slic

DISTRIBUTION_GRID = 4


def equalise(pixels: Grey, settings: SuperpixelSettings) -> Grey:
    image = cv2.equalizeHist(pixels)
    return cv2.GaussianBlur(image, (0, 0), settings.blur) if settings.blur else image


def superpixel_features(pixels: Grey, settings: SuperpixelSettings) -> tuple[Grey, Grey, Array]:
    """Each superpixel's LBP histogram and its centre (y, x, in 256ths of the side), and the distribution feature."""
    image = equalise(pixels, settings)
    bins = square_codes(image) >> 4 if settings.radius == 1 else UNIFORM_BINS[circle_codes(image, settings.radius)]
    labels = slic(image, settings.grid, settings.compactness, settings.rounds)
    return summarise(image, bins, labels, settings.grid**2, settings.bins)


@kernel
def summarise(image: Grey, bins: Array, labels: Array, count: int, bin_count: int) -> tuple[Grey, Grey, Array]:
    """The paper leaves the distribution feature at "the intensity variance of neighboring superpixels".

    Here it is the variance of the mean intensities (0 to 1) of a superpixel and those that touch it, averaged
    over the superpixels in each cell of a 4x4 grid.
    """
    side = len(image)
    histograms = np.zeros((count, bin_count), np.uint8)
    sums = np.zeros((count, 4), np.int64)
    for y in range(side):
        for x in range(side):
            label = labels[y, x]
            if histograms[label, bins[y, x]] < 255:
                histograms[label, bins[y, x]] += 1
            sums[label, 0] += 1
            sums[label, 1] += y
            sums[label, 2] += x
            sums[label, 3] += image[y, x]
    sizes = np.maximum(sums[:, 0], 1)
    means = sums[:, 3] / sizes / 255

    touching = np.eye(count, dtype=np.bool_)
    for y in range(side):
        for x in range(side):
            for other in (labels[y, max(x - 1, 0)], labels[max(y - 1, 0), x]):
                touching[labels[y, x], other] = touching[other, labels[y, x]] = True

    centres = np.zeros((count, 2), np.uint8)
    variances, members = np.zeros(DISTRIBUTION_GRID**2), np.zeros(DISTRIBUTION_GRID**2)
    for label in range(count):
        if sums[label, 0]:
            for axis in range(2):
                centres[label, axis] = int((sums[label, 1 + axis] / sizes[label] + 0.5) * 256 / side)
            cell = centres[label, 0] * DISTRIBUTION_GRID // 256 * DISTRIBUTION_GRID
            cell += centres[label, 1] * DISTRIBUTION_GRID // 256
            variances[cell] += means[touching[label]].var()
            members[cell] += 1
    return histograms, centres, (variances / np.maximum(members, 1)).astype(np.float32)
