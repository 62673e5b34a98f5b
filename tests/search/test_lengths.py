import pytest

from veinray.search.cascade import Cascade
from veinray.settings import Settings


def shortlists(templates, modality="palm", profile="default"):
    lengths = Cascade(None, Settings.of(modality, profile=profile), None, templates, templates).lengths(10)
    return lengths.shortlisted, lengths.second and lengths.second.shortlisted


@pytest.mark.parametrize(
    ("templates", "expected"),
    [(500, (256, None)), (50_000, (383, None)), (10**5, (256, 1000)), (10**6, (256, 10_000)), (10**8, (256, 20_000))],
)
def test_only_a_large_gallery_has_a_second_search(templates, expected):
    assert shortlists(templates) == expected


def test_a_raw_finger_has_twice_the_lengths_and_the_paper_profile_one_search():
    assert (shortlists(10**6, "finger"), shortlists(10**6, profile="paper")) == ((512, 20_000), (50, None))
