"""Training on synthetic identities."""

import logging
from collections import deque

import numpy as np
import torch
from numpy.random import Generator
from torch import nn

from training.descriptor.captures import MODALITIES, capture_pairs
from training.descriptor.loss import descriptor_loss
from training.descriptor.network import describe
from training.optimiser import trainer
from veinray.templates.scf import contrast_weights

log = logging.getLogger(__name__)

_PAIRS = 12  # of each modality in a batch: enough to estimate strangers' spread
_USES = 3  # of each batch on average, mirrored at random, since drawing one costs a third of a step
_KEPT = 200  # batches from which the later uses are drawn
_REPORT = 100  # steps between lines of the log


def train(network: nn.Sequential, random: Generator, steps: int) -> None:
    take_step, kept, losses = trainer(network, steps), deque[list[np.ndarray]](maxlen=_KEPT), []
    for step in range(steps):
        if fresh := step % _USES == 0:
            images = np.concatenate([half for kind in MODALITIES for half in capture_pairs(random, kind, _PAIRS)])
            kept.append([images, contrast_weights(images)])
        batch = kept[-1 if fresh else random.integers(len(kept))]
        mirrored = [axis for axis in (1, 2) if random.random() < 0.5]
        windows = describe(network, *(torch.from_numpy(part).flip(mirrored) for part in batch))
        take_step(loss := descriptor_loss(windows.unflatten(0, (len(MODALITIES), -1))))
        losses.append(loss.item())
        if len(losses) % _REPORT == 0:
            log.info("step %d of %d: loss %.3f", len(losses), steps, np.mean(losses[-_REPORT:]))
