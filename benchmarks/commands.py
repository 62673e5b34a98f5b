"""Extraction, whole commands and the service, beside the first release: python -m benchmarks.commands DATA"""

import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from benchmarks.releases import THIS, first_release
from benchmarks.report import RATIOS, ratio, side_by_side, table
from benchmarks.serving import TOKEN, serving
from veinray import synth

FIRST = "the first release"


def _extraction(releases, data):
    with releases[0].warm() as ours, releases[1].warm() as theirs:
        for title, name, target in (("ready regions", "palm", 3), ("raw captures", "dorsal", 2)):
            times = [[call("extract", data, name, 64) for call in (ours, theirs)] for _ in range(6)]
            now, before = np.median(times[1:], 0)
            yield ratio(f"Extraction of {title}, file to templates, CPU time", now, FIRST, before, target)


def _bulk(releases, data, folder):
    fingers, probes = synth(folder / "images", modality="finger", subjects=750, samples=2, seed=31)
    fingers.write_text("".join(fingers.read_text().splitlines(keepends=True)[:1401]))
    cases = (
        ("3,000 ready regions", 2.5, data / "palm/all.csv", ("palm", "--cropped"), "palms", data / "palm/probes.csv"),
        ("1,400 raw fingers", 2, fingers, ("finger",), "raw fingers", probes),
    )
    for title, target, manifest, options, kind, searched in cases:
        paths = [folder / f"{options[0]}-{number}" for number in range(2)]
        now, before = (
            [
                release.veinray("enroll", path, manifest, "--modality", *options).seconds,
                release.veinray("identify", path, searched, "--output", folder / "results.jsonl").seconds,
            ]
            for release, path in zip(releases, paths, strict=True)
        )
        yield ratio(f"`enroll` of {title}, whole process", now[0], FIRST, before[0], target)
        yield ratio(f"`identify` of 750 {kind} there, whole process", now[1], FIRST, before[1], 1.5)


def _single(releases, folder):
    """It also has each release compile its kernels."""
    manifest, _ = synth(folder / "hands", modality="dorsal", subjects=160, samples=2, seed=32)
    few, _ = synth(folder / "few", modality="finger", subjects=4, samples=2, seed=33)
    images, paths = sorted(folder.glob("hands/images/*-2.png"))[:20], [folder / "ours", folder / "theirs"]
    for release, path in zip(releases, paths, strict=True):
        release.veinray("enroll", f"{path}-few", few, "--modality", "finger")
        release.veinray("enroll", path, manifest, "--modality", "dorsal")
    pairs = list(zip(releases, paths, strict=True))
    now, before = side_by_side(*(lambda r=r, path=path: r.veinray("identify", path, images[0]) for r, path in pairs))
    yield ratio("`identify` of one image, whole process", now, FIRST, before, 1.5)

    def search(client):
        for image in images:
            client.post("/v1/identify", files={"image": image.read_bytes()}).raise_for_status()

    with ExitStack() as stack:
        services = [
            stack.enter_context(serving(path, environment=release.environment | {"VEINRAY_TOKEN": TOKEN}))
            for release, path in pairs
        ]
        clients = [stack.enter_context(service.client()) for service in services]
        now, before = side_by_side(*(lambda client=client: search(client) for client in clients))
    yield ratio("One warm search over HTTP, 320 templates", now / len(images), FIRST, before / len(images), 2)


def rows(data):
    releases = THIS, first_release()
    with tempfile.TemporaryDirectory() as folder:
        yield from _single(releases, Path(folder))
        yield from _extraction(releases, data)
        yield from _bulk(releases, data, Path(folder))


if __name__ == "__main__":
    table("Beside the first release", RATIOS, rows(Path(sys.argv[1]).resolve()))
