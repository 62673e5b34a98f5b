"""The network, a small U-Net, and what it is trained to get right."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from veinray.regions.network import CELL, CELLS, MASK, MASKS, OFFSET_UNIT, VOTES, WIDTH_UNIT, Kind

_STEPS = (torch.arange(CELLS) - (CELLS - 1) / 2) * CELL
_PLACES = torch.stack(torch.meshgrid(_STEPS, _STEPS, indexing="xy"))


def _layer(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, size, stride, (size - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Finder(nn.Module):
    """Gives the maps that `veinray.regions.network` describes, and a logit for each kind."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(_layer(3, 16, 4, 2), _layer(16, 32, 4, 2), _layer(32, 32))
        self.middle = nn.Sequential(_layer(32, 64, stride=2), _layer(64, 64))
        self.coarse = nn.Sequential(_layer(64, 96, stride=2), _layer(96, 96))
        self.wider = nn.Sequential(_layer(96, 96), _layer(96, 96))
        self.whole = _layer(96, 96, 1)
        self.kind = nn.Conv2d(96, len(Kind), 1)
        self.from_coarse, self.middle_again = _layer(96, 64, 1), _layer(64, 64)
        self.from_middle, self.fine_again = _layer(64, 32, 1), _layer(32, 32)
        self.maps = nn.Conv2d(32, MASKS + VOTES, 1)

    def forward(self, view: Tensor) -> tuple[Tensor, Tensor]:
        fine = self.fine(view)
        middle = self.middle(fine)
        coarse = self.coarse(middle)
        coarse = coarse + self.wider(coarse)
        whole = self.whole(functional.adaptive_avg_pool2d(coarse, 1))
        middle = self.middle_again(middle + functional.interpolate(self.from_coarse(coarse + whole), scale_factor=2))
        fine = self.fine_again(fine + functional.interpolate(self.from_middle(middle), scale_factor=2))
        return self.maps(fine), self.kind(whole)

    def layers(self) -> dict[str, nn.Module]:
        """By the names that `veinray.regions.unet` reads."""
        normed = {name: layer for name, layer in self.named_modules() if isinstance(layer, nn.Sequential)}
        normed = {name: layer for name, layer in normed.items() if isinstance(layer[0], nn.Conv2d)}
        return normed | {"maps": self.maps, "kind": self.kind}


def losses(maps: Tensor, kinds: Tensor, truth: dict[str, Tensor]) -> dict[str, Tensor]:
    """The masks and votes for a kind are trained on scenes of that kind alone: the gallery says which to read."""
    finger, hand = (truth["kind"] == Kind.FINGER).float(), (truth["kind"] == Kind.HAND).float()
    masks = functional.pixel_shuffle(maps[:, :MASKS], MASK // CELLS)
    mask = torch.where(finger[:, None, None] > 0, masks[:, Kind.FINGER], masks[:, Kind.HAND])
    mask_error = functional.binary_cross_entropy_with_logits(mask, truth["mask"], reduction="none").mean((1, 2))

    votes = maps[:, MASKS:].contiguous()
    weights = votes[:, :1].flatten(2).softmax(2)
    skin = functional.avg_pool2d(truth["mask"][:, None], MASK // CELLS).flatten(2)
    width, heading = truth["forward"].abs(), truth["forward"].sgn()
    centre = torch.view_as_real(truth["centre"])[..., None, None]
    near = skin * ((_PLACES - centre).square().sum(1).flatten(1) < (0.75 * width[:, None]) ** 2)[:, None]

    # Errors in widths of the hand; those of the direction and size as they move a point half a width out.
    pose_error = torch.cat(
        [
            (_PLACES + OFFSET_UNIT * votes[:, 1:3] - centre) / width[:, None, None, None],
            (votes[:, 3:5] - torch.view_as_real(heading)[..., None, None]) * 0.6,
            votes[:, 5:6] - (width / WIDTH_UNIT).log()[:, None, None, None],
        ],
        1,
    ).flatten(2)
    axis_error = (votes[:, 6:8] - torch.view_as_real(heading**2)[..., None, None]).flatten(2)
    return {
        "kind": 0.4 * functional.cross_entropy(kinds.flatten(1), truth["kind"]),
        "mask": (mask_error * (6 * finger + 2 * hand)).mean(),
        "votes": 0.7 * (_mean_over(pose_error.abs().sum(1, keepdim=True), near) * hand).mean(),
        "pose": 1.5 * ((pose_error * weights).sum(2).abs().sum(1) * hand).mean(),
        "axis": 0.5 * (_mean_over(axis_error.abs().sum(1, keepdim=True), skin) * finger).mean(),
    }


def _mean_over(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum((1, 2)) / (weights.sum((1, 2)) + 1e-3)
