"""Searching a million templates, beside the first release: python -m benchmarks.scale DATA [FOLDER]

It needs 60 GB of disk. The two galleries are kept in FOLDER, if one is given, and used again.
"""

import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import faiss
import numpy as np

from benchmarks import distractors
from benchmarks.real import RealSet
from benchmarks.releases import THIS, first_release
from benchmarks.report import RATIOS, duration, ratio, side_by_side, table
from veinray import Capture, Gallery
from veinray.gallery.answers import Search
from veinray.gallery.identification import answer
from veinray.kernels.threads import cores, ordered_map
from veinray.search.opening import open_shard, read_encoder
from veinray.stages.descriptor import Descriptor
from veinray.store.segments import write_segment

MILLION = 1_000_000


def grow(gallery, _, tables):
    """Commit rows as they are, and leave the fitting and indexing to `veinray index`."""
    store = gallery._store
    base = store.snapshot()
    written = ordered_map(lambda rows: write_segment(store.folder, rows), tables, cores())
    draft = replace(base, segments=(*base.segments, *written))
    store.commit(base, draft.with_state(templates=draft.rows), "enroll")


def build(release, data, path):
    if not Path(f"{path}.built").exists():
        release.veinray("enroll", path, data / "palm/enroll3.csv", "--modality", "palm", "--cropped")
        with release.warm() as call:
            call("grow", data, path, MILLION)
        release.veinray("index", path, "--refit")
        Path(f"{path}.built").touch()


def _search(release, data, path):
    """The seconds for one probe, from image to decision, and how many mates come first."""
    with release.warm() as call:
        one, first, mates = call("identify", data, path, 6)
    return one, f"{first} of {mates} mates first"


def _beside_flat_search(palms, captures, path):
    """Seconds from a template to a decision, and for FAISS's exact search of the same whitened vectors."""
    probes = [probe for _, probe in palms.extracted(captures)]
    with Gallery(path) as gallery:
        folder, snapshot = gallery._store.folder, gallery._store.snapshot()
        entries = open_shard(folder, snapshot, snapshot.segments).entries
        vectors = read_encoder(folder, snapshot).probes(np.array([probe.views for probe in probes]))[Descriptor.name]
        index = faiss.IndexFlatIP(vectors.shape[-1])
        for rows in np.array_split(np.arange(len(entries)), 100):
            index.add(entries.fetch(Descriptor.name, rows).astype(np.float32))
        both = side_by_side(
            lambda: [answer(gallery._searcher, snapshot.state, [Search([probe])], 10, 0.001) for probe in probes],
            lambda: [index.search(vector.astype(np.float32), 10) for vector in vectors],
            rounds=3,
        )
    return [total / len(probes) for total in both]


def _commands(data, path, folder):
    palms = RealSet(data, "palm")
    (mate,), stranger = palms.mates(1), palms.by_subject()["0005"][0]
    small, seed = Path(folder, "small"), time.time_ns()  # other images each time, since erased ones are not merged
    drawn = [Capture(region, f"guest {n}") for n, region in distractors.synthetic_regions(50, 2, seed)]
    Gallery(small).enroll(drawn, modality="palm", cropped=True)
    guests = {capture.subject for capture in drawn}
    commands = {
        "`info`": ("info",),
        "`identify`, one image": ("identify", mate.path),
        "`identify`, 750 images": ("identify", data / "palm/probes.csv", "--output", f"{folder}/r.jsonl"),
        "`verify`": ("verify", mate.subject, mate.path),
        "`explain`": ("explain", mate.path, "--output", f"{folder}/x.png"),
        "`enroll`, one subject": ("enroll", stranger.path, "--subject", "new", "--restore-erased"),
        "`set`": ("set", "new", "site=north"),
        "`identify --where`, one image among one subject": ("identify", mate.path, "--where", "site=north"),
        "`subjects`, to Parquet": ("subjects", "--output", f"{folder}/subjects.parquet"),
        "`audit`": ("audit",),
        "`history`": ("history",),
        "`rename`": ("rename", "new", "renamed"),
        "`erase`": ("erase", "renamed", "--yes"),
        "`list`, to Parquet": ("list", "--output", f"{folder}/list.parquet"),
        "`merge`, of 100 templates": ("merge", small),
        "`erase`, their 50 subjects": ("erase", *guests, "--yes"),
    }
    for title, (command, *arguments) in commands.items():
        cost = THIS.veinray(command, path, *arguments)
        yield title, duration(cost.seconds), f"{cost.gigabytes:.1f} GB"


def measure(data, folder):
    """The rows for the table of targets."""
    releases = {folder / "this": THIS, folder / "first": first_release()}
    for path, release in releases.items():
        build(release, data, path)
    (now, ours), (before, theirs) = (_search(release, data, path) for path, release in releases.items())
    what = f"One probe at {MILLION:,} templates, image to decision ({ours})"
    yield ratio(what, now, f"the first release ({theirs})", before, 2)
    palms, flat_search = RealSet(data, "palm"), "FAISS's flat search of those vectors, with no rerank"
    enrolled = {capture.subject for capture in palms.captures("enroll3")}
    strangers = [capture for capture in palms.captures("probes") if capture.subject not in enrolled][::8]
    for who, captures in (("a mate", palms.mates(20)), ("a stranger", strangers)):
        now, flat = _beside_flat_search(palms, captures, folder / "this")
        yield ratio(f"The same, template to decision, for {who}", now, flat_search, flat, 10)


def print_commands(data, folder):
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        table("Commands at a million", ["Command", "Time", "Memory"], _commands(data, folder / "this", scratch))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        arguments = Path(sys.argv[1]).resolve(), Path(sys.argv[2] if sys.argv[2:] else temporary).resolve()
        table("Search", RATIOS, measure(*arguments))
        print_commands(*arguments)
