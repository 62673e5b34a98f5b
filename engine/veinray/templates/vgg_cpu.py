"""VGG-16's convolutions on the CPU, with tuned kernels that need no torch."""

import numpy as np

from veinray.kernels.arrays import Array, Grey
from veinray.kernels.winograd import Convolution, convolve_grey
from veinray.templates.weights import GAIN, SHIFT, Weights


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
