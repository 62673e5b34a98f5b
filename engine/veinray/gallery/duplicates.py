"""Finding one person under two IDs."""

import numpy as np

from veinray.drafts.context import Context
from veinray.drafts.self_search import SelfSearch
from veinray.gallery.searcher import OpenVersion, Searcher
from veinray.results import Duplicate


def dedupe(context: Context, searcher: Searcher, false_pairs: float) -> list[Duplicate]:
    def run(version: OpenVersion) -> list[Duplicate]:
        snapshot = version.snapshot
        labels = context.store.labels.all(snapshot.segments)
        search = SelfSearch(context.store.folder, snapshot, version.cascade.shards)
        threshold = search.gallery_threshold(min(false_pairs / len(labels), 0.5))
        best: dict[tuple[str, str], tuple[float, str, str]] = {}
        with context.runtime.progress("Comparing", len(labels)) as advance:
            for rows, probes in search.probes(np.arange(len(labels))):
                for row, others in zip(rows.tolist(), search.others(rows, probes, threshold), strict=True):
                    for other in others:
                        ours = labels["subject"][row].as_py(), labels["sample"][row].as_py().hex()
                        (a, sample_a), (b, sample_b) = sorted([ours, (other.subject, other.sample)])
                        best[a, b] = max((other.score, sample_a, sample_b), best.get((a, b), (-np.inf, "", "")))
                advance(len(rows))
        samples = {bytes.fromhex(sample) for _, *pair in best.values() for sample in pair}
        found = context.store.labels.find(snapshot.segments, sample=samples).to_pylist()
        paths = {row["sample"].hex(): row["path"] for row in found}
        pairs = [Duplicate(a, b, score, x, y, paths[x], paths[y]) for (a, b), (score, x, y) in best.items()]
        return sorted(pairs, key=lambda pair: (-pair.score, pair.subject_a, pair.subject_b))

    return searcher.run(run, lambda snapshot: [])
