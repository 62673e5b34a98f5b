import cv2
import numpy as np
import pytest

from tests.support import image
from veinray.extractor1.acquire import find_region
from veinray.settings import Modality, Settings
from veinray.stages.alignment import align
from veinray.templates.ridges import ridge_map


def ridges(subject, matrix=None):
    pixels = find_region(image(subject, 0, "palm"), Settings.of("palm")).pixels
    if matrix is not None:
        pixels = cv2.warpAffine(pixels, matrix, (128, 128), borderMode=cv2.BORDER_REFLECT)
    strength = ridge_map(pixels, np.ones((128, 128), bool)).astype(np.float32)
    return ((strength - strength.mean()) / 2).astype(np.int8)


@pytest.mark.parametrize(("degrees", "scale", "shift"), [(0, 1, 0), (10, 1, 8), (-10, 1.09, -6), (5, 0.92, 12)])
def test_it_finds_the_pose_and_the_mate(degrees, scale, shift):
    matrix = cv2.getRotationMatrix2D((62, 62), degrees, scale) + np.array([[0, 0, shift], [0, 0, -shift / 2]])
    scores, maps = align(ridges(0, matrix), np.stack([ridges(subject) for subject in range(8)]), Modality.PALM)
    assert scores[0] > 1.5 * scores[1:].max()
    corners = np.array([[8, 8, 1], [24, 8, 1], [16, 24, 1]]).T
    np.testing.assert_allclose(maps[0] @ corners, (matrix / [1, 1, 4]) @ corners, atol=1.5)


def test_the_score_is_the_mean_of_each_blocks_best_damped_correlation():
    probe, candidate = ridges(0).astype(float), ridges(0, np.array([[1.0, 0, 1], [0, 1, 0]])).astype(float)
    (score,), (found,) = align(probe.astype(np.int8), candidate[None].astype(np.int8), Modality.PALM)
    np.testing.assert_allclose(found, np.eye(2, 3), atol=1e-6)
    padded, floor, best = (
        np.pad(probe, ((2, 2), (2, 2), (0, 0))),
        0.3 * np.linalg.norm(probe) * np.linalg.norm(candidate) / 16,
        [],
    )
    for y, x in np.ndindex(4, 4):
        block, values = candidate[8 * y : 8 * y + 8, 8 * x : 8 * x + 8], [0]
        for dy, dx in np.ndindex(5, 5):
            under = padded[8 * y + dy :, 8 * x + dx :][:8, :8]
            correlation = (block * under).sum() / (0.7 * np.linalg.norm(block) * np.linalg.norm(under) + floor)
            values.append(correlation - 0.035 * ((dy - 2) ** 2 + (dx - 2) ** 2))
        best.append(max(values))
    assert score == pytest.approx(np.mean(best), abs=1e-4)


def test_an_empty_map_scores_nothing():
    empty = np.zeros((1, 32, 32, 4), np.int8)
    assert align(ridges(0), empty, Modality.FINGER)[0] == align(empty[0], ridges(0)[None], Modality.FINGER)[0] == 0
