"""VGG-16's convolutions: (n, side, side) grey images in, (n, 7, 7, 512) activations out."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from veinray.arrays import Array, Grey
from veinray.templates.weights import Weights
from veinray.templates.winograd import Convolution, convolve_grey

if TYPE_CHECKING:
    import torch

Network = Callable[[Grey], Array]

# ImageNet's normalisation of the three colour channels, as `grey * GAIN + SHIFT`.
_MEAN, _DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])  # type: ignore[arg-type]
GAIN: Array = np.asarray(1 / (255 * _DEVIATION))
SHIFT: Array = np.asarray(-_MEAN / _DEVIATION)


def load_network(weights: Weights, device: "str | torch.device" = "cpu") -> Network:
    """The tuned kernels for the CPU, which need no torch; torch for any other device."""
    if str(device) == "cpu":
        return CpuNetwork(weights)
    from veinray.templates.vgg_torch import TorchNetwork

    return TorchNetwork(weights, device)


class CpuNetwork:
    """Runs on one core. An image's result does not depend on the others in its batch."""

    def __init__(self, weights: Weights) -> None:
        self._first, *rest = weights.layers
        layers = [Convolution(layer.weight, layer.bias, layer.pool) for layer in rest]
        self._early, self._late = layers[:3], layers[3:]

    def __call__(self, images: Grey) -> Array:
        # Early maps are large and their filters small, so they go an image at a time. Later it is the reverse.
        batches = []
        for start in range(0, len(images), 8):
            maps = np.concatenate([self._begin(image) for image in images[start : start + 8]])
            for layer in self._late:
                maps = layer(maps)
            batches.append(maps)
        return np.concatenate(batches)

    def _begin(self, image: Grey) -> Array:
        maps = convolve_grey(image[None], self._first.weight, self._first.bias, GAIN, SHIFT)
        for layer in self._early:
            maps = layer(maps)
        return maps
