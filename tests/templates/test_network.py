import numpy as np
import pytest

from tests.support import image
from veinray.errors import ClusterError
from veinray.regions.region import square
from veinray.templates.network import TOLERANCE, difference, load_network
from veinray.templates.vgg_torch import TorchNetwork
from veinray.templates.weights import load_small_weights

WEIGHTS = load_small_weights()
IMAGES = np.stack([square(image(n), 112) for n in range(2)])


def test_torch_gives_the_cpus_descriptors_and_half_precision_is_well_within_the_tolerance():
    expected = load_network(WEIGHTS)(IMAGES)
    np.testing.assert_allclose(load_network(WEIGHTS, "cpu:0")(IMAGES), expected, atol=1e-4 * expected.max())
    assert 1e-5 < difference(TorchNetwork(WEIGHTS, "cpu", half=True).describe(IMAGES), expected) < TOLERANCE / 5


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda maps: maps.transpose(1, 2), "different descriptors"),
        (lambda maps: maps * 0, "different descriptors"),
        (lambda maps: maps / 0, "overflowed"),
    ],
)
def test_a_device_that_computes_wrongly_is_refused_as_it_starts(monkeypatch, fault, cause):
    forward = TorchNetwork.forward
    monkeypatch.setattr(TorchNetwork, "forward", lambda *given: fault(forward(*given)))
    with pytest.raises(ClusterError, match=cause):
        load_network(WEIGHTS, "cpu:0")
