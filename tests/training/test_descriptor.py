"""The script that makes the small network."""

import numpy as np
import pytest
import torch

from training.descriptor import tuning
from training.descriptor.captures import MODALITIES, capture_pairs
from training.descriptor.loss import descriptor_loss
from training.descriptor.network import describe, untrained
from training.export import save_layers
from veinray.templates.network import load_network
from veinray.templates.scf import contrast_weights
from veinray.templates.weights import load_small_weights


def batch(modality, count, seed=99):
    return np.concatenate(capture_pairs(np.random.default_rng(seed), modality, count))


def loss_of(descriptors):
    return descriptor_loss(torch.as_tensor(descriptors).reshape(1, -1, 14, 512))


@pytest.mark.parametrize("modality", MODALITIES)
def test_captures_depend_on_the_seed_alone(modality):
    assert np.array_equal(batch(modality, 3), batch(modality, 3))
    assert not np.array_equal(batch(modality, 3), batch(modality, 3, seed=98))


def test_the_package_gives_the_descriptors_that_were_trained(tmp_path, monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr(tuning, "_PAIRS", 2)
    network, images = untrained(), batch(MODALITIES[0], 1)
    tuning.train(network, np.random.default_rng(0), 4)
    save_layers(dict(network.named_children()), tmp_path / "small", torch.float16)
    trained = describe(network.eval(), torch.tensor(images), torch.tensor(contrast_weights(images))).detach().flatten(1)
    saved = np.sqrt(load_network(load_small_weights(tmp_path / "small"))(images) + 1e-3)
    np.testing.assert_allclose(saved, trained, atol=0.01)


@pytest.mark.parametrize("modality", MODALITIES)
def test_the_shipped_network_is_far_better_than_an_untrained_one_on_new_identities(modality):
    torch.manual_seed(0)
    images = batch(modality, 12)
    before = describe(untrained(), torch.tensor(images), torch.tensor(contrast_weights(images))).detach()
    assert loss_of(np.sqrt(load_network(load_small_weights())(images) + 1e-3)) < 0.6 * loss_of(before)


def test_the_loss_rises_when_strangers_share_conditions_and_when_mates_differ():
    torch.manual_seed(0)
    identities, noise = torch.rand(12, 14, 512).repeat(2, 1, 1), torch.rand(24, 14, 512)
    conditions = torch.rand(2, 14, 512).repeat_interleave(12, 0)
    clean, shared, unrelated = map(loss_of, (identities + noise, identities + conditions, 2 * noise))
    assert 2 * clean < shared
    assert 2 * clean < unrelated
