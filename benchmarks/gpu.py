"""Check a GPU against the CPU on synthetic images, and time it: python -m benchmarks.gpu [DEVICE]

`cpu` runs the same torch code without a GPU, which checks this script and says nothing of a GPU. The comparison needs
torchvision and VGG-16: where there is no network, set VEINRAY_WEIGHTS to a file from `veinray export-weights`.
"""

import sys
from functools import partial

import numpy as np
import pyarrow as pa
import torch

from benchmarks.plain_network import plain_network, torchvision_features
from benchmarks.report import RATIOS, ratio, side_by_side, table
from veinray.index.cache import Entries, SegmentCache, build_cache
from veinray.index.encoder import Encoder
from veinray.index.shortlist import Shortlister
from veinray.kernels.threads import cores
from veinray.settings import Modality, Settings
from veinray.stages.descriptor import network_input
from veinray.stages.extraction import acquire, extract
from veinray.synthesis.capturing import captures
from veinray.templates.network import TOLERANCE, difference, load_network
from veinray.templates.scf import spp_scf
from veinray.templates.weights import load_small_weights, load_weights

DEFAULT, PAPER = Settings.of("dorsal"), Settings.of("dorsal", profile="paper")
TARGET = 10


def network_of(settings, device):
    return load_network(load_small_weights() if settings.descriptor.small else load_weights(), device)


def _entry_type(descriptors):
    return np.dtype([("descriptor", descriptors.dtype, descriptors.shape[1:])])


def shortlister(caches, descriptors, device="cuda"):
    """Over caches that hold descriptors like these."""
    return Shortlister(Entries(caches, _entry_type(descriptors)), device)


def cache_of(name, descriptors):
    """A segment's cache that holds these alone."""
    entries = np.empty(len(descriptors), _entry_type(descriptors))
    entries["descriptor"] = descriptors
    labels = pa.table(dict.fromkeys(["subject", "instance", "sample"], [""] * len(entries)))
    return SegmentCache(name, build_cache(labels, entries), len(entries), entries.dtype)


def regions(settings, subjects):
    """Two of each subject, one after the other."""
    return [acquire(image, settings)[0] for n in range(subjects) for image in captures(Modality.DORSAL, 0, n, 2)]


def pixels(settings, count):
    few = np.stack([network_input(region, settings.descriptor) for region in regions(settings, 4)])
    return few[np.arange(count) % len(few)]


def agreement(settings, device, subjects):
    """The largest difference in a descriptor, and whether each probe has the same nearest template, by FAISS."""
    devices, found, numbers = ("cpu", device), [], np.arange(subjects)
    networks = [network_of(settings, where) for where in devices]
    error = difference(*(network(pixels(settings, 8)) for network in networks))
    made = [extract(regions(settings, subjects), settings, network) for network in networks]
    encoder = Encoder(settings).fitted(made[0][::2], numbers, numbers)
    for templates, where in zip(made, devices, strict=True):
        gallery, probes = (encoder.encode(templates[sample::2])["descriptor"] for sample in range(2))
        found.append(shortlister([cache_of("", gallery)], gallery, where).among_all(probes, 1))
    return error, np.array_equal(*found)


def speed(device, batch):
    """Each side goes from pixels in the host's memory to descriptors there."""
    small, large, features = pixels(DEFAULT, batch), pixels(PAPER, batch), torchvision_features().to(device)
    ours, ours_large = (network_of(settings, device) for settings in (DEFAULT, PAPER))
    default, paper, plain = side_by_side(
        lambda: ours(small),
        lambda: ours_large(large),
        lambda: spp_scf(large, plain_network(lambda tensor: features(tensor.to(device)), large)),
    )
    beside = "torchvision eager: VGG-16, 224 px, float32"
    yield ratio("`default`: the small network, 112 px", default / batch, beside, plain / batch, TARGET)
    yield *ratio("`paper`: VGG-16, 224 px", paper / batch, beside, plain / batch, 1)[:-1], "none"


def scan(device, rows=1_000_000, count=810):
    """Of random vectors, for as many neighbours as a search of that size takes."""
    stored = np.random.default_rng(0).normal(0, 32, (rows, 384)).clip(-127, 127).astype(np.int8)
    caches = [cache_of(str(at), stored[at : at + 4096]) for at in range(0, rows, 4096)]
    indexes = [shortlister(caches, stored, where) for where in (device, "cpu")]
    for probes in (1, 32):
        ours, other = side_by_side(*(partial(index.among_all, stored[:probes], count) for index in indexes))
        what = f"Exact, {probes} at a time"
        yield *ratio(what, ours / probes, f"2-bit codes on {cores()} cores", other / probes, 1)[:-1], "none"


if __name__ == "__main__":
    device = sys.argv[1] if sys.argv[1:] else "cuda"
    device = "cpu:0" if device == "cpu" else device  # plain "cpu" would be the tuned kernels on both sides
    subjects, batch = (4, 2) if torch.device(device).type == "cpu" else (24, 64)  # a worker sends 64 at a time
    results = {settings.profile: agreement(settings, device, subjects) for settings in (DEFAULT, PAPER)}
    rows = ((profile, f"{error:.1e}", same) for profile, (error, same) in results.items())
    table(f"{device} against the CPU", ["Profile", "Difference in descriptors", "Same nearest templates"], rows)
    table(f"Pixels to descriptors on {device}, for each image", RATIOS, speed(device, batch))
    if device.startswith("cuda"):
        table("Shortlisting a million templates, for each probe", RATIOS, scan(device))
    sys.exit(0 if all(error <= TOLERANCE and same for error, same in results.values()) else f"{device} is wrong")
