"""The small network in torch, and SPP-SCF on it."""

import numpy as np
import torch
from torch import Tensor, nn

from veinray.templates.scf import CELLS, pyramid_pool
from veinray.templates.weights import SMALL_GAIN, SMALL_LAYERS, SMALL_SHIFT

# (14, 49): the pyramid's means as a matrix, through which torch can take a gradient.
_PYRAMID = torch.from_numpy(pyramid_pool(np.eye(CELLS**2, dtype=np.float32).reshape(1, CELLS, CELLS, -1)))
_PYRAMID = _PYRAMID.view(-1, CELLS**2)


def untrained() -> nn.Sequential:
    """Pooling comes before the batch norm, which then has a quarter of the work. Its scale stays 1, so that it can
    still be folded into the convolution."""
    layers, inputs = [], 1
    for width, size, pool in SMALL_LAYERS:
        norm = nn.BatchNorm2d(width)
        norm.weight.requires_grad_(False)
        convolution = nn.Conv2d(inputs, width, size, padding=size // 2, bias=False)
        layers.append(nn.Sequential(convolution, nn.MaxPool2d(2) if pool else nn.Identity(), norm, nn.ReLU(True)))
        inputs = width
    return nn.Sequential(*layers).to(memory_format=torch.channels_last)


def describe(network: nn.Sequential, images: Tensor, weights: Tensor) -> Tensor:
    """The square root of SPP-SCF, as (n, 14, 512), from grey images and their `contrast_weights`."""
    maps = network((images[..., None] * SMALL_GAIN + SMALL_SHIFT).permute(0, 3, 1, 2))
    cells = maps.permute(0, 2, 3, 1) * weights[..., None]
    return (_PYRAMID @ cells.flatten(1, 2) + 1e-3).sqrt()  # the root has no gradient at 0
