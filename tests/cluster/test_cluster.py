import json
import os
import time
from dataclasses import asdict
from itertools import repeat, takewhile
from pathlib import Path

import psutil
import pytest

from benchmarks.serving import TOKEN, serving
from tests.cluster.conftest import finish
from tests.cluster.pause import paused_worker, resume, with_pause
from tests.support import VEINRAY, answers, encoded, hands, image, name, wait_until
from veinray import Capture, Gallery
from veinray.cluster.compute import Compute
from veinray.cluster.connection import connect
from veinray.drafts import caches, spreading
from veinray.errors import ClusterError
from veinray.settings import Settings
from veinray.store.store import Store
from veinray.workers.tasks import call_each


def unseen_path(path, file):
    with (
        open(file, "rb") as opened,
        pytest.raises(ClusterError, match=r"127\.0\.0\.1, node \w+\) cannot see /proc/self"),
    ):
        os.dup2(opened.fileno(), 900)
        Gallery(path, address="auto").enroll("/proc/self/fd/900", subject="only this process can see it")


class Poison(bytes):
    def __reduce__(self):
        return os._exit, (1,)


def poisoned_batch(path):
    connect("auto")
    from veinray.cluster import actors

    actors._BATCH_TRIES, actors._ITEM_TRIES = 1, 2  # each try costs the start of an actor
    report = Gallery(path, address="auto", workers=1).enroll([*hands([30]), Capture(Poison(b"x"), "poison")])
    assert report.enrolled == 1 and [(r.subject, "killed the worker" in r.cause) for r in report.rejections] == [
        ("poison", True)
    ]


def shards_follow_changes(path):
    from veinray.cluster import shards
    from veinray.search import cascade

    lengths = cascade.Lengths(9, 4, 2)  # so that each stage drops some, as in a large gallery
    pytest.MonkeyPatch().setattr(cascade.Cascade, "lengths", lambda *_: lengths)
    probes = hands(range(20, 26), (1,)) + hands([3], (2,))
    with Gallery(path, address="auto", shards=2, workers=0) as sharded:
        for change in (
            lambda g: g.enroll(hands(range(20, 24))),
            lambda g: g.enroll(hands([24])),
            lambda g: g.erase(name(21)),
        ):
            change(Gallery(path))
            assert sharded.identify(probes) == Gallery(path).identify(probes)
        assert sharded.dedupe() == [] and sharded.verify(name(20), image(20, 1)).decision == "match"
        for subject in (3, 20, 24):
            Gallery(path).set(name(subject), site="north")
        found = sharded.identify(probes, where={"site": "north"})
        assert found == Gallery(path).identify(probes, where={"site": "north"})
        assert {record.subject for record in found} == {None, name(3), name(20), name(24)}
        for cache in os.scandir(f"{path}/cache"):
            os.unlink(cache)
        for number in (0, 1):  # as new actors would be, without the wait for them
            sharded._searcher._actors.call(
                number, lambda actor: actor.__ray_call__.remote(lambda a: a._opener.forget())
            )
        assert (found := sharded.identify(probes, exhaustive=True)) and os.listdir(f"{path}/cache")
        assert found == Gallery(path).identify(probes, exhaustive=True)
        for subject in (3, 20, 24):
            Gallery(path).set(name(subject), site="north")
        found = sharded.identify(probes, where={"site": "north"})
        assert found == Gallery(path).identify(probes, where={"site": "north"})
        assert {record.subject for record in found} == {None, name(3), name(20), name(24)}
        for cache in os.scandir(f"{path}/cache"):
            os.unlink(cache)
        sharded.close()
        caches._READER_PATIENCE = 0
        with Store(path).leases.hold("exclusive"):  # so each shard must build caches of its own
            found = sharded.identify(probes)
        assert not os.listdir(f"{path}/cache") and found == Gallery(path).identify(probes)
        with pytest.raises(ClusterError, match="part of a gallery gives no answer"):
            shards._TRIES = 1
            sharded._searcher.run(lambda view: view.cascade.shards.each(getattr, Poison()), None)


def test_a_path_that_a_node_cannot_see_fails_at_the_start(cluster, path, dataset):
    cluster.call(unseen_path, path, dataset / f"{name(14)}-2.png")


def test_an_image_that_kills_its_worker_is_isolated(cluster, path):
    output = cluster.call(poisoned_batch, path)
    said = {line for line in output.splitlines() if not line.startswith("Waiting for")}  # a busy machine adds those
    assert said == {"Replacing a worker with 1 CPU, which died or lost its node."}  # none of Ray's


def test_shards_answer_as_one_and_follow_commits_and_erasures(cluster, path):
    cluster.call(shards_follow_changes, path)


def test_the_command_gives_the_answers_of_one_process(cluster, path, dataset, tmp_path):
    probes, output = dataset / "probes.csv", tmp_path / "r.jsonl"
    status, log = cluster.run(
        *VEINRAY, "identify", path, probes, "--output", output, "--address", "auto", "--workers", 1
    )
    assert status == 0, log
    assert list(map(json.loads, output.read_text().splitlines())) == list(map(asdict, Gallery(path).identify(probes)))


def test_doctor_looks_from_each_node(cluster, path):
    status, output = cluster.run(*VEINRAY, "doctor", path, "--address", "auto")
    assert status == 0 and output.count(f"): storage: {path}") == 2, output


def enrol_and_search_with_pauses(folder):
    spreading._MIN_ROWS_TO_SEND = 0  # so the workers also sample and index the segments
    samples, probes = hands(range(12), (0, 1)), hands(range(15), (2,))
    gallery, calm = Gallery(f"{folder}/g", address="auto", shards=2), Gallery(f"{folder}/calm", workers=0)
    assert gallery.enroll(with_pause(samples, 12, f"{folder}/enrolling"), modality="dorsal").enrolled == 24
    found = gallery.identify(with_pause(probes, 9, f"{folder}/searching"))
    calm.enroll(samples, modality="dorsal")
    assert answers(found) == answers(calm.identify(probes)) and gallery.check().whole


def test_killing_a_worker_a_shard_and_a_node_changes_no_result(cluster, tmp_path):
    wait_until(lambda: not cluster.actors("ShardActor"))
    driver = cluster.start_function(enrol_and_search_with_pauses, tmp_path)
    psutil.Process(paused_worker(tmp_path / "enrolling")).kill()
    paused_worker(tmp_path / "searching")
    cluster.actors("ShardActor")[0].kill()
    cluster.tell("kill")
    resume(tmp_path / "searching")
    finish(driver)
    cluster.tell("add")


def test_the_service_searches_through_the_shards(cluster, path):
    Gallery(path).enroll(hands([20]))  # a second segment, for the second shard
    environment = cluster.environment | {"VEINRAY_TOKEN": TOKEN}
    with (
        serving(path, "--address", cluster.address, "--shards", "2", environment=environment) as service,
        service.client() as client,
    ):
        assert client.post("/v1/identify", files={"image": encoded(image(4, 2))}).json()["subject"] == name(4)
        assert len(cluster.actors("ShardActor")) == 2


def process_id(worker, batch, shared):
    time.sleep(0.05)
    return os.getpid()


def pool_that_grows(file):
    connect("auto")
    from veinray.cluster.actors import actor_pool

    seen, deadline = set(), time.monotonic() + 120
    batches = takewhile(lambda _: len(seen) < 3 and time.monotonic() < deadline, repeat([0]))
    with actor_pool(Compute(), Settings.of("dorsal"), None, []) as pool:
        assert pool.size == 2
        Path(file).touch()
        for worker in pool.map(process_id, batches, None, None):
            if not seen:  # as a commit does. The first map has queued batches, which must wait.
                assert list(pool.map(call_each, [[-1], [-2]], abs, None)) == [[1], [2]]
            seen.add(worker)
    assert len(seen) == pool.size == 3


def test_a_node_that_joins_gets_work(cluster, tmp_path):
    """It comes last, since the cluster keeps the node."""
    driver = cluster.start_function(pool_that_grows, tmp_path / "started")
    wait_until((tmp_path / "started").exists)
    cluster.tell("add")
    finish(driver)
