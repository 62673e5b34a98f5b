"""VGG-16's first four blocks in torch, at any widths."""

from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor, nn

from veinray.templates.weights import GAIN, SHIFT, load_weights


class Layer(nn.Module):
    """A 3x3 convolution, ReLU, and max pooling if it ends a block."""

    def __init__(self, name: str, weight: Tensor, bias: Tensor, pool: bool) -> None:
        super().__init__()
        self.name, self.pool = name, pool
        self.weight = nn.Parameter(weight.contiguous(memory_format=torch.channels_last))
        self.bias = nn.Parameter(bias.contiguous())

    def forward(self, maps: Tensor) -> Tensor:
        maps = nn.functional.conv2d(maps, self.weight, self.bias, padding=1)
        # The order makes no difference to the result, and pooling first leaves ReLU a quarter of the work.
        return (_max_pool(maps) if self.pool else maps).relu_()


def _max_pool(maps: Tensor) -> Tensor:
    if maps.requires_grad:
        return nn.functional.max_pool2d(maps, 2)
    rows = torch.maximum(maps[:, :, ::2], maps[:, :, 1::2])  # quicker, as it records no positions for a gradient
    return torch.maximum(rows[..., ::2], rows[..., 1::2])


def load_parent() -> nn.Sequential:
    layers = load_weights(blocks=4).layers
    return nn.Sequential(*(Layer(at.name, torch.tensor(at.weight), torch.tensor(at.bias), at.pool) for at in layers))


def normalise(images: np.ndarray) -> Tensor:
    """(n, side, side) grey images as the (n, 3, side, side) that VGG-16 expects, with channels last in memory."""
    return torch.from_numpy(images[..., None] * GAIN + SHIFT).permute(0, 3, 1, 2)


def save(network: nn.Sequential, path: Path) -> None:
    """In float16, under VGG-16's own keys."""
    tensors = {
        f"{layer.name}.{part}": tensor.detach().half().contiguous()
        for layer in network
        for part, tensor in layer.named_parameters()
    }
    save_file(tensors, path)
