"""Adding up a search's images. Different hands or fingers add; several images of one count once."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from veinray.decision.calibration import Calibration
from veinray.kernels.arrays import Array
from veinray.results import Candidate

_LIKENESS = 0.25  # the correlation allowed for between the impostor scores of one person's hands; 0.19 was measured
_SAME_INSTANCE = 0.001  # the chance that two different hands of a search are taken for one, and so add nothing
_MOST_INSTANCES = 12  # ten fingers, and a margin for images too poor to be grouped


def group_instances(
    images: int, compare: Callable[[int, list[int]], Array], calibration: Calibration
) -> list[list[int]]:
    """The images that show each hand or finger. `compare` scores one image against some others."""
    groups, threshold = [[0]], calibration.threshold(_SAME_INSTANCE, 1)
    for image in range(1, images):
        scores = compare(image, [group[0] for group in groups])
        if scores.max() >= threshold or len(groups) == _MOST_INSTANCES:
            groups[int(scores.argmax())].append(image)
        else:
            groups.append([image])
    return groups


def best_of(lists: Sequence[Sequence[Candidate]]) -> list[Candidate]:
    """Each subject by its best score in any list, best first."""
    best: dict[str, Candidate] = {}
    for candidate in sorted((c for own in lists for c in own), key=lambda c: (-c.score, c.subject)):
        best.setdefault(candidate.subject, candidate)
    return list(best.values())


def add_up(
    instances: Sequence[Sequence[Candidate]], calibration: Calibration, samples: float, views: float
) -> list[Candidate]:
    """One list from a list for each instance. A subject has so many `samples`, and an instance so many `views`.

    A subject's score is the best sum of its k best instances, in deviations of such a sum, less an allowance for
    the ways to choose them. So a stranger is no likelier to reach a score with any one k than with single images.
    """
    by_subject: dict[str, dict[str, Candidate]] = defaultdict(dict)
    for candidate in sorted((c for own in instances for c in own), key=lambda c: -c.score):
        # Two images that match one enrolled instance, or one sample, are the same evidence.
        by_subject[candidate.subject].setdefault(candidate.instance or candidate.sample, candidate)

    def score(own: list[Candidate], count: int) -> float:
        ways = math.comb(len(instances), count) / len(instances) * (samples * views) ** (count - 1)
        deviation = math.sqrt(count + count * (count - 1) * _LIKENESS)
        return sum(c.score for c in own[:count]) / deviation - calibration.decay * math.log(max(ways, 1))

    added = []
    for own in (list(matched.values()) for matched in by_subject.values()):
        total, fmr = calibration.rounded(max(score(own, count + 1) for count in range(len(own))), samples)
        added.append(replace(own[0], score=total, fmr=fmr))
    return best_of([added])
