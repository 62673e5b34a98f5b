"""Extraction and alignment beside the plain implementations: python -m benchmarks.extraction"""

import io
import tempfile
import warnings
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import torch
from PIL import Image
from scipy.signal import fftconvolve
from skimage.exposure import equalize_hist
from skimage.feature import local_binary_pattern
from skimage.segmentation import slic
from threadpoolctl import threadpool_limits

from benchmarks.plain_network import as_input, plain_network, torchvision_features
from benchmarks.processes import veinray
from benchmarks.real import RUNTIME
from benchmarks.report import RATIOS, ratio, side_by_side, table
from veinray import Capture, synth
from veinray.extractor1.acquire import find_region
from veinray.index.encoder import Encoder
from veinray.inputs.images import read_image
from veinray.kernels.threads import cores
from veinray.regions.region import square
from veinray.settings import Settings
from veinray.stages.alignment import align
from veinray.templates.scf import spp_scf
from veinray.templates.spf import superpixel_features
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
    yield ratio("`default` extraction, file to templates", ours, "torchvision and scikit-image", plain, 12)

    large = np.stack([find_region(read_image(path), PAPER).pixels for path in paths[:4]])
    exact = spp_scf(large, plain_network(features, large))
    error = np.linalg.norm(paper.network(large) - exact) / np.linalg.norm(exact)
    yield ratio(f"`paper` extraction (descriptor within {error:.0e})", literal, "the same", plain, 3)

    regions = [find_region(read_image(path), DEFAULT).pixels for path in paths]
    images = np.stack([square(region, 112) for region in regions[:8]])
    session, tensor = onnx_session(torchvision_features(4), as_input(images)), as_input(images).numpy()
    ours, theirs = side_by_side(lambda: default.network(images), lambda: session.run(None, {"x": tensor}))
    yield ratio("The VGG-16 pass, 112 px to pool4", ours / 8, "ONNX Runtime", theirs / 8, 2)

    ours, theirs = side_by_side(
        lambda: [superpixel_features(r, DEFAULT.superpixels) for r in regions],
        lambda: list(map(plain_superpixels, regions)),
    )
    yield ratio("SLIC, LBP and the histograms", ours / count, "scikit-image", theirs / count, 5)

    templates = np.concatenate([probe.views for probe in probe_batch(default, captures)])
    ridges = (
        Encoder.with_codebook(templates, DEFAULT)
        .fitted(templates, np.arange(count), np.arange(count))
        .encode(templates)["ridges"]
    )
    candidates, (a, b) = np.resize(ridges[1:], (80, *ridges.shape[1:])), np.array(regions[:2], float)
    ours, theirs = side_by_side(
        lambda: align(ridges[0], candidates, DEFAULT.modality), lambda: [fftconvolve(a, b) for _ in range(80)]
    )
    yield ratio("Ridge alignment, a candidate", ours / 80, "SciPy's FFT correlation, 128x128", theirs / 80, 10)


def rows():
    with tempfile.TemporaryDirectory() as folder:
        manifest, _ = synth(folder, modality="dorsal", subjects=1000, samples=3, seed=11)
        paths = sorted(Path(folder).glob("images/*-0.png"))
        torch.set_num_threads(1)
        cv2.setNumThreads(1)
        with threadpool_limits(1):
            yield from on_one_core(paths[:16])

        torch.set_num_threads(cores())
        features, images = torchvision_features(), np.stack([square(read_image(path), 224) for path in paths[:8]])
        (plain,) = side_by_side(lambda: plain_network(features, images), rounds=7)
        cost = veinray("enroll", f"{folder}/g", manifest, "--modality", "dorsal")
        yield ratio(
            "`enroll` of 3,000 images, whole process",
            cost.seconds,
            "torchvision alone, scaled from 56",
            plain / 8 * 3000,
            9,
        )


if __name__ == "__main__":
    table("Extraction", RATIOS, rows())
