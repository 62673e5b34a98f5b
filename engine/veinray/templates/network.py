"""The convolutional network behind SPP-SCF. Only `load_network` knows which implementation runs it."""

from typing import Protocol

from veinray.kernels.arrays import Array, Grey
from veinray.templates.vgg_cpu import CpuNetwork
from veinray.templates.weights import Weights


class Network(Protocol):
    def __call__(self, images: Grey, /) -> Array:
        """(n, side, side) grey regions to (n, 7, 7, 512) activations."""


def load_network(weights: Weights, device: str = "cpu") -> Network:
    """The tuned kernels for the CPU, which need no torch; torch for any other device."""
    if device == "cpu":
        return CpuNetwork(weights)
    from veinray.templates.vgg_torch import TorchNetwork

    return TorchNetwork(weights, device)
