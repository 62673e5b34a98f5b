"""Muon for the convolutions, and Adam for the rest."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn

_MUON_RATE, _ADAM_RATE = 0.02, 0.004
_MOMENTUM = 0.9
_DECAY = 0.03
_WARM_UP, _COOL_DOWN = 0.03, 0.7  # shares of the steps over which the learning rate rises from 0, and falls to it
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # the polynomial of Muon's authors


class _Muon(torch.optim.Optimizer):
    """Momentum whose singular values are all set to about 1. torch's own Muon takes no convolutions."""

    def __init__(self, weights: Iterable[Tensor]) -> None:
        super().__init__(weights, {"lr": _MUON_RATE})

    @torch.no_grad()
    def step(self) -> None:
        (group,) = self.param_groups
        for weight in group["params"]:
            velocity = self.state[weight].setdefault("velocity", torch.zeros_like(weight))
            velocity.lerp_(weight.grad, 1 - _MOMENTUM)
            update = weight.grad.lerp(velocity, _MOMENTUM).permute(0, 2, 3, 1)
            update = _orthogonal(update.flatten(1)).view(update.shape).permute(0, 3, 1, 2)
            weight.mul_(1 - group["lr"] * _DECAY).sub_(update, alpha=group["lr"])


def _orthogonal(matrix: Tensor) -> Tensor:
    a, b, c = _NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(4):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix


def trainer(network: nn.Module, steps: int) -> Callable[[Tensor], None]:
    """Gives a function that takes one of so many steps, from a loss."""
    hidden = {layer.weight: None for layer in network.modules() if isinstance(layer, nn.Conv2d) and layer.bias is None}
    rest = [weight for weight in network.parameters() if weight not in hidden and weight.requires_grad]
    updaters = [_Muon(list(hidden)), torch.optim.Adam(rest, _ADAM_RATE, fused=True)]

    def rate(step: int) -> float:
        return min((step + 1) / steps / _WARM_UP, 1, (1 - step / steps) / _COOL_DOWN)

    schedules = [torch.optim.lr_scheduler.LambdaLR(updater, rate) for updater in updaters]

    def take_step(loss: Tensor) -> None:
        network.zero_grad()
        loss.backward()
        for updater, schedule in zip(updaters, schedules, strict=True):
            updater.step()
            schedule.step()

    return take_step
