"""Searching up to a million templates, beside the first release: python -m benchmarks.scale DATA [MOST]

It needs 45 GB of disk.
"""

import sys
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path

import faiss
import numpy as np

from benchmarks.real import RealSet
from benchmarks.releases import THIS, first_release
from benchmarks.report import RATIOS, duration, ratio, side_by_side, table
from veinray import Gallery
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


@dataclass
class Figures:
    ratios: list = field(default_factory=list)
    sizes: list = field(default_factory=list)
    commands: list = field(default_factory=list)

    def print_details(self):
        header = ["Release", "Templates", "One probe", "Mates first", "Accepted", "`index --refit`"]
        table("Gallery size", header, self.sizes)
        table("Commands at the largest size", ["Command", "Time", "Memory"], self.commands)


def _grow_and_search(release, title, data, path, sizes, figures):
    """The seconds for one probe at the last size, from image to decision."""
    release.veinray("enroll", path, data / "palm/enroll3.csv", "--modality", "palm", "--cropped")
    with release.warm() as call:
        for size in sizes:
            call("grow", data, path, size)
            indexing = release.veinray("index", path, "--refit")
            one, first, accepted, mates = call("identify", data, path, 6)
            cost = f"{duration(indexing.seconds)}, {indexing.gigabytes:.1f} GB"
            figures.sizes.append((title, f"{size:,}", duration(one), f"{first} of {mates}", accepted, cost))
            print(figures.sizes[-1], file=sys.stderr, flush=True)
    return one


def _beside_flat_search(data, path):
    """Seconds from a template to a decision, and for FAISS's exact search of the same whitened vectors."""
    palms = RealSet(data, "palm")
    probes = [probe for _, probe in palms.extracted(palms.mates(20))]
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
    commands = {
        "`info`": ("info",),
        "`identify`, one image": ("identify", mate.path),
        "`identify`, 750 images": ("identify", data / "palm/probes.csv", "--output", f"{folder}/r.jsonl"),
        "`verify`": ("verify", mate.subject, mate.path),
        "`explain`": ("explain", mate.path, "--output", f"{folder}/x.png"),
        "`enroll`, one subject": ("enroll", stranger.path, "--subject", "new"),
        "`set`": ("set", "new", "site=north"),
        "`rename`": ("rename", "made up 2-8", "renamed"),
        "`erase`": ("erase", "made up 2-7", "--yes"),
        "`list`, to Parquet": ("list", "--output", f"{folder}/list.parquet"),
    }
    for title, (command, *arguments) in commands.items():
        cost = THIS.veinray(command, path, *arguments)
        yield title, duration(cost.seconds), f"{cost.gigabytes:.1f} GB"


def measure(data, most=MILLION) -> Figures:
    figures = Figures()
    with tempfile.TemporaryDirectory() as folder:
        before = _grow_and_search(first_release(), "First", data, f"{folder}/g", [most], figures)
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/g"
        now = _grow_and_search(THIS, "This", data, path, [10_000, most], figures)
        ours, flat = _beside_flat_search(data, path)
        figures.ratios = [
            ratio(f"One probe at {most:,} templates, image to decision", now, "the first release", before, 2),
            ratio("The same, template to decision", ours, "FAISS's flat search, with no rerank", flat, 10),
        ]
        print(figures.ratios, file=sys.stderr, flush=True)
        figures.commands = list(_commands(data, path, folder))
    return figures


if __name__ == "__main__":
    measured = measure(Path(sys.argv[1]).resolve(), *map(int, sys.argv[2:]))
    table("Search", RATIOS, measured.ratios)
    measured.print_details()
