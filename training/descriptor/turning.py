"""The linear map from a descriptor's channels to those of the same finger turned half round."""

from pathlib import Path

import numpy as np
from numpy.random import Generator
from safetensors.numpy import save_file

from training.descriptor.captures import capture_pairs
from training.descriptor.identities import finger
from veinray.kernels.arrays import unit_rows
from veinray.templates.network import Network
from veinray.templates.scf import windows_reversed

_RIDGE = 0.01  # of the usual channel's power


def fit_half_turn(network: Network, random: Generator, path: Path) -> None:
    """Least squares, on the square roots of each window's channels."""
    images = np.concatenate([capture_pairs(random, finger, 4)[0] for _ in range(200)])
    upright, turned = (unit_rows(np.sqrt(network(own))) for own in (images, images[:, ::-1, ::-1].copy()))
    given, wanted = windows_reversed(np.r_[upright, turned]), np.r_[turned, upright]
    given, wanted = given.reshape(-1, 512).astype(float), wanted.reshape(-1, 512)
    gram = given.T @ given
    matrix = np.linalg.solve(gram + _RIDGE * np.median(gram.diagonal()) * np.eye(512), given.T @ wanted)
    save_file({"half_turn": matrix.astype(np.float16, order="C")}, path)
