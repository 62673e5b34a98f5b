"""Writing a trained network as the package reads it."""

from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval


def save_layers(layers: dict[str, nn.Module], path: Path, kind: torch.dtype) -> None:
    """Each is a convolution, or a sequence that starts with one and its batch norm, which is folded into it."""
    tensors = {}
    for name, layer in layers.items():
        folded = layer if isinstance(layer, nn.Conv2d) else fuse_conv_bn_eval(*layer.eval()[:2])
        for part, tensor in folded.named_parameters():
            tensors[f"{name}.{part}"] = tensor.detach().to("cpu", kind).contiguous()
    save_file(tensors, path)
