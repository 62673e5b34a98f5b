"""Check a GPU against the CPU on synthetic images, and time it: python -m benchmarks.gpu [DEVICE]

It needs torch, torchvision, Numba, OpenCV and safetensors, and no Ray, FAISS or deltalake. Where there is no
network, set VEINRAY_WEIGHTS to a file from `veinray export-weights`. `cpu:0` runs the same code without a GPU.
"""

import sys

import numpy as np
import torch
from veinray.templates.extractor import extract, network_input

from benchmarks.plain_network import as_input, torchvision_features
from benchmarks.report import side_by_side, table
from veinray.extractor1.acquire import find_region
from veinray.index.encoder import Encoder
from veinray.kernels.arrays import unit_rows
from veinray.settings import Modality, Settings
from veinray.stages.wspm import wspm
from veinray.synthesis.capturing import captures
from veinray.templates.network import load_network
from veinray.templates.weights import load_weights

SUBJECTS = 24
TOLERANCE = 0.02  # of a descriptor's length, as stored


def agreement(profile, device):
    settings = Settings.of("dorsal", profile=profile)
    regions = [find_region(image, settings) for n in range(SUBJECTS) for image in captures(Modality.DORSAL, 0, n, 2)]
    weights = load_weights(settings.descriptor.blocks)
    on_cpu, on_device = (extract(regions, settings, load_network(weights, where)) for where in ("cpu", device))
    a, b = (unit_rows(templates["descriptor"].astype(np.float32)) for templates in (on_cpu, on_device))
    error = np.linalg.norm(a - b, axis=1).max()

    counts = (
        on_cpu["histograms"][0, : settings.superpixels.words] / 64
    )  # any codebook will do, and fitting one needs FAISS
    codebook, nothing, numbers = (
        (np.sqrt(counts) if settings.superpixels.rooted else counts).astype(np.float32),
        np.zeros(0),
        np.arange(SUBJECTS),
    )
    encoder = Encoder(settings, codebook, nothing, nothing, nothing, nothing).fitted(on_cpu[::2], numbers, numbers)
    firsts, kernels = [], []
    for templates, where in ((on_cpu, "cpu"), (on_device, device)):
        gallery, probes = encoder.encode(templates[::2]), encoder.encode(templates[1::2])
        firsts.append((probes["vector"].astype(np.float32) @ gallery["vector"].astype(np.float32).T).argmax(1))
        kernels.append([wspm(probe["pyramid"], gallery["pyramid"], settings.superpixels, where) for probe in probes])
    same = np.array_equal(*firsts), np.allclose(*kernels, rtol=1e-5)
    return (profile, f"{error:.1e}", *same), error < TOLERANCE and all(same)


def speed(device):
    settings, batch = Settings.of("dorsal"), 256 if torch.device(device).type == "cuda" else 8
    regions = [find_region(captures(Modality.DORSAL, 0, n, 1)[0], settings) for n in range(batch)]
    small, large = (
        np.stack([network_input(r, s.descriptor) for r in regions])
        for s in (settings, Settings.of("dorsal", profile="paper"))
    )
    network, features, tensor = (
        load_network(load_weights(4), device),
        torchvision_features().to(device),
        as_input(large),
    )
    with torch.inference_mode():
        ours, plain = side_by_side(
            lambda: network(small), lambda: [features(part.to(device)).cpu() for part in tensor.split(64)]
        )
    return [
        ("veinray, 112 px", f"{batch / ours:,.0f}", f"{plain / ours:.1f}x"),
        ("torchvision eager, float32, 224 px", f"{batch / plain:,.1f}", ""),
    ]


if __name__ == "__main__":
    device = sys.argv[1] if sys.argv[1:] else "cuda"
    results = [agreement(profile, device) for profile in ("default", "paper")]
    table(
        f"{device} against the CPU",
        ["Profile", "Descriptor error", "Same first candidates", "Same WSPM"],
        (row for row, _ in results),
    )
    table("The network, host to host", ["", "Images a second", "Ratio"], speed(device))
    sys.exit(0 if all(passed for _, passed in results) else f"{device} disagrees with the CPU")
