"""Ray hands out made-up GPUs as it does real ones, so placement can be tested anywhere."""

import sys

import pytest
import torch

from tests.support import VEINRAY

PLACEMENT = """
import collections, time
from veinray.cluster.connection import connect
connect("auto")
import ray
from veinray.cluster.actors import start_network_actors
from veinray.cluster.compute import Compute
for fraction in (1, 0.5):
    actors = start_network_actors(Compute(gpu_fraction=fraction), None)
    answers = ray.get([actor.placement.remote() for actor in actors])
    places = collections.Counter((node, *gpus) for node, gpus in answers)
    assert list(places.values()) == [1 / fraction] * 4 and all(len(place) == 2 for place in places), places
    list(map(ray.kill, actors))
    while ray.available_resources().get("GPU") != 4:
        time.sleep(0.1)
"""

# The network actors run on the CPU here, which leaves the hand-over from the CPU workers to be tested.
FEEDING = """
import sys
from veinray.cluster.connection import connect
connect("auto")
import ray
from tests.support import hands
from veinray import Gallery
from veinray.cluster import actors
from veinray.templates.network import load_network

class OnCpu(actors.NetworkActor):
    def __init__(self, weights):
        self._network = load_network(weights)
    def forward(self, images):
        open(tally, "a").write("x" * len(images))
        return super().forward(images)

tally = sys.argv[2]
actors._NETWORK = ray.remote(num_cpus=0)(OnCpu)
Gallery(sys.argv[1], address="auto").enroll(hands(range(20, 24)))
assert open(tally).read() == "xxxx" and Gallery(sys.argv[1]).identify(hands([22], (1,)))[0].subject == "person-022"
"""


def test_each_actor_is_placed_on_its_own_gpu(gpu_cluster):
    status, output = gpu_cluster.run(sys.executable, "-c", PLACEMENT)
    assert status == 0, output


def test_cpu_workers_feed_the_network_actors(gpu_cluster, path, tmp_path):
    status, output = gpu_cluster.run(sys.executable, "-c", FEEDING, path, tmp_path / "seen")
    assert status == 0, output


@pytest.mark.skipif(torch.cuda.is_available(), reason="the GPU must be unusable")
def test_an_unusable_gpu_is_an_error_and_not_a_fall_to_the_cpu(gpu_cluster, dataset, tmp_path):
    status, output = gpu_cluster.run(
        *VEINRAY, "enroll", tmp_path / "g", dataset / "enroll.csv", "--modality", "dorsal", "--address", "auto"
    )
    assert status == 1 and "torch cannot use cuda" in output, output
