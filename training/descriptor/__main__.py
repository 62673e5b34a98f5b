"""Train the small network on synthetic identities, and write it and its half-turn map into the package."""

import argparse
import logging
from pathlib import Path

import cv2
import numpy as np
import torch

from training.descriptor.network import untrained
from training.descriptor.tuning import train
from training.descriptor.turning import fit_half_turn
from training.export import save_layers
from veinray.templates.network import load_network
from veinray.templates.weights import HALF_TURN, SMALL_NETWORK, load_small_weights


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m training.descriptor", description=__doc__)
    parser.add_argument("--output", type=Path, default=SMALL_NETWORK, help="default: the package's own file")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--steps", type=int, default=2700)
    options = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    torch.set_num_threads(1)  # the order of a sum, and so the result, depends on the number of threads
    torch.set_flush_denormal(True)
    cv2.setNumThreads(1)
    torch.manual_seed(options.seed)

    network = untrained()
    train(network, np.random.default_rng(options.seed), options.steps)
    save_layers(dict(network.named_children()), options.output, torch.float16)
    trained, target = load_network(load_small_weights(options.output)), options.output.with_name(HALF_TURN.name)
    fit_half_turn(trained, np.random.default_rng([options.seed, 1]), target)


if __name__ == "__main__":
    main()
