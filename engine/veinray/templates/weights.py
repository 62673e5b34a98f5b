"""Finding, reading and exporting the weights of VGG-16's convolutions, and of the small network pruned from them."""

import hashlib
import os
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save_file

from veinray.errors import WeightsError
from veinray.kernels.arrays import Array

PathLike = str | os.PathLike[str]

HUB_MODEL, _HUB_FILE = "timm/vgg16.tv_in1k", "model.safetensors"
_HUB_REVISION = "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f"  # a gallery refuses any other weights
_SMALL_NETWORK = Path(__file__).with_name("small_network.safetensors")
HALF_TURN = _SMALL_NETWORK.with_name("small_network_half_turn.safetensors")

# Each block's convolutions, by their place in torchvision's `features`, and their width. Max pooling ends a block.
_BLOCKS = (((0, 2), 64), ((5, 7), 128), ((10, 12, 14), 256), ((17, 19, 21), 512), ((24, 26, 28), 512))
# ImageNet's normalisation of the three colour channels, as `grey * GAIN + SHIFT`.
_MEAN, _DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])  # type: ignore[arg-type]
GAIN: Array = np.asarray(1 / (255 * _DEVIATION))
SHIFT: Array = np.asarray(-_MEAN / _DEVIATION)


@dataclass(frozen=True)
class Layer:
    name: str
    weight: Array
    bias: Array
    pool: bool


@dataclass(frozen=True)
class Weights:
    layers: tuple[Layer, ...]

    @cached_property
    def digest(self) -> str:
        """SHA-256 of the values, whichever file held them."""
        digest = hashlib.sha256()
        for layer in self.layers:
            digest.update(layer.weight.data)
            digest.update(layer.bias.data)
        return digest.hexdigest()


def locate_weights(path: PathLike | None = None, download: bool = True) -> str:
    """The given file, else $VEINRAY_WEIGHTS, else the Hugging Face cache, else a download into that cache."""
    if path := path or os.environ.get("VEINRAY_WEIGHTS"):
        return str(path)
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(HUB_MODEL, _HUB_FILE, revision=_HUB_REVISION), str):
        return cached
    try:
        return hf_hub_download(HUB_MODEL, _HUB_FILE, revision=_HUB_REVISION, local_files_only=not download)
    except Exception as error:
        raise WeightsError(
            f"cannot get {HUB_MODEL} from huggingface.co ({type(error).__name__}). With no network, run "
            "`veinray export-weights FILE` on another machine and set VEINRAY_WEIGHTS to a copy of FILE."
        ) from error


def load_weights(blocks: int = 5, path: PathLike | None = None) -> Weights:
    """The convolutions of VGG-16's first `blocks` blocks, as float32."""
    return _read(locate_weights(path), blocks, pruned=False)


def load_small_weights(path: PathLike = _SMALL_NETWORK) -> Weights:
    """VGG-16's first four blocks with fewer channels, as `training/descriptor` makes them."""
    return _read(str(path), 4, pruned=True)


@cache
def load_half_turn() -> Array:
    """(512, 512): from the square roots of the small network's channels to those of the image turned half round."""
    return load_file(HALF_TURN)["half_turn"].astype(np.float32)


def _read(path: str, blocks: int, pruned: bool) -> Weights:
    layers, inputs = [], 3
    try:
        with safe_open(path, "numpy") as file:
            for places, width in _BLOCKS[:blocks]:
                for place in places:
                    name = f"features.{place}"
                    weight, bias = (
                        file.get_tensor(f"{name}.{part}").astype(np.float32, copy=False) for part in ("weight", "bias")
                    )
                    outputs = len(weight) if pruned else width
                    if weight.shape != (outputs, inputs, 3, 3) or bias.shape != (outputs,):
                        raise WeightsError(f"{path}: {name} has shape {weight.shape}, which is not VGG-16's")
                    layers.append(Layer(name, weight, bias, pool=place == places[-1]))
                    inputs = outputs
    except (OSError, SafetensorError) as error:
        raise WeightsError(f"{path}: not a safetensors file of torchvision's VGG-16 ({error})") from error
    return Weights(tuple(layers))


def export_weights(target: PathLike, half: bool = False, source: PathLike | None = None) -> None:
    """Write only the convolutions: 59 MB, or 29 MB in float16, which counts as other weights."""
    kind = np.float16 if half else np.float32
    tensors: dict[str, Array] = {}
    for layer in load_weights(path=source).layers:
        tensors |= {f"{layer.name}.weight": layer.weight.astype(kind), f"{layer.name}.bias": layer.bias.astype(kind)}
    try:
        save_file(tensors, str(target))
    except SafetensorError as error:
        raise WeightsError(f"{target}: cannot write ({error})") from error
