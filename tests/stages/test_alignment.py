import cv2
import numpy as np
import pytest

from tests.support import image
from veinray.extractor1.acquire import find_region
from veinray.settings import Settings
from veinray.stages.alignment import PoseRange, align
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
    scores, maps, _ = align(ridges(0, matrix), np.stack([ridges(subject) for subject in range(8)]), PoseRange())
    assert scores[0] > 1.5 * scores[1:].max()
    corners = np.array([[8, 8, 1], [24, 8, 1], [16, 24, 1]]).T
    centred = np.r_[(corners[:2] - 15.5) / 32, corners[2:]]
    np.testing.assert_allclose(32 * maps[0] @ centred + 15.5, (matrix / [1, 1, 4]) @ corners, atol=1.5)


@pytest.mark.parametrize("cells", [-9, 9])
def test_a_finger_is_found_as_far_down_as_it_may_roll(cells):
    rolled, gallery = ridges(0, np.array([[1.0, 0, 0], [0, 1, 4 * cells]])), np.stack([ridges(n) for n in range(8)])
    (near, *_), (far, poses, _) = (align(rolled, gallery, PoseRange(2.2, down)) for down in (5, 9))
    assert far[0] > 1.3 * max(near[0], *far[1:]) and 32 * poses[0, 1, 2] == pytest.approx(cells, abs=0.6)


def test_a_tilted_hand_scores_higher_when_tilt_is_searched():
    tilted = ridges(0, np.array([[1.1, 0.1, -12], [0, 0.94, 4]]))
    flat, searched = (align(tilted, ridges(0)[None], PoseRange(tilt=tilt))[0] for tilt in (0, 0.08))
    assert searched > flat + 0.05


def test_the_score_is_the_mean_of_each_blocks_best_damped_correlation():
    probe, candidate = ridges(0).astype(float), ridges(0, np.array([[1.0, 0, 1], [0, 1, 0]])).astype(float)
    (score,), (found,), _ = align(probe.astype(np.int8), candidate[None].astype(np.int8), PoseRange())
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
    assert score == pytest.approx(np.mean(best), abs=0.01)  # the warped probe is rounded to seven bits


def test_an_empty_map_scores_nothing():
    empty = np.zeros((1, 32, 32, 4), np.int8)
    assert align(ridges(0), empty, PoseRange())[0] == align(empty[0], ridges(0)[None], PoseRange())[0] == 0
