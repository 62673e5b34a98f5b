import json
import os
import re
import sys
from dataclasses import asdict

import pytest

from benchmarks.serving import TOKEN, serving
from tests.support import ROOT, VEINRAY, encoded, hands, image, name, wait_until, write_set
from veinray import Capture, Gallery
from veinray.errors import ClusterError
from veinray.search.shard import Shard
from veinray.templates.weights import locate_weights


def records(file):
    return [json.loads(line) | {"gallery_version": 0} for line in file.read_text().splitlines()]


def local(path, probes):
    return [asdict(record) | {"gallery_version": 0} for record in Gallery(path, workers=0).identify(probes)]


def in_driver(cluster, function, *arguments):
    """Run one of this file's functions in a process that may join the cluster."""
    status, output = cluster.run(
        sys.executable,
        "-c",
        f"from tests.cluster.test_cluster import *; {function.__name__}(*{list(map(str, arguments))})",
    )
    assert status == 0, output


def test_jobs_give_the_answers_of_one_process(cluster, original, dataset, tmp_path):
    def submit(*entrypoint):
        options = [
            "--address",
            cluster.dashboard,
            "--working-dir",
            ROOT / "jobs",
            "--runtime-env",
            ROOT / "jobs/runtime-env.yaml",
        ]
        return cluster.run("ray", "job", "submit", *options, "--", *entrypoint, "--weights", locate_weights())

    gallery, results = tmp_path / "g", tmp_path / "r.jsonl"
    status, log = submit("python", "enroll.py", gallery, dataset / "enroll.csv", "--modality", "dorsal")
    assert status == 0 and re.search(r"^Enrolling: 24/24, [\d.]+ a second", log, re.MULTILINE), log
    status, log = submit(
        "veinray", "identify", gallery, dataset / "probes.csv", "--output", results, "--shards", 2, "--address", "auto"
    )
    assert status == 0, log
    assert records(results) == local(original, dataset / "probes.csv")
    status, log = submit("python", "identify.py", tmp_path / "none", dataset / "probes.csv")
    assert status != 0 and "no gallery is here" in log and "failed" in log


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
    report = Gallery(path, address="auto", workers=1).enroll([*hands([30]), Capture(Poison(b"x"), "poison")])
    assert report.enrolled == 1 and [(r.subject, "killed the worker" in r.cause) for r in report.rejections] == [
        ("poison", True)
    ]


def shards_follow_changes(path):
    from veinray.cluster import shards
    from veinray.search import cascade

    cascade.Cascade.lengths = lambda *_: (9, 4)  # so that each stage drops some, as in a large gallery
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
        for cache in os.scandir(f"{path}/cache"):
            os.unlink(cache)
        sharded.close()
        assert sharded.identify(probes, exhaustive=True) == Gallery(path).identify(probes, exhaustive=True)
        with pytest.raises(ClusterError, match="part of a gallery gives no answer"):
            shards._TRIES = 2
            sharded._searcher.run(lambda view: view.cascade.shards.each(Shard.ridges, Poison()), None)


def test_a_path_that_a_node_cannot_see_fails_at_the_start(cluster, path, dataset):
    in_driver(cluster, unseen_path, path, dataset / f"{name(14)}-2.png")


def test_an_image_that_kills_its_worker_is_isolated(cluster, path):
    in_driver(cluster, poisoned_batch, path)


def test_shards_answer_as_one_and_follow_commits_and_erasures(cluster, path):
    in_driver(cluster, shards_follow_changes, path)


def test_doctor_looks_from_each_node(cluster, path):
    status, output = cluster.run(*VEINRAY, "doctor", path, "--address", "auto")
    assert status == 0 and output.count(f"): storage: {path}") == 2, output


def test_killing_an_actor_and_then_a_node_changes_no_result(cluster, tmp_path):
    enroll, probes = (
        write_set(tmp_path / "e.csv", hands(range(40), (0, 1))),
        write_set(tmp_path / "p.csv", hands(range(45), (2,)) * 3),
    )
    gallery, results = tmp_path / "g", tmp_path / "r.jsonl"
    for command, victims in (
        (["enroll", gallery, enroll, "--modality", "dorsal"], ["WorkerActor.run"]),
        (["identify", gallery, probes, "--output", results, "--shards", 2], ["WorkerActor.run", "ShardActor"]),
    ):
        wait_until(lambda: not cluster.actors("WorkerActor"))
        with cluster.start(*VEINRAY, *command, "--address", "auto") as driver:
            for title in victims:
                wait_until(lambda title=title: cluster.actors(title))[0].kill()
            assert driver.poll() is None
            cluster.tell("kill")
            output = driver.communicate(timeout=300)[0]
        assert driver.returncode == 0, output
        cluster.tell("add")
    Gallery(tmp_path / "calm").enroll(enroll, modality="dorsal")
    assert records(results) == local(tmp_path / "calm", probes) and Gallery(gallery).check().whole


def test_the_service_searches_through_the_shards(cluster, path):
    environment = cluster.environment | {"VEINRAY_WEIGHTS": locate_weights(), "VEINRAY_TOKEN": TOKEN}
    with (
        serving(path, "--address", cluster.address, "--shards", "2", environment=environment) as service,
        service.client() as client,
    ):
        assert client.post("/v1/identify", files={"image": encoded(image(4, 2))}).json()["subject"] == name(4)
        assert len(cluster.actors("ShardActor")) == 2
