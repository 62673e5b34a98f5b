"""Narrowing a network, a layer at a time, so that it gives nearly its old outputs (after He et al., 2017)."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from training.descriptor.network import Layer, normalise

_PLACES = 40_000  # pixels in each regression: over 25 for each unknown of the widest
_RIDGE = 1e-4  # of the mean variance, to keep the regressions well conditioned
_CHUNK = 8  # images at once, so that the parent's wide maps stay in cache


@torch.no_grad()
def prune(parent: nn.Sequential, widths: Sequence[int], images: np.ndarray) -> nn.Sequential:
    """Each layer is refitted to give the parent's outputs from the channels kept before it, and then narrowed.

    Kept channels are scaled to a mean square of 1, so that one learning rate suits them all.
    """
    wide = narrow = normalise(images).split(_CHUNK)
    layers: list[Layer] = []
    for number, (old, width) in enumerate(zip(parent, widths, strict=True)):
        new = _refit(old, wide, narrow) if layers else old
        wide, narrow = [old(maps) for maps in wide], [new(maps) for maps in narrow]
        rows = _sample(narrow)
        if number + 1 < len(parent):
            kept = _choose_channels(rows, parent[number + 1].weight, width)
            scale = rows[:, kept].square().mean(0).rsqrt()
        else:  # the descriptor depends on the last channels' relative sizes
            kept, scale = list(range(width)), rows.square().mean().rsqrt().expand(width)
        layers.append(Layer(old.name, new.weight[kept] * scale.view(-1, 1, 1, 1), new.bias[kept] * scale, old.pool))
        narrow = [maps[:, kept] * scale.view(-1, 1, 1) for maps in narrow]
    return nn.Sequential(*layers)


def _sample(chunks: Sequence[Tensor]) -> Tensor:
    """The channels at random pixels, a row for each."""
    rows = [maps.permute(0, 2, 3, 1).flatten(0, 2) for maps in chunks]
    return torch.cat([part[torch.randperm(len(part))[: _PLACES // len(chunks)]] for part in rows])


def _choose_channels(rows: Tensor, next_weight: Tensor, count: int) -> list[int]:
    """Greedily, the channels that best predict all the channels, as the next layer weighs them."""
    residual = torch.cov(rows.T).double()
    importance = torch.einsum("oayx,obyx->ab", next_weight, next_weight).double()
    floor = _RIDGE * residual.diagonal().mean()
    kept: list[int] = []
    for _ in range(count):
        explained = (residual * (importance @ residual)).sum(0) / (residual.diagonal() + floor)
        kept.append(best := int(explained.argmax()))
        residual = residual - torch.outer(residual[best], residual[best]) / residual[best, best]
    return kept


def _refit(old: Layer, wide: Sequence[Tensor], narrow: Sequence[Tensor]) -> Layer:
    """By least squares, the layer that gives from `narrow` what `old` gives from `wide`."""
    count = _PLACES // len(narrow)
    inputs, targets = [], []
    for before, after in zip(wide, narrow, strict=True):
        shape = (len(after), *after.shape[2:])
        places = torch.unravel_index(torch.randperm(int(np.prod(shape)))[:count], shape)
        inputs.append(_patches(after, places))
        targets.append(_patches(before, places) @ old.weight.flatten(1).T + old.bias)
    x, y = torch.cat(inputs), torch.cat(targets)
    centred = x - x.mean(0)
    gram = (centred.T @ centred).double()
    gram.diagonal().add_(_RIDGE * gram.diagonal().mean())
    weight = torch.linalg.solve(gram, (centred.T @ y).double()).float().T
    return Layer(old.name, weight.reshape(len(weight), -1, 3, 3), y.mean(0) - weight @ x.mean(0), old.pool)


def _patches(maps: Tensor, places: tuple[Tensor, ...]) -> Tensor:
    """The 3x3 neighbourhood of each (image, y, x), flattened as a filter is."""
    image, y, x = places
    return nn.functional.pad(maps, (1, 1, 1, 1)).unfold(2, 3, 1).unfold(3, 3, 1)[image, :, y, x].flatten(1)
