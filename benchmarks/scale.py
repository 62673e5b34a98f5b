"""Searching up to a million templates: python -m benchmarks.scale DATA [PLOT.svg]. It needs 25 GB of disk."""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import faiss
import numpy as np
import torch
from matplotlib.figure import Figure

from benchmarks.distractors import MadeUp, mirrored, synthetic
from benchmarks.processes import python, veinray
from benchmarks.real import RUNTIME, RealSet
from benchmarks.report import RATIOS, at_most, duration, ratio, seconds, side_by_side, table
from veinray import Gallery
from veinray.evaluation.trials import sample_table
from veinray.gallery.identification import answer
from veinray.kernels.threads import chunks, cores, ordered_map
from veinray.store.segments import MAX_ROWS, write_segment
from veinray.store.snapshot import Snapshot, State

SIZES = (10_000, 30_000, 100_000, 1_000_000)


def flat_search(size):
    """Seconds for one probe in FAISS, and for each of a batch by the faster of NumPy's and torch's BLAS."""
    random, index = np.random.default_rng(0), faiss.IndexFlatIP(7168)
    vectors, probes = random.random((size, 7168), np.float32), random.random((250, 7168), np.float32)
    index.add(vectors)
    (one,) = side_by_side(lambda: index.search(probes[:1], 10), rounds=9)
    batch = side_by_side(
        lambda: probes @ vectors.T, lambda: torch.from_numpy(probes) @ torch.from_numpy(vectors).T, rounds=1
    )
    return one, min(batch) / len(probes)


def grow(gallery, state, tables):
    """Commit rows as they are, and leave the fitting and indexing to `veinray index`."""
    store = gallery._store
    base = store.log.latest() or Snapshot(-1, (), state)
    draft = replace(
        base, segments=(*base.segments, *ordered_map(lambda rows: write_segment(store.folder, rows), tables, cores()))
    )
    store.commit(base, draft.with_state(templates=draft.rows), "enroll")


class Measured:
    """One size of gallery."""

    def __init__(self, gallery, mated):
        state = gallery._store.snapshot().state

        def search(probes, exhaustive=False):
            return [
                r
                for batch in chunks(probes, 64)
                for r in answer(gallery._searcher, state, [[p] for p in batch], 10, 0.001, exhaustive)
            ]

        probes = [probe for _, probe in mated]
        found = search(probes)
        self.one = float(np.median([seconds(lambda probe=probe: search([probe])) for probe in probes[::3]]))
        self.batch = seconds(lambda: search((probes * 2)[:1000])) / 1000
        # Exhaustive search can only gain where the cascade was wrong, so only those are searched again.
        missed = [
            sample
            for record, sample in zip(found, mated, strict=True)
            if record.candidates[0].subject != sample[0].subject
        ]
        again = search([probe for _, probe in missed], exhaustive=True)
        self.rank1 = 100 - 100 * len(missed) / len(mated)
        self.lost = (
            100
            * sum(r.candidates[0].subject == c.subject for r, (c, _) in zip(again, missed, strict=True))
            / len(mated)
        )


def plot(file, measured, flat):
    figure = Figure(figsize=(6.5, 3.8), layout="constrained")
    axes = figure.subplots()
    axes.loglog(
        SIZES, [1e3 * flat * size / 100_000 for size in SIZES], "k--", label="FAISS flat, 7168-d (scaled from 100,000)"
    )
    axes.loglog(SIZES, [1e3 * measured[size].one for size in SIZES], "o-", label="veinray, one probe")
    axes.loglog(SIZES, [1e3 * measured[size].batch for size in SIZES], "s-", label="veinray, each of a batch")
    axes.set(xlabel="templates", ylabel="template to decision, ms")
    axes.grid(alpha=0.25)
    axes.legend()
    figure.savefig(file, metadata={"Date": None})


def run(data, plot_file=None):
    """The rows of the table of ratios, and a function that prints the other tables."""
    real = RealSet(data, "palm")
    mates, probes, donors = real.samples("enroll3"), real.samples("probes"), mirrored(real)
    drawn, made_up, subjects = synthetic(real, 400), MadeUp(donors), {capture.subject for capture, _ in mates}
    mated, state = (
        [s for s in probes if s[0].subject in subjects],
        State(real.settings, RUNTIME.weights(real.settings).digest),
    )
    measured, indexing = {}, {}
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/g"
        gallery, rows = Gallery(path), len(mates) + len(donors) + len(drawn)
        gallery._store.folder.create()
        grow(gallery, state, [sample_table(part) for part in (mates, donors, drawn)])
        for size in SIZES:
            grow(gallery, state, (made_up.table(min(MAX_ROWS, size - start)) for start in range(rows, size, MAX_ROWS)))
            rows, indexing[size] = size, veinray("index", path, "--refit")
            measured[size] = Measured(gallery, mated)
            print(size, vars(measured[size]), file=sys.stderr)
        gallery.close()

        one = mated[0][0].path
        command, torch_import = side_by_side(
            lambda: veinray("identify", path, one), lambda: python("-c", "import torch")
        )
        searching, info = (
            veinray("identify", path, data / "palm/probes.csv", "--output", f"{folder}/r.jsonl"),
            gallery.info(),
        )
        newcomer = next(capture.path for capture, _ in probes if capture.subject not in subjects)
        enrolling, erasing = (
            veinray("enroll", path, newcomer, "--subject", "new"),
            veinray("erase", path, "made up 100-7", "--yes"),
        )
        others = {
            "`info`": veinray("info", path),
            "`verify`": veinray("verify", path, mated[0][0].subject, one),
            "`explain`": veinray("explain", path, one, "--output", f"{folder}/x.png"),
            "`rename`": veinray("rename", path, "made up 100-8", "renamed"),
            "`list`, to Parquet": veinray("list", path, "--output", f"{folder}/list.parquet"),
            "`check`": veinray("check", path),
        }
    (small, _), (flat, flat_batch) = flat_search(10_000), flat_search(100_000)
    if plot_file:
        plot(plot_file, measured, flat)
    most, scaled = measured[SIZES[-1]], SIZES[-1] / 100_000
    ratios = [
        ratio(
            "One probe at 1,000,000, template to decision",
            most.one,
            "FAISS flat, scaled from 100,000",
            flat * scaled,
            50,
        ),
        ratio("Each of 1,000 probes there", most.batch, "the faster BLAS, scaled likewise", flat_batch * scaled, 10),
        ratio("One probe at 10,000", measured[10_000].one, "FAISS flat", small, 2),
        at_most(
            "`identify` of one image at 1,000,000, whole process",
            command,
            '`python -c "import torch"`',
            torch_import,
            2,
        ),
        at_most("`enroll` of one subject there", enrolling.seconds, "that `identify`", command, 3),
        at_most("`erase` of one subject there", erasing.seconds, "that `identify`", command, 3),
    ]

    def details():
        header = [
            "Templates",
            "One probe",
            "Each of a batch",
            "Rank-1",
            "Lost to the shortlist",
            "`index --refit`",
        ]
        cells = (
            (
                f"{size:,}",
                duration(m.one),
                duration(m.batch),
                f"{m.rank1:.2f}",
                f"{m.lost:.2f}",
                f"{duration(i.seconds)}, {i.gigabytes:.1f} GB",
            )
            for size, m, i in zip(SIZES, measured.values(), indexing.values(), strict=True)
        )
        table("Scale", header, cells)
        costs = ((what, duration(cost.seconds), f"{cost.gigabytes:.1f} GB") for what, cost in others.items())
        table("Other commands at the largest size", ["Command", "Time", "Memory"], costs)
        print(
            f"\n{len(mated)} real probes; {len(mates)} real, {len(donors)} mirrored and {len(drawn)} synthetic "
            "templates, the rest made up."
        )
        print(
            f"At the largest size: {searching.gigabytes:.2f} GB private to search; "
            f"{info.parquet_bytes / info.templates / 1e3:.1f} KB a template."
        )

    return ratios, details


if __name__ == "__main__":
    ratios, details = run(Path(sys.argv[1]), *sys.argv[2:])
    table("Search", RATIOS, ratios)
    details()
