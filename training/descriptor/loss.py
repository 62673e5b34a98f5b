"""How far mates stand above strangers, which is what keeps a mate in the shortlist.

Descriptors here are (2n, 14, 512): the square roots of the pyramid's windows, with the mate of row i in row i + n.
"""

import torch
from torch import Tensor, nn

_WHOLE_TARGET = 6.0  # deviations above strangers; the best few hundred of a million begin at about 3.5
_WINDOW_TARGET = 3.6  # the same for one of the nine smallest windows, which sees a fifth of the region
_SOFTNESS = 1.5  # deviations over which a pair stops counting as it passes its target
_LEAST_VARIANCE = 1 / 768  # added to strangers' variance: the index keeps 384 dimensions, so many more are no use
_EVENNESS = 0.2  # without this term, a third of the channels fell silent in 180 steps


def descriptor_loss(windows: Tensor) -> Tensor:
    """The shortfall of the whole descriptor and of each small window, and the unevenness of the channels."""
    unit = nn.functional.normalize(windows.flatten(1)).view_as(windows)
    centred = unit - unit.mean(0)
    whole = _shortfall(_whiten_windows(centred).flatten(1)[None], _WHOLE_TARGET)
    local = _shortfall(centred[:, 5:].transpose(0, 1), _WINDOW_TARGET)
    return whole + local + _EVENNESS * windows[:, 0].mean(0).log().square().mean()


def _whiten_windows(centred: Tensor) -> Tensor:
    """Partly undo the windows' overlap, as a gallery's whitening will. The network must decorrelate its channels."""
    variances, axes = torch.linalg.eigh(torch.einsum("nac,nbc->ab", centred, centred).detach())
    return (axes * (variances + variances.mean()).rsqrt()).T @ centred


def _shortfall(vectors: Tensor, target: float) -> Tensor:
    """How far mates' standardised cosines fall below `target`, in (groups, 2n, dimensions) vectors.

    A batch is too small to hold a close stranger, as a softmax loss would need, but it does show strangers' spread.
    Each pair is judged by the spread of its own strangers, which grows if its capture conditions show.
    """
    groups, count, _ = vectors.shape
    vectors = nn.functional.normalize(vectors, dim=2)
    cosines = vectors @ vectors.mT
    itself = torch.eye(count, dtype=torch.bool)
    mate = itself.roll(count // 2, 0)
    strangers = cosines[:, ~(itself | mate)].view(groups, count, -1)
    mean = strangers.mean((1, 2), keepdim=True)
    variance = (strangers - mean).square().mean(2)
    variance = (variance + variance.roll(count // 2, 1)) / 2
    scores = (cosines[:, mate] - mean[..., 0]) / (variance + _LEAST_VARIANCE).sqrt()
    return nn.functional.softplus(target - scores, beta=1 / _SOFTNESS).mean()
