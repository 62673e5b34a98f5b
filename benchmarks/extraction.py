"""Extraction beside the plain implementations: python -m benchmarks.extraction"""

import io
import tempfile
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import torch
from PIL import Image
from skimage.exposure import equalize_hist
from skimage.feature import local_binary_pattern
from skimage.segmentation import slic
from threadpoolctl import threadpool_limits

from benchmarks.plain_network import plain_network, torchvision_features
from benchmarks.real import RUNTIME
from benchmarks.report import RATIOS, ratio, side_by_side, table
from veinray import Capture, synth
from veinray.inputs.images import read_image
from veinray.regions.region import square
from veinray.settings import Settings
from veinray.stages.extraction import region_of
from veinray.templates.scf import spp_scf
from veinray.templates.spf import superpixel_features
from veinray.templates.vgg_cpu import CpuNetwork
from veinray.templates.weights import load_small_weights, load_weights
from veinray.workers.tasks import probe_batch

DEFAULT, PAPER = Settings.of("dorsal"), Settings.of("dorsal", profile="paper")


def plain_superpixels(pixels):
    even = np.rint(255 * equalize_hist(pixels)).astype(np.uint8)
    codes = local_binary_pattern(even, 8, 3, "nri_uniform").astype(int)
    labels = slic(even, 256, 0.2, channel_axis=None, start_label=0)
    return np.bincount((labels * 59 + codes).ravel())


def plain_extraction(features, paths):
    """Eager float32 at 224 px in batches of 8, then SLIC and LBP at 128 px. It is spared finding a region."""
    for start in range(0, len(paths), 8):
        pictures = [Image.open(path).convert("L") for path in paths[start : start + 8]]
        plain_network(features, np.stack([picture.resize((224, 224)) for picture in pictures]))
        for picture in pictures:
            plain_superpixels(np.asarray(picture.resize((128, 128))))


def as_torch(weights):
    steps = []
    for layer in weights.layers:
        outputs, inputs, size, _ = layer.weight.shape
        convolution = torch.nn.Conv2d(inputs, outputs, size, padding=size // 2)
        convolution.load_state_dict({"weight": torch.tensor(layer.weight), "bias": torch.tensor(layer.bias)})
        steps += [convolution, torch.nn.ReLU(), *[torch.nn.MaxPool2d(2)] * layer.pool]
    return torch.nn.Sequential(*steps)


def onnx_session(features, example):
    model = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(features, example, model, input_names=["x"], dynamo=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.getvalue(), options, providers=["CPUExecutionProvider"])


def on_one_core(paths):
    captures, features, count = [Capture(str(path)) for path in paths], torchvision_features(), len(paths)
    default, paper = RUNTIME.worker(DEFAULT), RUNTIME.worker(PAPER)
    works = (
        lambda: plain_extraction(features, paths),
        lambda: probe_batch(default, captures),
        lambda: probe_batch(paper, captures),
    )
    plain, ours, literal = (total / count for total in side_by_side(*works, rounds=3))
    large = np.stack([region_of(read_image(path), PAPER).pixels for path in paths[:4]])
    exact = spp_scf(large, plain_network(features, large))
    error = np.linalg.norm(paper.network(large) - exact) / np.linalg.norm(exact)
    peer = "torchvision and scikit-image"
    yield ratio(f"`paper` extraction, the same network (descriptor within {error:.0e})", literal, peer, plain, 2)
    yield ratio("`default` extraction, with a far smaller network than theirs", ours, peer, plain, 2)

    regions = [region_of(read_image(path), DEFAULT).standard for path in paths]
    images = np.stack([square(region, 112) for region in regions[:8]])
    for title, weights in (("VGG-16 to pool4", load_weights(4)), ("The small network", load_small_weights())):
        network = CpuNetwork(weights)
        tensor = torch.tensor(images[:, None] * weights.gain[:, None, None] + weights.shift[:, None, None])
        session = onnx_session(as_torch(weights), tensor)
        ours, theirs = side_by_side(partial(network, images), partial(session.run, None, {"x": tensor.numpy()}))
        yield ratio(f"{title}, at 112 px", ours / 8, "ONNX Runtime, on the same weights", theirs / 8, 2)

    ten_rounds = replace(DEFAULT.superpixels, rounds=10)
    ours, theirs = side_by_side(
        lambda: [superpixel_features(region, ten_rounds) for region in regions],
        lambda: list(map(plain_superpixels, regions)),
    )
    yield ratio("SLIC of ten rounds, LBP and the histograms", ours / count, "scikit-image", theirs / count, 2)


def rows():
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        synth(folder, modality="dorsal", subjects=16, samples=1, seed=11)
        torch.set_num_threads(1)
        cv2.setNumThreads(1)
        yield from on_one_core(sorted(Path(folder).glob("images/*-0.png")))


if __name__ == "__main__":
    table("Extraction", RATIOS, rows())
