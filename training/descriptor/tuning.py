"""Fine-tuning on synthetic identities, each of which is seen once."""

import logging

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from training.descriptor.captures import MODALITIES, capture_pairs
from training.descriptor.loss import descriptor_loss
from training.descriptor.network import normalise
from veinray.templates.scf import CELLS, contrast_weights, pyramid_pool

log = logging.getLogger(__name__)

_PAIRS = 20  # in a batch: enough to estimate strangers' spread
_RATE = 0.012  # of the deviation of each layer's weights; 0.05 fitted the generator better and real palms worse
_WARM_UP = 20  # steps, while Adam's estimates settle
_FROZEN = 2  # layers: the first block finds edges, and its large maps are slow to train
_CHUNK = 8  # images at once, so that their maps stay in cache
_REPORT = 50  # steps between lines of the log

# (14, 49): the pyramid's means as a matrix, through which torch can take a gradient.
_PYRAMID = torch.from_numpy(pyramid_pool(np.eye(CELLS**2, dtype=np.float32).reshape(1, CELLS, CELLS, -1)))
_PYRAMID = _PYRAMID.view(-1, CELLS**2)


def tune(network: nn.Sequential, random: Generator, steps: int) -> None:
    """Train `network` in place. The modalities take turns, so that strangers in a batch are of one kind."""
    network[:_FROZEN].requires_grad_(False)
    groups = [
        {"params": layer.parameters(), "lr": _RATE * layer.weight.detach().std().item()} for layer in network[_FROZEN:]
    ]
    optimiser = torch.optim.Adam(groups, betas=(0.9, 0.98), fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: min((step + 1) / _WARM_UP, 1 - step / steps))
    losses = []
    for step in range(1, steps + 1):
        images = np.concatenate(capture_pairs(random, MODALITIES[step % len(MODALITIES)], _PAIRS))
        loss = descriptor_loss(describe(network, images))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        losses.append(loss.item())
        if step % _REPORT == 0:
            log.info("step %d of %d: loss %.3f", step, steps, np.mean(losses[-_REPORT:]))


def describe(network: nn.Sequential, images: np.ndarray) -> Tensor:
    """The square root of each image's SPP-SCF descriptor, as (n, 14, 512)."""
    maps = torch.cat([network(part) for part in normalise(images).split(_CHUNK)])
    cells = maps.permute(0, 2, 3, 1) * torch.from_numpy(contrast_weights(images))[..., None]
    return (_PYRAMID @ cells.flatten(1, 2) + 1e-3).sqrt()  # the root has no gradient at 0
