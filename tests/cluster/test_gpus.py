"""Ray hands out made-up GPUs as it does real ones, so placement can be tested anywhere."""

import logging
import os
import re
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support import VEINRAY, hands, image, name, wait_until
from veinray import Gallery
from veinray.cluster import diagnosis
from veinray.cluster.compute import Compute
from veinray.cluster.connection import connect
from veinray.errors import ClusterError, UsageError
from veinray.io import waiting
from veinray.settings import Settings


def joined():
    connect("auto")
    import ray

    wait_until(lambda: ray.available_resources().get("GPU") == 4)
    return ray


def networks_on_the_cpu(ray, log):
    """Each writes a line as it starts, and one for each batch. The first batch of all kills its actor."""
    from veinray.cluster import actors

    class OnCpu(actors.NetworkActor):
        def ready(self):
            if "_network" not in vars(self):
                self._network = actors.load_network(self._weights)
                self.note(f"on {ray.get_runtime_context().get_node_id()} {ray.get_gpu_ids()}")

        def forward(self, images):
            if "died" not in Path(log).read_text():
                self.note("died")
                os._exit(1)
            self.note(f"saw {len(images)}")
            return super().forward(images)

        def note(self, line):
            with open(log, "a") as file:
                print(line, file=file)

    actors._NETWORK = ray.remote(num_cpus=0)(OnCpu)


def placement_and_feeding(path, log):
    ray = joined()
    networks_on_the_cpu(ray, log)
    for fraction in (1, 0.5):
        Path(log).write_text("")
        runtime = Gallery(path, address="auto", workers=1, gpu_fraction=fraction)._context.runtime
        with runtime.pool(Gallery(path)._store.snapshot().state.settings, 1):
            wait_until(lambda fraction=fraction: Path(log).read_text().count("on") == 4 / fraction)
        places = Counter(Path(log).read_text().splitlines())
        assert list(places.values()) == [1 / fraction] * 4 and not any(", " in place for place in places), places
        joined()
    Gallery(path, address="auto", workers=1).enroll(hands(range(20, 24)))
    assert re.findall("died|saw .*", Path(log).read_text()) == ["died", "saw 4"]
    assert Gallery(path).identify(image(22, 1))[0].subject == name(22)


def sharing(path):
    ray = joined()
    from veinray.cluster import group, shards

    def gpus_of(actors):
        def count(actor):
            return len(ray.get(actor.__ray_call__.remote(lambda _: ray.get_gpu_ids())))

        return [actors.call(number, count) for number in (0, 1)]

    Gallery(path).enroll(hands([20]))
    store = Gallery(path)._store
    first, second = (shards.ShardActors(Compute(shards=2, device="cuda")) for _ in range(2))
    with ExitStack() as stack:
        for actors, expected in ((first, [1, 1]), (second, [0, 0])):
            stack.callback(actors.close)
            actors.over(store.folder, store.snapshot())
            assert gpus_of(actors) == expected
            wait_until(lambda: ray.available_resources().get("GPU") == 2)

        # Someone else takes the rest. A shard that dies then loses its GPU to them, and goes on without one.
        holders = [shards._SHARD.options(num_gpus=1).remote() for _ in range(3)]
        ray.wait([holder.ready.remote() for holder in holders], num_returns=2)
        first.call(0, ray.kill)
        ray.get([holder.ready.remote() for holder in holders])
        assert gpus_of(first) == [0, 1]

        messages, handler = [], logging.Handler()
        handler.emit = lambda record: messages.append(record.getMessage())
        logging.getLogger("veinray").addHandler(handler)
        waiting._QUIET, group.PATIENCE = 0, 1
        with pytest.raises(ClusterError, match="no room for a worker with 1 GPU in 1 seconds"):
            Gallery(path, address="auto", workers=1).enroll(hands([21]))
        assert sum("Waiting for the cluster to place a worker with 1 GPU" in message for message in messages) == 1


def test_network_actors_get_their_own_gpus_are_fed_by_cpu_workers_and_are_replaced(gpu_cluster, path, tmp_path):
    gpu_cluster.call(placement_and_feeding, path, tmp_path / "log")


def test_shards_leave_half_the_gpus_and_a_wait_for_one_is_announced_and_ends(gpu_cluster, path):
    gpu_cluster.call(sharing, path)


def test_an_unusable_gpu_is_an_error_and_not_a_fall_to_the_cpu(gpu_cluster, dataset, tmp_path):
    import torch  # here, since the drivers above import this file

    if torch.cuda.is_available():
        pytest.skip("the GPU must be unusable")
    status, output = gpu_cluster.run(
        *VEINRAY, "enroll", tmp_path / "g", dataset / "enroll.csv", "--modality", "dorsal", "--address", "auto"
    )
    assert status == 1 and "torch cannot use cuda" in output, output


def test_a_numbered_gpu_keeps_the_work_in_this_process_and_is_refused_on_ray():
    job = Settings.of("palm"), 10**6, 8
    assert Compute(device="cuda").uses_ray(*job)
    assert not Compute(device="cuda:1").uses_ray(*job) and Compute(device="cuda:1").local_device == "cuda:1"
    for options in ({"address": "auto"}, {"address": "local"}, {"shards": 2}):
        with pytest.raises(UsageError, match="CUDA_VISIBLE_DEVICES"):
            Compute(device="cuda:1", **options)


def test_doctor_fails_a_gpu_that_torch_counts_and_cannot_use(monkeypatch):
    import torch

    unusable = torch.cuda.device_count()
    monkeypatch.setattr(torch.cuda, "device_count", lambda: unusable + 1)
    (finding,) = (finding for finding in diagnosis._machine([]) if finding.subject == f"cuda:{unusable}")
    assert "torch cannot use it" in finding.detail and "driver 580" in finding.fix
