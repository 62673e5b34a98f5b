"""How far mates stand above strangers, which is what keeps a mate in the shortlist.

Descriptors here are (sensors, 2n, 14, 512): the square roots of the pyramid's windows, with the mate of row i in row
i + n. Strangers are compared only within one sensor.
"""

import torch
from torch import Tensor, nn

# Deviations above strangers; the best few hundred of a million begin at about 3.5. Higher targets spend the network on
# pairs that are safe already, and it then lost more real palms.
_WHOLE_TARGET = 5.0
_WINDOW_TARGET = 2.8  # the same for one of the nine smallest windows, which sees a fifth of the region
_SOFTNESS = 1.0  # deviations over which a pair stops counting as it passes its target
_LEAST_VARIANCE = 1 / 768  # added to strangers' variance: the index keeps 384 dimensions, so many more are no use
_EVENNESS = 0.2  # without this term, a third of the channels fall silent


def descriptor_loss(windows: Tensor) -> Tensor:
    """The shortfall of the whole descriptor and of each small window, and the unevenness of the channels."""
    unit = nn.functional.normalize(windows.flatten(2), dim=2).view_as(windows)
    centred = unit - unit.mean(1, keepdim=True)
    whole = _shortfall(_whiten_windows(centred).flatten(2), _WHOLE_TARGET)
    local = _shortfall(centred[:, :, 5:].transpose(1, 2), _WINDOW_TARGET)
    return whole + local + _EVENNESS * windows[:, :, 0].mean((0, 1)).log().square().mean()


def _whiten_windows(centred: Tensor) -> Tensor:
    """Partly undo the windows' overlap, as a gallery's whitening will. The network must decorrelate its channels."""
    overlap = torch.einsum("snac,snbc->ab", centred, centred).detach()
    identity = torch.eye(len(overlap))
    root = torch.linalg.cholesky(overlap + identity * overlap.diagonal().mean())
    return torch.linalg.solve_triangular(root, identity, upper=False) @ centred


def _shortfall(vectors: Tensor, target: float) -> Tensor:
    """How far mates' standardised cosines fall below `target`, in (..., 2n, dimensions) vectors.

    A batch is too small to hold a close stranger, as a softmax loss would need, but it does show strangers' spread.
    Each pair is judged by the spread of its own strangers, which grows if its capture conditions show.
    """
    vectors, count = nn.functional.normalize(vectors, dim=-1), vectors.shape[-2]
    cosines, itself = vectors @ vectors.mT, torch.eye(count)
    mate = itself.roll(count // 2, 0)
    strangers = (1 - itself - mate) / (count - 2)
    cosines = cosines - (cosines * strangers).sum(-1, keepdim=True).mean(-2, keepdim=True)
    variance = (cosines.square() * strangers).sum(-1)
    variance = (variance + variance.roll(count // 2, -1)) / 2
    scores = (cosines * mate).sum(-1) / (variance + _LEAST_VARIANCE).sqrt()
    return nn.functional.softplus(target - scores, beta=1 / _SOFTNESS).mean()
