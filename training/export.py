"""Writing a trained network as the package reads it."""

from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval


def save_layers(layers: dict[str, nn.Module], path: Path, kind: torch.dtype) -> None:
    """Each is a convolution, or a sequence with one and its batch norm, which is folded into it."""
    tensors = {}
    for name, layer in layers.items():
        parts = [part for part in layer.eval().modules() if isinstance(part, nn.Conv2d | nn.BatchNorm2d)]
        folded = fuse_conv_bn_eval(*parts) if parts[1:] else layer
        for part, tensor in folded.named_parameters():
            tensors[f"{name}.{part}"] = tensor.detach().to(kind).contiguous()
    save_file(tensors, path)
