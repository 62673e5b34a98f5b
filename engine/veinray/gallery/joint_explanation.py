"""Explaining a search that has several images, from the explanation of each."""

from itertools import takewhile

from veinray.gallery.explanation import Explanation
from veinray.kernels.arrays import Array
from veinray.results import Identification


def join(found: Identification, each: list[Explanation]) -> Explanation:
    """Every image's stages, and for each leading candidate the alignment with the image that it matched best."""
    stages = {
        f"{title}, image {number}": picture
        for number, own in enumerate(each, 1)
        for title, picture in own.stages.items()
    }
    drawn = [pair for own in each for pair in zip(own.identification.candidates, own.overlays, strict=False)]
    best: dict[str, Array] = {c.subject: overlay for c, overlay in sorted(drawn, key=lambda pair: pair[0].score)}
    subjects = takewhile(best.__contains__, (candidate.subject for candidate in found.candidates))
    return Explanation(found, stages, [best[subject] for subject in subjects])
