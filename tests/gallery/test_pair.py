import numpy as np
import pytest
from PIL import Image

from tests.support import image
from veinray import Gallery, compare
from veinray.errors import UsageError


@pytest.mark.parametrize("modality", ["finger", "dorsal"])
def test_two_images_score_as_in_a_gallery_of_one(tmp_path, modality):
    first, gallery = image(0, 0, modality), Gallery(tmp_path / "g")
    gallery.enroll(first, subject="a", modality=modality)
    for other, decision in [(image(0, 1, modality), "match"), (image(1, 1, modality), "no_match")]:
        found, verified = compare(first, other, modality=modality), gallery.verify("a", other)
        assert (found.decision, found.threshold) == (decision, verified.threshold)
        assert found.score == pytest.approx(verified.candidate.score, abs=0.01)


def test_it_draws_as_far_as_the_images_get(tmp_path, dataset):
    compare(image(0), image(0, 1), modality="dorsal", output=tmp_path / "both.png")
    found = compare(image(0), np.zeros((99, 99), np.uint8), modality="dorsal", output=tmp_path / "one.png")
    assert (found.decision, found.code, found.score, found.quality_b) == ("error", "blank", None, None)
    assert found.error.startswith("image 2: ")
    assert Image.open(tmp_path / "both.png").height > Image.open(tmp_path / "one.png").height
    with pytest.raises(UsageError, match="takes two images"):
        compare(dataset / "probes.csv", image(0), modality="dorsal")
