"""The misses to expect in a gallery of another size.

A mate's score does not depend on the other subjects. So the mates are scored in a gallery of the labelled images, and
decided with the threshold that its calibration gives for the other size.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain

from veinray.decision.calibration import DEFAULT_FPIR
from veinray.evaluation.measures import share_of
from veinray.evaluation.protocols import Instance, split_with_count
from veinray.evaluation.trials import Extracted, ScratchGallery
from veinray.results import Candidate
from veinray.results.evaluations import Extrapolation
from veinray.settings import Protocol

SAMPLE_COUNTS = (1, 3)  # enrolled of each instance


def extrapolate(
    images: Sequence[Extracted],
    protocol: Protocol,
    gallery_size: int,
    samples: int,
    enrol: Callable[[list[int]], ScratchGallery],
) -> list[Extrapolation]:
    """For one instance and for two, with so many samples of each. `enrol` takes places in `images`."""
    usable = [probe.views is not None for _, probe in images]
    splits = split_with_count([capture for capture, _ in images], usable, protocol, samples)
    probed = {instance: places for instance, (_, places) in splits.items() if places}

    def unavailable(instances: int, cause: str) -> Extrapolation:
        return Extrapolation(gallery_size, DEFAULT_FPIR, samples, instances, False, 0, None, None, cause)

    if not probed or len({subject for subject, _ in splits}) < 2:
        where = " in the first session" if protocol == Protocol.SESSIONS else ""
        cause = f"it needs two subjects with {samples} or more usable images of an instance{where}, and a later probe"
        return [unavailable(1, cause), unavailable(2, cause)]

    gallery = enrol(sorted(chain.from_iterable(enrolled for enrolled, _ in splits.values())))
    asked = list(chain.from_iterable(probed.values()))
    compared = gallery.compare([images[at][1] for at in asked], [images[at][0].subject or "" for at in asked], 0)
    mates = {at: own.mate for at, own in zip(asked, compared, strict=True)}

    def measured(searches: Sequence[tuple[int, ...]], simulated: bool) -> Extrapolation:
        instances, answers = len(searches[0]), []
        for places in searches:
            found = [mate for at in places if (mate := mates[at])]
            lists = [[mate] for mate in (_as_one_subject(found) if simulated else found)]
            size = gallery_size * instances * samples, gallery_size
            answers.append(gallery.decider([images[at][1] for at in places], size)(lists, DEFAULT_FPIR))
        subjects = [images[places[0]][0].subject or "" for places in searches]
        missed = share_of([answer.decision != "match" for answer in answers], subjects)
        # A search with a rejected image has a lower one.
        threshold = max((answer.threshold for answer in answers if answer.threshold is not None), default=None)
        return Extrapolation(
            gallery_size, DEFAULT_FPIR, samples, instances, simulated, len(searches), threshold, missed, None
        )

    single = measured([(at,) for at in asked], False)
    if real := list(_real_pairs(probed)):
        return [single, measured(real, False)]
    if simulated := list(_pairs(list(probed.values()))):
        return [single, measured(simulated, True)]
    return [single, unavailable(2, "it needs probes of two instances")]


def _real_pairs(probed: dict[Instance, list[int]]) -> Iterator[tuple[int, int]]:
    by_subject = defaultdict(list)
    for (subject, instance), places in probed.items():
        if instance is not None:  # an image with no instance may show any of them
            by_subject[subject].append(places)
    return chain.from_iterable(map(_pairs, by_subject.values()))


def _pairs(instances: list[list[int]]) -> Iterator[tuple[int, int]]:
    """The probes of the first instance with those of the second, the third with the fourth, and so on."""
    for first, second in zip(instances[::2], instances[1::2], strict=False):
        yield from zip(first, second, strict=False)


def _as_one_subject(mates: list[Candidate]) -> list[Candidate]:
    """Different subjects' hands, labelled as the instances of one subject."""
    return [replace(mate, subject=mates[0].subject, instance=mate.subject) for mate in mates]
