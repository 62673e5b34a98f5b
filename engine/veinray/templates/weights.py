"""Finding, reading and exporting the weights of VGG-16's convolutions, and of the small network."""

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
SMALL_NETWORK = Path(__file__).with_name("small_network.safetensors")
HALF_TURN = SMALL_NETWORK.with_name("small_network_half_turn.safetensors")

# Each block's convolutions, by their place in torchvision's `features`, and their width. Max pooling ends a block.
_BLOCKS = (((0, 2), 64), ((5, 7), 128), ((10, 12, 14), 256), ((17, 19, 21), 512), ((24, 26, 28), 512))
# ImageNet's normalisation of the three colour channels.
_MEAN, _DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])  # type: ignore[arg-type]
_GAIN: Array = np.asarray(1 / (255 * _DEVIATION))
_SHIFT: Array = np.asarray(-_MEAN / _DEVIATION)

# The small network's layers: each one's width, its filters' size, and whether pooling follows. The CPU's kernels need
# multiples of 16, and SPP-SCF needs the last to be 512. It takes one channel, `grey * SMALL_GAIN + SMALL_SHIFT`.
SMALL_LAYERS = (
    (16, 3, True),
    (32, 3, False),
    (32, 3, True),
    (64, 3, False),
    (64, 3, True),
    (96, 3, False),
    (128, 3, False),
    (512, 1, True),
)
SMALL_GAIN, SMALL_SHIFT = 1 / 64, -2.0


@dataclass(frozen=True)
class Layer:
    name: str
    weight: Array
    bias: Array
    pool: bool


@dataclass(frozen=True)
class Weights:
    layers: tuple[Layer, ...]
    gain: Array  # the first layer's channels are `grey * gain + shift`
    shift: Array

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
    plan = {
        f"features.{place}": (width, 3, place == places[-1]) for places, width in _BLOCKS[:blocks] for place in places
    }
    return Weights(_read(locate_weights(path), "torchvision's VGG-16", plan, len(_GAIN)), _GAIN, _SHIFT)


def load_small_weights(path: PathLike = SMALL_NETWORK) -> Weights:
    """As `training/descriptor` makes them."""
    layers = _read(str(path), "the small network", {str(at): layer for at, layer in enumerate(SMALL_LAYERS)}, 1)
    return Weights(layers, np.array([SMALL_GAIN], np.float32), np.array([SMALL_SHIFT], np.float32))


@cache
def load_half_turn() -> Array:
    """(512, 512): from the square roots of the small network's channels to those of the image turned half round."""
    return load_file(HALF_TURN)["half_turn"].astype(np.float32)


def _read(path: str, network: str, plan: dict[str, tuple[int, int, bool]], inputs: int) -> tuple[Layer, ...]:
    layers = []
    try:
        with safe_open(path, "numpy") as file:
            for name, (outputs, size, pool) in plan.items():
                weight, bias = (
                    file.get_tensor(f"{name}.{part}").astype(np.float32, copy=False) for part in ("weight", "bias")
                )
                if weight.shape != (outputs, inputs, size, size) or bias.shape != (outputs,):
                    raise WeightsError(f"{path}: {name} has shape {weight.shape}, which is not that of {network}")
                layers.append(Layer(name, weight, bias, pool))
                inputs = outputs
    except (OSError, SafetensorError) as error:
        raise WeightsError(f"{path}: not a safetensors file of {network} ({error})") from error
    return tuple(layers)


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
