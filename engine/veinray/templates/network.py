"""The network behind SPP-SCF, from pixels to descriptors. Only `load_network` knows which implementation runs it."""

from typing import Protocol

import numpy as np

from veinray.errors import ClusterError
from veinray.kernels.arrays import Array, Grey, unit_rows
from veinray.templates.scf import CELLS, spp_scf
from veinray.templates.vgg_cpu import CpuNetwork
from veinray.templates.weights import Weights

TOLERANCE = 0.02  # between two devices' descriptors of length 1. Half precision costs about 0.001.


class Network(Protocol):
    def __call__(self, images: Grey, /) -> Array:
        """(n, side, side) grey regions to (n, 7168) float32 descriptors."""


def load_network(weights: Weights, device: str = "cpu") -> Network:
    """The tuned kernels for the CPU, which need no torch. Any other device runs torch, and must agree with them."""
    convolutions = CpuNetwork(weights)

    def on_cpu(images: Grey) -> Array:
        return spp_scf(images, convolutions(images))

    if device == "cpu":
        return on_cpu
    from veinray.templates.vgg_torch import TorchNetwork

    on_device = TorchNetwork(weights, device).describe
    image = _drawn_veins(CELLS << sum(layer.pool for layer in weights.layers))[None]
    if not (found := difference(on_device(image), on_cpu(image))) <= TOLERANCE:
        raise ClusterError(
            f"{device} and the CPU give different descriptors for a test image: they differ by {found:.3f}, and "
            f"{TOLERANCE} is the limit. Check the GPU and its driver, or pass --device cpu."
        )
    return on_device


def difference(descriptors: Array, others: Array) -> float:
    """The greatest distance between a descriptor and its counterpart, each scaled to length 1."""
    return float(np.linalg.norm(unit_rows(descriptors) - unit_rows(others), axis=1).max())


def _drawn_veins(side: int) -> Grey:
    """Dark winding lines in two directions, on noisy grey."""
    y, x = np.mgrid[:side, :side] / side
    lines = np.maximum(np.sin(17 * x + 3 * np.sin(7 * y)), np.sin(11 * y + 9 * x * x)).clip(0) ** 8
    return (190 - 130 * lines + np.random.default_rng(0).uniform(-8, 8, lines.shape)).astype(np.uint8)
