"""From a search's candidates to its decision."""

import math
from collections.abc import Sequence

from veinray.decision.calibration import Calibration
from veinray.results import Candidate, Decision

_BEYOND_CHANCE = 1000  # times rarer than the threshold allows: a runner-up that scores so is no accident


def decide(
    candidates: Sequence[Candidate], threshold: float, calibration: Calibration, leaders: Sequence[Candidate] = ()
) -> Decision:
    """`candidates` are best first. `leaders` are the best of each hand or finger, if the search showed several."""
    if not candidates or (first := candidates[0]).score < threshold:
        return "no_match"
    if any(leader.score >= threshold and leader.subject != first.subject for leader in leaders):
        return "ambiguous"
    margin = calibration.decay * math.log(_BEYOND_CHANCE)
    if candidates[1:] and candidates[1].score >= max(threshold, min(first.score - margin, threshold + margin)):
        return "ambiguous"
    return "match"
