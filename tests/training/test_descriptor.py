"""The script that makes the small network."""

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from training.descriptor.__main__ import SHIPPED, WIDTHS
from training.descriptor.captures import MODALITIES, capture_pairs
from training.descriptor.loss import descriptor_loss
from training.descriptor.network import Layer, load_parent, normalise, save
from training.descriptor.pruning import prune
from training.descriptor.tuning import describe
from veinray.templates.scf import spp_scf


@pytest.fixture(scope="module")
def parent():
    return load_parent().requires_grad_(False)


@pytest.fixture(scope="module")
def shipped(parent):
    tensors = {key: tensor.float() for key, tensor in load_file(SHIPPED).items()}
    layers = (Layer(at.name, tensors[f"{at.name}.weight"], tensors[f"{at.name}.bias"], at.pool) for at in parent)
    return torch.nn.Sequential(*layers).requires_grad_(False)


def batch(modality, count, seed=99):
    return np.concatenate(capture_pairs(np.random.default_rng(seed), modality, count))


@pytest.mark.parametrize("modality", MODALITIES)
def test_captures_depend_on_the_seed_alone(modality):
    assert np.array_equal(batch(modality, 3), batch(modality, 3))
    assert not np.array_equal(batch(modality, 3), batch(modality, 3, seed=98))


def test_the_shipped_file_has_the_scripts_widths_and_format(shipped, tmp_path):
    assert tuple(len(layer.bias) for layer in shipped) == WIDTHS
    save(shipped, tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == SHIPPED.read_bytes()


def test_training_pools_as_the_extractor_does(shipped):
    images = batch(MODALITIES[0], 1)
    expected = np.sqrt(spp_scf(images, shipped(normalise(images)).permute(0, 2, 3, 1).numpy()))
    error = describe(shipped, images).flatten(1).numpy() - expected
    assert np.linalg.norm(error) < 0.05 * np.linalg.norm(expected)


def test_the_loss_rises_when_strangers_share_conditions_and_when_mates_differ():
    torch.manual_seed(0)
    identities, noise = torch.rand(12, 14, 512).repeat(2, 1, 1), torch.rand(24, 14, 512)
    conditions = torch.rand(2, 14, 512).repeat_interleave(12, 0)
    clean, shared, unrelated = map(descriptor_loss, (identities + noise, identities + conditions, 2 * noise))
    assert 2 * clean < shared
    assert 2 * clean < unrelated


def test_pruning_keeps_the_outputs_on_other_images(parent):
    torch.manual_seed(0)
    block = parent[:2]
    narrow = prune(block, (16, 64), batch(MODALITIES[1], 2))
    images = normalise(batch(MODALITIES[2], 1))
    assert len(narrow[0].bias) == 16
    assert torch.corrcoef(torch.stack([block(images).flatten(), narrow(images).flatten()]))[0, 1] > 0.98
