"""VGG-16's convolutions on a torch device."""

import numpy as np
import torch
from torch.nn import functional

from veinray.errors import ClusterError
from veinray.kernels.arrays import Array, Grey
from veinray.templates.weights import GAIN, SHIFT, Weights


def usable_device(name: "str | torch.device") -> torch.device:
    """The device, once it has run something. A GPU that was asked for is never swapped for the CPU."""
    try:
        device = torch.device(name)
        (torch.ones(1, device=device) + 1).item()
    except (RuntimeError, AssertionError) as error:
        raise ClusterError(f"torch cannot use {name}: {error}. See `veinray doctor`, or pass --device cpu.") from error
    return device


class TorchNetwork:
    """Channels last, and half precision on CUDA. A batch that does not fit in memory is halved until it does."""

    def __init__(self, weights: Weights, device: "str | torch.device") -> None:
        self.device = usable_device(device)
        self.batch = 256
        self._type = torch.float16 if self.device.type == "cuda" else torch.float32
        self._gain, self._shift = (self._tensor(part[None, :, None, None]) for part in (GAIN, SHIFT))
        self._layers = [
            (
                self._tensor(layer.weight).contiguous(memory_format=torch.channels_last),
                self._tensor(layer.bias),
                layer.pool,
            )
            for layer in weights.layers
        ]

    def __call__(self, images: Grey) -> Array:
        while True:
            try:
                starts = range(0, len(images), self.batch)
                return np.concatenate([self.forward(images[start : start + self.batch]) for start in starts])
            except torch.OutOfMemoryError as error:
                self.batch = min(self.batch, len(images)) // 2
                if not self.batch:
                    self.batch = 1
                    raise ClusterError(f"{self.device} has no memory for even one image") from error

    def forward(self, images: Grey) -> Array:
        with torch.inference_mode():
            grey = torch.tensor(images, device=self.device)[:, None].to(self._type)
            maps = (grey * self._gain + self._shift).contiguous(memory_format=torch.channels_last)
            for weight, bias, pool in self._layers:
                maps = functional.conv2d(maps, weight, bias, padding=1)
                maps = (functional.max_pool2d(maps, 2) if pool else maps).relu_()  # the same, on a quarter of the cells
            return maps.permute(0, 2, 3, 1).cpu().numpy()

    def _tensor(self, array: Array) -> torch.Tensor:
        return torch.tensor(array, device=self.device).to(self._type)
