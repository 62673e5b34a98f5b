"""The finder's layers, on the CPU's kernels. `training/finder/model.py` has the same network in torch."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from veinray.kernels.arrays import Array
from veinray.kernels.convolution import DirectConvolution
from veinray.kernels.winograd import Convolution

WEIGHTS = Path(__file__).with_name("finder.safetensors")

_HALVING = ("fine.0", "fine.1", "middle.0", "coarse.0")
_LINEAR = ("maps", "kind")
_WINOGRAD = ("fine.2", "middle.1", "middle_again", "fine_again")  # the other 3x3 layers have too few tiles for it


class UNet:
    def __init__(self, path: Path = WEIGHTS) -> None:
        tensors = load_file(path)
        self._layers: dict[str, Callable[[Array], Array]] = {}
        for name in {key.rpartition(".")[0] for key in tensors}:
            weight, bias = tensors[f"{name}.weight"], tensors[f"{name}.bias"]
            self._layers[name] = (
                Convolution(weight, bias, pool=False)
                if name in _WINOGRAD
                else DirectConvolution(weight, bias, stride=2 if name in _HALVING else 1, linear=name in _LINEAR)
            )

    def __call__(self, view: Array) -> tuple[Array, Array]:
        """From a (y, x, channel) view, the (y, x, channel) maps and a logit for each kind."""
        fine = self._run(view[None], "fine.0", "fine.1", "fine.2")
        middle = self._run(fine, "middle.0", "middle.1")
        coarse = self._run(middle, "coarse.0", "coarse.1")
        coarse += self._run(coarse, "wider.0", "wider.1")
        whole = self._run(coarse.mean((1, 2), keepdims=True), "whole")
        middle = self._run(middle + _doubled(self._run(coarse + whole, "from_coarse")), "middle_again")
        fine = self._run(fine + _doubled(self._run(middle, "from_middle")), "fine_again")
        return self._run(fine, "maps")[0], self._run(whole, "kind").ravel()

    def _run(self, maps: Array, *names: str) -> Array:
        for name in names:
            maps = self._layers[name](maps)
        return maps


def _doubled(maps: Array) -> Array:
    return np.repeat(maps, 2, 2).repeat(2, 1)
