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
from veinray.workers.tasks import probe_batch


def joined(gpus=3):
    connect("auto")
    import ray

    wait_until(lambda: ray.available_resources().get("GPU") == gpus)
    return ray


def networks_on_the_cpu(ray, log):
    """Each writes a line as it starts, and one for each batch. The first batch of all kills its actor."""
    from veinray.cluster import actors

    class OnCpu(actors.NetworkActor):
        def ready(self):
            if not hasattr(self, "noted"):
                self.noted = True
                self.note(f"on {ray.get_runtime_context().get_node_id()} {ray.get_gpu_ids()}")

        def forward(self, images):
            if "died" not in Path(log).read_text():
                self.note("died")
                os._exit(1)
            self.note(f"saw {len(images)}")
            return actors.load_network(self._weights)(images)

        def note(self, line):
            with open(log, "a") as file:
                print(line, file=file)

    actors._NETWORK = ray.remote(num_cpus=0)(OnCpu)


def placement_and_feeding(path, log):
    ray = joined()
    networks_on_the_cpu(ray, log)
    Path(log).write_text("")
    runtime = Gallery(path, address="auto", workers=1, gpu_fraction=0.5)._context.runtime
    with runtime.pool(Settings.of("dorsal"), 1) as pool:
        wait_until(lambda: Path(log).read_text().count("on") == 6)
        places = Counter(Path(log).read_text().splitlines())
        assert list(places.values()) == [2] * 3 and not any(", " in place for place in places), places
        (probes,) = pool.map(probe_batch, [hands(range(4))], None, None)
    assert re.findall("died|saw .*", Path(log).read_text()) == ["died", "saw 4"]
    expected = probe_batch(runtime.worker(Settings.of("dorsal")), hands(range(4)))
    assert [probe.views.tobytes() for probe in probes] == [probe.views.tobytes() for probe in expected]


def gpus_of(actors, count):
    import ray

    def held(actor):
        return len(ray.get(actor.__ray_call__.remote(lambda _: ray.get_gpu_ids())))

    return [actors.call(number, held) for number in range(count)]


def sharing(path):
    ray = joined()
    from veinray.cluster import group, shards

    Gallery(path).enroll(hands([20]))
    store = Gallery(path)._store
    first, second = (shards.ShardActors(Compute(shards=count, device="cuda")) for count in (2, 1))
    messages, handler = [], logging.Handler()
    handler.emit = lambda record: messages.append(record.getMessage())
    logging.getLogger("veinray").addHandler(handler)
    with ExitStack() as stack:
        for actors, expected in ((first, [1, 0]), (second, [0])):
            stack.callback(actors.close)
            actors.over(store.folder, store.snapshot())
            assert gpus_of(actors, len(expected)) == expected
            wait_until(lambda: ray.available_resources().get("GPU") == 2)
        assert messages.count("No GPU is spare for 1 of the shards, so they search on CPUs.") == 2

        # Someone else takes the rest. A shard that dies then loses its GPU to them, and goes on without one.
        holders = [ray.util.placement_group([{"GPU": 1}]) for _ in range(3)]
        wait_until(lambda: not ray.available_resources().get("GPU"))
        first.call(0, ray.kill)
        assert all(holder.wait(60) for holder in holders)
        wait_until(lambda: not ray.available_resources().get("GPU"))
        assert gpus_of(first, 1) == [0]

        waiting._QUIET, group.PATIENCE = 0, 1
        with pytest.raises(ClusterError, match="no room for a worker with 1 GPU in 1 seconds"):
            Gallery(path, address="auto", workers=1).enroll(hands([21]))
        assert sum("Waiting for the cluster to place a worker with 1 GPU" in message for message in messages) == 1


def sharing_one(path, log):
    ray = joined(1)
    from veinray.cluster import shards

    networks_on_the_cpu(ray, log)
    Path(log).write_text("died")
    store, actors = Gallery(path)._store, shards.ShardActors(Compute(shards=1))
    actors.over(store.folder, store.snapshot())
    assert gpus_of(actors, 1) == [0]  # the gallery is too small to gain
    shards._MIN_SCAN_FOR_GPU = 24 * 96
    actors.over(store.folder, store.snapshot())
    assert gpus_of(actors, 1) == [1]
    assert Gallery(path, address="auto", workers=1).enroll(hands(range(20, 24))).enrolled == 4
    assert "saw 4" in Path(log).read_text() and Gallery(path).identify(image(22, 1))[0].subject == name(22)
    actors.close()


def test_network_actors_get_their_own_gpus_are_fed_by_cpu_workers_and_are_replaced(gpu_cluster, path, tmp_path):
    gpu_cluster.call(placement_and_feeding, path, tmp_path / "log")


def test_shards_leave_half_the_gpus_and_a_wait_for_one_is_announced_and_ends(gpu_cluster, path):
    gpu_cluster.call(sharing, path)


def test_a_lone_gpu_serves_both_extraction_and_a_search_that_gains_from_it(gpu_cluster, path, tmp_path):
    """The tests after it have a cluster of one node."""
    gpu_cluster.tell("kill")
    gpu_cluster.call(sharing_one, path, tmp_path / "log")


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
