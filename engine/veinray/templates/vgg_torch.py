"""A network's convolutions on a torch device."""

from collections.abc import Callable

import numpy as np
import torch
from torch.nn import functional

from veinray.errors import ClusterError
from veinray.kernels.arrays import Array, Grey
from veinray.templates.scf import CELLS, contrast_weights, pyramid_pool
from veinray.templates.weights import Weights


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

    def __init__(self, weights: Weights, device: "str | torch.device", half: bool | None = None) -> None:
        self.device = usable_device(device)
        self.batch = 256
        self._type = torch.float16 if (self.device.type == "cuda" if half is None else half) else torch.float32
        self._gain, self._shift = (self._tensor(part[None, :, None, None]) for part in (weights.gain, weights.shift))
        self._layers = [
            (
                self._tensor(layer.weight).contiguous(memory_format=torch.channels_last),
                self._tensor(layer.bias),
                layer.pool,
            )
            for layer in weights.layers
        ]
        # Pooling is linear, so it is a product with the (14, 49) matrix that it makes of the identity.
        windows = pyramid_pool(np.eye(CELLS**2, dtype=np.float32).reshape(1, CELLS, CELLS, -1))
        self._windows = torch.tensor(windows.reshape(-1, CELLS**2), device=self.device)

    def __call__(self, images: Grey) -> Array:
        """The last layer's activations."""
        return self._in_batches(images, self.forward)

    def describe(self, images: Grey) -> Array:
        """`spp_scf` of those. They are pooled on the device, which leaves 14 of every 49 values to copy back."""

        def pooled(batch: Grey) -> torch.Tensor:
            maps = self.forward(batch).flatten(1, 2)  # a GPU works on this while the CPU weighs the cells
            weights = torch.tensor(contrast_weights(batch), device=self.device).flatten(1)
            return (self._windows * weights[:, None] @ maps.float()).flatten(1)

        if not np.isfinite(descriptors := self._in_batches(images, pooled)).all():
            raise ClusterError(f"the network overflowed on {self.device}; pass --device cpu")
        return descriptors

    def forward(self, images: Grey) -> torch.Tensor:
        grey = torch.tensor(images, device=self.device)[:, None].to(self._type)
        maps = (grey * self._gain + self._shift).contiguous(memory_format=torch.channels_last)
        for weight, bias, pool in self._layers:
            maps = functional.conv2d(maps, weight, bias, padding=weight.shape[-1] // 2)
            maps = (functional.max_pool2d(maps, 2) if pool else maps).relu_()  # the same, on a quarter of the cells
        return maps.permute(0, 2, 3, 1)

    def _in_batches(self, images: Grey, run: Callable[[Grey], torch.Tensor]) -> Array:
        while True:
            size = self.batch  # another thread may change it
            try:
                with torch.inference_mode():
                    return np.concatenate(
                        [run(images[at : at + size]).cpu().numpy() for at in range(0, len(images), size)]
                    )
            except torch.OutOfMemoryError as error:
                if min(size, len(images)) == 1:
                    raise ClusterError(f"{self.device} has no memory for even one image") from error
                self.batch = min(size, len(images)) // 2

    def _tensor(self, array: Array) -> torch.Tensor:
        return torch.tensor(array, device=self.device).to(self._type)
