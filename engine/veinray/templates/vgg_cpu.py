"""A network's convolutions on the CPU, with tuned kernels that need no torch."""

from collections.abc import Callable

import numpy as np

from veinray.kernels.arrays import Array, Grey
from veinray.kernels.convolution import DirectConvolution, GreyConvolution
from veinray.kernels.winograd import Convolution
from veinray.templates.weights import Weights


class CpuNetwork:
    """Runs on one core. An image's result does not depend on the others in its batch."""

    def __init__(self, weights: Weights) -> None:
        first, *rest = weights.layers
        layers: list[Callable[[Array], Array]] = []
        layers.append(GreyConvolution(first.weight, first.bias, first.pool, weights.gain, weights.shift))
        for layer in rest:
            kind = Convolution if layer.weight.shape[-1] == 3 else DirectConvolution
            layers.append(kind(layer.weight, layer.bias, layer.pool))
        self._early, self._late = layers[:4], layers[4:]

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
        maps = image[None]
        for layer in self._early:
            maps = layer(maps)
        return maps
