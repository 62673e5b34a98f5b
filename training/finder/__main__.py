"""Train the region finder and write it into the package: python -m training.finder"""

import argparse
import time
from collections import Counter
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import torch

from training.export import save_layers
from training.finder.batches import batches
from training.finder.model import Finder, losses
from training.optimiser import trainer
from veinray.regions.unet import WEIGHTS

_SEED = 0
_STEPS = 11_000
_REPORT_EVERY = 250


def train(steps: int) -> Finder:
    torch.manual_seed(_SEED)
    network = Finder().to(memory_format=torch.channels_last)
    take_step = trainer(network, steps)
    totals: Counter[str] = Counter()
    for step, batch in enumerate(islice(batches(np.random.default_rng(_SEED)), steps), 1):
        truth = {name: torch.from_numpy(values) for name, values in batch.items()}
        maps, kinds = network(truth["view"].permute(0, 3, 1, 2))
        parts = losses(maps, kinds, truth)
        take_step(sum(parts.values()))
        totals.update({name: part.item() for name, part in parts.items()})
        if step % _REPORT_EVERY == 0:
            means = "  ".join(f"{name} {total / _REPORT_EVERY:.3f}" for name, total in totals.items())
            print(f"step {step}  {time.process_time():.0f} s of CPU  {means}", flush=True)
            totals.clear()
    return network.eval().to(memory_format=torch.contiguous_format)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=_STEPS)
    parser.add_argument("--output", type=Path, default=WEIGHTS)
    options = parser.parse_args()
    torch.set_num_threads(1)  # the weights depend on the order of sums, and so on the number of threads
    torch.set_flush_denormal(True)
    cv2.setNumThreads(0)
    save_layers(train(options.steps).layers(), options.output, torch.float32)


if __name__ == "__main__":
    main()
