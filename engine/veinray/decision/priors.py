"""What is assumed of each modality until a gallery has enough subjects to speak for itself."""

from dataclasses import dataclass

from veinray.settings import Modality, Settings


@dataclass(frozen=True)
class Prior:
    """Triples are for the descriptor, the superpixels and the ridges."""

    weights: tuple[float, float, float]  # in the fused score, once each part is standardised
    pruning: tuple[float, float]  # likewise, when choosing what to align
    means: tuple[float, float, float]  # of impostors in a gallery of one, where nothing can be fitted
    deviations: tuple[float, float, float]
    level: float  # see Calibration
    decay: float


# The weights gave the widest gaps between mates and impostors on the sets in docs/accuracy.md. Superpixels say
# little on the back of a hand, whose outline they mostly see; descriptors confuse one person's fingers.
_DEFAULT = {
    Modality.DORSAL: Prior((0.6, 0.05, 1), (1, 0.1), (0, 0.3, 0.25), (0.3, 0.06, 0.045), 3.8, 0.45),
    Modality.PALM: Prior((0.5, 0.15, 1), (1, 0.4), (0, 0.22, 0.19), (0.3, 0.03, 0.034), 3.8, 0.45),
    Modality.FINGER: Prior((0.3, 0.1, 1), (1, 0.3), (0, 0.25, 0.22), (0.3, 0.04, 0.045), 3.8, 0.45),
}
# WSPM alone decides, and it varies so much among sensors that a tiny gallery must ask for a very high score.
_PAPER = Prior((0, 1, 0), (1, 0), (0, 0.5, 0), (0.1, 0.06, 1), 3.8, 0.45)


def prior_for(settings: Settings) -> Prior:
    return _DEFAULT[settings.modality] if settings.ridges else _PAPER
