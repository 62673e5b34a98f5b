import cv2
import numpy as np
import pytest

from tests.support import image
from veinray.regions.region import Region
from veinray.settings import Settings
from veinray.stages import refinement
from veinray.stages.catalogue import PARTS, template_type
from veinray.stages.extraction import region_of
from veinray.stages.finer_ridges import FineRidges, Texture
from veinray.templates.ridges import OFF_SKIN, STRENGTHS

SETTINGS = Settings.of("palm")
UNMOVED = np.eye(2, 3, dtype=np.float32)


def compare(kind, probe, candidates):
    """Scores and poses, from pictures of regions that are all skin."""
    regions = [Region(pixels, np.ones(pixels.shape, bool), None) for pixels in (probe, *candidates)]
    templates, found = np.zeros(len(regions), template_type(SETTINGS)), np.zeros(len(candidates), PARTS)
    found["pose"] = UNMOVED
    stage = kind(SETTINGS, {f"mean_{kind.name}": np.zeros((kind.scale.cells,) * 2 + (4,), np.float32)})
    stage.extract(regions, None, templates)
    return stage.compare(stage.probe(templates[:1])[0], stage.encode(templates[1:]), found), found["pose"]


def palm(subject):
    return region_of(image(subject, 0, "palm"), SETTINGS).pixels


@pytest.mark.parametrize("kind", [FineRidges, Texture])
def test_it_corrects_a_pose_that_is_nearly_right_and_finds_the_mate(kind):
    pose = np.array([[1.03, 0.03, 0.015], [-0.01, 0.98, -0.01]])
    matrix = np.c_[pose[:, :2], 192 * pose[:, 2] + 95.5 * (1 - pose[:, :2].sum(1))]
    probe = cv2.warpAffine(palm(0), matrix, (192, 192), borderMode=cv2.BORDER_REFLECT)
    scores, poses = compare(kind, probe, [palm(subject) for subject in range(6)])
    assert scores[0] > 3 * scores[1:].max()
    np.testing.assert_allclose(poses[0], pose, atol=0.01)
    assert np.array_equal(compare(kind, probe, [palm(4)])[0], scores[4:5])


def test_a_packed_map_is_unpacked_to_its_strengths_less_their_means():
    packed, cells = np.random.default_rng(0).integers(0, 256, (48, 48), np.uint8), np.empty((48, 48, 4), np.int8)
    packed[:9] = OFF_SKIN
    refinement._unpack(packed, cells)
    skin = packed != OFF_SKIN
    np.testing.assert_allclose(cells[skin], 120 * (STRENGTHS[packed[skin]] - STRENGTHS[packed[skin]].mean(0)), atol=0.5)
    assert not cells[~skin].any()


def test_a_map_with_no_skin_scores_nothing():
    empty = np.full((1, 48, 48), 255, np.uint8)
    scores, poses = refinement.refine(np.ones((48, 48, 4), np.int8), empty, UNMOVED[None], FineRidges.tuning)
    assert scores == 0 and np.array_equal(poses[0], UNMOVED)
