import numpy as np
import pytest
from skimage import feature, graph, segmentation

from tests.support import image
from veinray.extractor1.acquire import find_region
from veinray.settings import Settings
from veinray.templates.lbp import UNIFORM_BINS, circle_codes, square_codes
from veinray.templates.slic import slic
from veinray.templates.spf import equalise, summarise

SETTINGS = Settings.of("palm")


@pytest.fixture(scope="module")
def even():
    return equalise(find_region(image(0, 0, "palm"), SETTINGS).pixels, SETTINGS.superpixels)


def test_the_3x3_pattern_reads_clockwise_from_the_top_left():
    block = np.array([[1, 9, 2], [3, 5, 4], [0, 7, 5]], np.uint8)
    assert square_codes(block)[1, 1] == 0b01001100


def test_circular_codes_and_uniform_bins_are_scikit_images(even):
    inner = np.s_[3:-3, 3:-3]  # the two pad differently
    codes = circle_codes(even, 3)[inner]
    same = codes == feature.local_binary_pattern(even, 8, 3)[inner]
    assert same.mean() > 0.995  # exact ties round either way
    theirs = feature.local_binary_pattern(even, 8, 3, "nri_uniform")[inner][same]
    pairs = set(zip(UNIFORM_BINS[codes[same]], theirs, strict=True))
    assert len(pairs) == len({ours for ours, _ in pairs}) == len({bin for _, bin in pairs}) > 50
    assert len(set(UNIFORM_BINS)) == 59


def naive_slic(pixels, grid, compactness):
    step = len(pixels) // grid
    y, x = np.indices(pixels.shape)
    labels = y // step * grid + x // step
    centres = [
        (r, c, pixels[r, c] / 255)
        for r in range(step // 2, len(pixels), step)
        for c in range(step // 2, len(pixels), step)
    ]
    for _ in range(10):
        best = np.full(pixels.shape, np.inf)
        for label, (r, c, level) in enumerate(centres):
            top, left = (np.clip(int(at - step + 1), 0, len(pixels) - 2 * step) for at in (r, c))
            window = np.s_[top : top + 2 * step, left : left + 2 * step]
            colour, space = (
                np.abs(pixels[window] / 255 - level),
                np.hypot(y[window] - r, x[window] - c),
            )  # equations 2 and 3
            distance = np.hypot(colour / compactness, space / step)  # equation 1
            labels[window][distance < best[window]] = label
            best[window] = np.minimum(best[window], distance)
        centres = [
            (y[labels == k].mean(), x[labels == k].mean(), pixels[labels == k].mean() / 255) for k in range(grid**2)
        ]
    return labels


def test_slic_follows_equations_1_to_3(even):
    part = even[:64, :64].copy()
    assert (slic(part, 8, 0.2) == naive_slic(part, 8, 0.2)).mean() > 0.97  # ties part ways


def test_slic_is_as_good_as_scikit_images(even):
    ours = slic(even, 16, 0.2)
    theirs = segmentation.slic(even, 256, 0.2, channel_axis=None, enforce_connectivity=False, start_label=0)

    def unexplained(labels):
        return (even - (np.bincount(labels.ravel(), even.ravel()) / np.bincount(labels.ravel()))[labels]).std()

    assert (ours == theirs).mean() > 0.75  # its window is wider, and it seeds with no grey level
    assert unexplained(ours) < 1.05 * unexplained(theirs)


def test_histograms_centres_and_distribution_match_a_naive_count(even):
    labels, bins = slic(even, 16, 0.2), square_codes(even) >> 4
    histograms, centres, distribution = summarise(even, bins, labels, 256, 16)
    touching, cells = graph.RAG(labels, connectivity=1), [[] for _ in range(16)]
    for label in range(256):
        assert histograms[label].tolist() == np.bincount(bins[labels == label], minlength=16).tolist()
        assert centres[label].tolist() == ((np.argwhere(labels == label).mean(0) + 0.5) * 2).astype(int).tolist()
        means = [even[labels == other].mean() / 255 for other in (label, *touching[label])]
        cells[centres[label, 0] // 64 * 4 + centres[label, 1] // 64].append(np.var(means))
    np.testing.assert_allclose(distribution, [np.mean(cell) for cell in cells], rtol=1e-5)
