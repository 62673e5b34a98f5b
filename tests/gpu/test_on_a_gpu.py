"""These need an NVIDIA GPU, and are collected only where there is one."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from benchmarks.gpu import cache_of, pixels, shortlister
from veinray.cluster.diagnosis import diagnose
from veinray.errors import ClusterError
from veinray.index import gpu
from veinray.settings import Settings
from veinray.templates.network import TOLERANCE, difference, load_network
from veinray.templates.vgg_torch import TorchNetwork
from veinray.templates.weights import load_small_weights, load_weights

DEFAULT, PAPER = Settings.of("palm"), Settings.of("palm", profile="paper")


def free_bytes():
    gc.collect()
    return torch.cuda.mem_get_info()[0]


def vectors(seed, count, whitened=True):
    random = np.random.default_rng(seed)
    if whitened:
        return random.integers(-127, 128, (count, 384), np.int8)
    return (random.random((count, 7168)) ** 4 / 28).astype(np.float16)  # of length about 1, and all much alike


@pytest.mark.parametrize(
    ("settings", "load"), [(DEFAULT, load_small_weights), (DEFAULT, lambda: load_weights(4)), (PAPER, load_weights)]
)
def test_each_network_gives_the_cpus_descriptors_in_any_batch(settings, load):
    images = pixels(settings, 8)
    extremes = np.stack([images[0] | 0xF0, images[0] >> 5, (images[0] > 128) * np.uint8(255)])
    images, weights = np.concatenate([images, extremes]), load()
    expected, network = load_network(weights)(images), load_network(weights, "cuda")
    for count in (1, 3, 11, 64, 300):
        chosen = np.arange(count) % len(images)
        assert difference(network(images[chosen]), expected[chosen]) < TOLERANCE / 2


def test_threads_can_share_a_network():
    network, images = load_network(load_small_weights(), "cuda"), pixels(DEFAULT, 8)
    expected = network(images)
    with ThreadPoolExecutor(8) as threads:
        for at, found in enumerate(threads.map(lambda at: network(np.roll(images, at, 0)), range(64))):
            assert difference(found, np.roll(expected, at, 0)) < TOLERANCE / 2


def test_a_batch_that_does_not_fit_is_halved():
    network, images = TorchNetwork(load_weights(), "cuda"), pixels(PAPER, 256)
    expected = network.describe(images)
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(2**30 / torch.cuda.mem_get_info()[1])
    try:
        assert difference(network.describe(images), expected) < TOLERANCE / 2
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert network.batch < 256


@pytest.mark.parametrize(("whitened", "rows"), [(True, 400_000), (False, 3_000)])
@pytest.mark.parametrize("count", [1, 700, 2048])
def test_faiss_finds_the_nearest_rows(whitened, rows, count):
    stored = vectors(0, rows, whitened)
    caches = [cache_of(str(at), part) for at, part in enumerate(np.array_split(stored, 7))]
    probes = np.concatenate([stored[[5, -1]], vectors(1, 3, whitened)])
    products = probes.astype(np.float32) @ stored.astype(np.float32).T
    for own, found in zip(products, shortlister(caches, stored).among_all(probes, count), strict=True):
        assert len(set(found)) == count
        assert own[found].min() >= np.sort(own)[-count] - 1e-4 * own.max()


def test_erased_rows_leave_the_gpu():
    shortlister([cache_of("first", vectors(0, 10))], vectors(0, 1)).among_all(vectors(0, 1), 1)
    before, stored = free_bytes(), vectors(0, 200_000)
    index = shortlister([cache_of("all", stored)], stored)
    assert before - free_bytes() >= 2 * stored.size
    del index
    assert before - free_bytes() < stored.size // 4


def test_what_does_not_fit_is_searched_on_the_cpu(monkeypatch):
    stored = vectors(0, 80_000)
    caches = [cache_of(str(at), part) for at, part in enumerate(np.array_split(stored, 8))]
    monkeypatch.setattr(gpu, "_BLOCK_BYTES", 2 * stored.size // 8)
    monkeypatch.setattr(gpu, "_LEFT_FREE", (free_bytes() - stored.size * 1.5) / torch.cuda.mem_get_info()[1])
    index, rows = shortlister(caches, stored), np.arange(0, len(stored), 999)
    assert 0 < len(index._gpu.left_out) < len(caches)
    assert all(row in found for row, found in zip(rows, index.among_all(stored[rows], 5), strict=True))


def test_doctor_passes_the_gpu_and_one_that_is_not_there_is_refused():
    assert [finding for finding in diagnose(None, [], None) if finding.fix] == []
    with pytest.raises(ClusterError, match="cannot use cuda:63"):
        load_network(load_small_weights(), "cuda:63")
    with pytest.raises(ClusterError, match="cannot use cuda:63"):
        shortlister([cache_of("", vectors(0, 5))], vectors(0, 1), "cuda:63")
