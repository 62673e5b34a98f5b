import numpy as np
import pytest
import torch
from safetensors.numpy import save_file

from benchmarks.plain_network import plain_network, torchvision_features
from tests.support import image
from veinray.errors import ClusterError, WeightsError
from veinray.regions.region import square
from veinray.templates.network import load_network
from veinray.templates.vgg_cpu import CpuNetwork
from veinray.templates.vgg_torch import TorchNetwork
from veinray.templates.weights import export_weights, load_weights


def error(got, expected):
    return np.linalg.norm(got - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize(("side", "blocks"), [(112, 4), (224, 5)])
def test_both_networks_give_torchvisions_activations(side, blocks):
    images, weights = np.stack([square(image(n), side) for n in range(2)]), load_weights(blocks)
    expected = plain_network(torchvision_features(blocks), images)
    assert expected.shape == (2, 7, 7, 512)
    assert error(CpuNetwork(weights)(images), expected) < 2e-5
    assert error(TorchNetwork(weights, torch.device("cpu"))(images), expected) < 2e-5


def test_an_images_activations_do_not_depend_on_its_batch():
    network, images = CpuNetwork(load_weights(4)), np.stack([square(image(n), 112) for n in range(10)])
    assert np.array_equal(network(images)[[3, 9]], network(images[[3, 9]]))


def test_the_batch_is_halved_until_it_fits():
    network, images = TorchNetwork(load_weights(1), "cpu"), np.stack([square(image(n), 32) for n in range(9)])
    expected, forward = network(images), network.forward

    def cramped(batch):
        if len(batch) > 2:
            raise torch.OutOfMemoryError
        return forward(batch)

    network.forward = cramped
    np.testing.assert_allclose(network(images), expected, atol=1e-3)
    assert network.batch == 2


def test_an_unusable_gpu_is_an_error(weights):
    with pytest.raises(ClusterError, match="cannot use cuda:63"):
        load_network(weights, "cuda:63")


def test_exported_weights_are_the_same_weights_and_halved_ones_are_not(tmp_path, weights):
    export_weights(tmp_path / "full")
    export_weights(tmp_path / "half", half=True)
    assert load_weights(path=tmp_path / "full").digest == weights.digest != load_weights(path=tmp_path / "half").digest
    assert (tmp_path / "half").stat().st_size < 30e6


def test_other_files_are_refused_by_name(tmp_path):
    save_file({"features.0.weight": np.zeros((8, 3, 3, 3)), "features.0.bias": np.zeros(8)}, str(tmp_path / "other"))
    (tmp_path / "text").write_text("not weights")
    for file in ("other", "text", "absent"):
        with pytest.raises(WeightsError, match=file):
            load_weights(path=tmp_path / file)
