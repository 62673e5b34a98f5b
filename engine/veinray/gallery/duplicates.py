"""Searching a gallery with its own samples, for one person under two IDs."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from veinray.decision.calibration import Calibration
from veinray.decision.impostors import KEPT, SEARCHES, with_tail
from veinray.drafts.context import Context
from veinray.gallery.searcher import OpenVersion, Searcher
from veinray.kernels.arrays import Array
from veinray.results import Candidate, Duplicate
from veinray.search.opening import open_shard
from veinray.search.shard import Shard
from veinray.store.snapshot import Snapshot

_ON_ENTRY_FPIR = 0.0001  # the share of honest enrolments that the check on the way in may refuse
_TOP = 5  # other subjects that one sample may match
_CHUNK = 256


def dedupe(context: Context, searcher: Searcher, false_pairs: float) -> list[Duplicate]:
    def run(view: OpenVersion) -> list[Duplicate]:
        snapshot = view.snapshot
        labels = context.store.labels.all(snapshot.segments)
        own = open_shard(context.store.folder, snapshot, snapshot.segments)
        threshold = _own_tail(view, own).threshold(min(false_pairs / len(labels), 0.5), len(labels))
        best: dict[tuple[str, ...], tuple[float, str, str]] = {}
        with context.runtime.progress("Comparing", len(labels)) as advance:
            for start in range(0, len(labels), _CHUNK):
                rows = np.arange(start, min(start + _CHUNK, len(labels)))
                for row, other in _matches(view, own, rows, threshold):
                    ours = labels["subject"][row].as_py(), labels["sample"][row].as_py().hex()
                    (a, sample_a), (b, sample_b) = sorted([ours, (other.subject, other.sample)])
                    best[a, b] = max((other.score, sample_a, sample_b), best.get((a, b), (-np.inf, "", "")))
                advance(len(rows))
        samples = pa.array([bytes.fromhex(sample) for _, *pair in best.values() for sample in pair], pa.binary())
        paths = {
            row["sample"].hex(): row["path"] for row in labels.filter(pc.is_in(labels["sample"], samples)).to_pylist()
        }
        pairs = [Duplicate(a, b, score, x, y, paths[x], paths[y]) for (a, b), (score, x, y) in best.items()]
        return sorted(pairs, key=lambda pair: (-pair.score, pair.subject_a, pair.subject_b))

    return searcher.run(run, lambda snapshot: [])


def enrolled_twice(context: Context, draft: Snapshot, samples: list[bytes]) -> dict[bytes, str]:
    """Those of a draft's new samples that match another subject's earlier one, each with the cause."""
    view, shard = OpenVersion.local(context.store.folder, draft)
    found = context.store.labels.find(draft.segments, sample=samples)
    hashes = dict(zip(found["row"].to_pylist(), found["sample"].to_pylist(), strict=True))
    turn = {sample: place for place, sample in enumerate(samples)}
    rows = np.array(sorted(hashes, key=lambda row: turn[hashes[row]]))
    refused: dict[bytes, str] = {}
    in_the_fit = draft.model.fitted_on == draft.rows  # else they are strangers to it, as probes are
    calibration = _own_tail(view, shard) if in_the_fit else draft.model.calibration
    for row, other in _matches(view, shard, rows, calibration.threshold(_ON_ENTRY_FPIR, draft.rows)):
        ours, theirs = hashes[row], bytes.fromhex(other.sample)
        if turn.get(theirs, -1) < turn[ours] and theirs not in refused:
            refused.setdefault(ours, f"it matches subject '{other.subject}', with score {other.score:.1f}")
    return refused


def _own_tail(view: OpenVersion, own: Shard) -> Calibration:
    """Samples that the model was fitted on score lower against each other than probes do, alike or not."""
    cascade = view.cascade
    rows = np.argsort(own.owners, kind="stable")[:: -(-cascade.templates // SEARCHES)]
    found = cascade.search(own.entries.whole(rows), KEPT, left_out=own.owners[rows])
    return with_tail(cascade.calibration, found, cascade.templates, cascade.subjects)


def _matches(view: OpenVersion, own: Shard, rows: Array, threshold: float) -> Iterator[tuple[int, Candidate]]:
    """In the order of `rows`, the other subjects that each matches at this threshold."""
    cascade = view.cascade
    lists = cascade.search(own.entries.whole(rows), _TOP, left_out=own.owners[rows])
    strong = [found[cascade.calibration.fuse(found["parts"]) >= threshold] for found in lists]
    for row, candidates in zip(rows.tolist(), cascade.candidates(strong), strict=True):
        yield from ((row, candidate) for candidate in candidates)
