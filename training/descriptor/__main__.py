"""Prune VGG-16, train it on synthetic identities, and write the package's small network and its half-turn map."""

import argparse
import logging
from pathlib import Path

import cv2
import numpy as np
import torch

from training.descriptor.captures import MODALITIES, capture_pairs
from training.descriptor.network import load_parent, save
from training.descriptor.pruning import prune
from training.descriptor.tuning import tune
from training.descriptor.turning import fit_half_turn
from veinray.templates.network import load_network
from veinray.templates.weights import HALF_TURN, load_small_weights

# 1.3 million weights. The CPU kernels need multiples of 16, and SPP-SCF needs the last to be 512.
WIDTHS = (16, 32, 48, 48, 80, 80, 96, 160, 160, 512)
SHIPPED = Path(__file__).parents[2] / "engine/veinray/templates/small_network.safetensors"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m training.descriptor", description=__doc__)
    parser.add_argument("--output", type=Path, default=SHIPPED, help="default: the package's own file")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--steps", type=int, default=750, help="of training; 0 only prunes")
    options = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    torch.set_num_threads(1)  # the order of a sum, and so the result, depends on the number of threads
    cv2.setNumThreads(1)
    torch.manual_seed(options.seed)
    random = np.random.default_rng(options.seed)

    images = np.concatenate([capture_pairs(random, modality, 4)[0] for modality in MODALITIES * 20])
    network = prune(load_parent(), WIDTHS, images)
    if options.steps:
        tune(network, random, options.steps)
    save(network, options.output)
    trained, target = load_network(load_small_weights(options.output)), options.output.with_name(HALF_TURN.name)
    fit_half_turn(trained, np.random.default_rng([options.seed, 1]), target)


if __name__ == "__main__":
    main()
