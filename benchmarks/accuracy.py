"""Accuracy and thresholds on the real sets: python -m benchmarks.accuracy DATA [SECTION...]"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

from benchmarks.real import MAIN, RAW, RealSet, search
from benchmarks.report import table
from veinray.evaluation.trials import scratch_gallery
from veinray.stages.catalogue import STAGES


def protocol(data, profile="default"):
    def rows():
        for name in (*MAIN, *RAW):
            real, rates = RealSet(data, name, profile), []
            for manifest in ("enroll3", "enroll1"):
                with scratch_gallery(real.settings, real.samples(manifest)) as gallery:
                    rates.append(search(gallery, real.samples("probes")))
            yield (
                name,
                f"{rates[0].mated} + {rates[0].strangers}",
                *rates,
                *(f"{r.accepted:.1f}, {r.false}" for r in rates),
            )

    header = ["Set", "Mates + strangers", "3 enrolled", "1 enrolled", "Accepted %, false: 3", "1"]
    table(f"Rank-1 / FNIR, {profile} profile", header, rows())


def paper(data):
    protocol(data, "paper")


def _by_subject(real):
    """Each subject's first three images, and its probes."""
    first, later = defaultdict(list), defaultdict(list)
    for capture in real.captures("all"):
        first[capture.subject].append(capture)
    for sample in real.samples("probes"):
        if sample[0].path not in (capture.path for capture in first[sample[0].subject][:3]):
            later[sample[0].subject].append(sample)
    return {subject: real.extracted(captures[:3]) for subject, captures in first.items()}, later


def small(data):
    def rows():
        for name in MAIN:
            real, random, cells = RealSet(data, name), np.random.default_rng(0), []
            first, later = _by_subject(real)
            for size, galleries in ((1, 10), (5, 5), (20, 3)):
                results = []
                for _ in range(galleries):
                    chosen = random.choice(sorted(later), size, replace=False)
                    probes = [
                        sample for subject, own in later.items() for sample in (own if subject in chosen else own[:1])
                    ]
                    with scratch_gallery(
                        real.settings, [sample for subject in chosen for sample in first[subject]]
                    ) as gallery:
                        results.append(search(gallery, probes))
                accepted = np.average([r.accepted for r in results], weights=[r.mated for r in results])
                cells.append(f"{accepted:.1f}%; {sum(r.false for r in results)} of {sum(r.strangers for r in results)}")
            yield name, *cells

    table("Small galleries: mates accepted; strangers named", ["Set", "1 subject", "5", "20"], rows())


def strangers(data):
    rates, counts = (0.001, 0.01, 0.1), defaultdict(lambda: np.zeros(4, int))
    for name in MAIN:
        real = RealSet(data, name)
        first, later = _by_subject(real)
        for fold in range(5):
            absent = sorted(first)[fold::5]
            probes = [sample for subject in absent for sample in later[subject]]
            with scratch_gallery(
                real.settings, [s for subject in first if subject not in absent for s in first[subject]]
            ) as gallery:
                counts[name] += [len(probes), *(search(gallery, probes, rate).false for rate in rates)]
    counts["pooled"] = sum(counts.values())
    rows = ((name, total, *(f"{named / total:.4f}" for named in rest)) for name, (total, *rest) in counts.items())
    table("Share of strangers named", ["Set", "Searches", *(f"--fpir {rate}" for rate in rates)], rows)


def stages(data):
    """Each part alone, and all together, over all pairs, with one image enrolled."""
    cells = defaultdict(list)
    for name in MAIN:
        real = RealSet(data, name)
        with scratch_gallery(real.settings, real.samples("enroll1")) as gallery:
            probes = [sample for sample in real.samples("probes")[::3] if sample[1].views is not None]
            truths = [capture.subject for capture, _ in probes]
            compared = list(gallery.compare([probe for _, probe in probes], truths))
        mate = np.array([np.array(c.subjects) == truth for c, truth in zip(compared, truths, strict=True)])
        parts = np.array([c.parts for c in compared])
        alone = {stage.name: parts[stage.name] for stage in STAGES}
        for title, scores in (alone | {"all": np.array([c.scores for c in compared])}).items():
            wrong = np.where(mate, -np.inf, scores).max(1)
            first = scores[mate] > wrong[mate.any(1)]
            above = scores[mate] > np.sort(wrong)[-1 - len(wrong) // 100]
            cells[title].append(f"{100 * first.mean():.1f} / {100 - 100 * (first & above).mean():.1f}")
    table("The stages: rank-1 / FNIR", ["Score", *MAIN], ((title, *row) for title, row in cells.items()))


def quality(data):
    def rows():
        for name in (*MAIN, *RAW):
            scores = [probe.quality or 0 for _, probe in RealSet(data, name).samples("all")]
            yield name, len(scores), scores.count(0), f"{min(scores):.2f}"

    table("Quality", ["Set", "Images", "Rejected", "Lowest"], rows())


SECTIONS = {f.__name__: f for f in (protocol, small, strangers, stages, quality, paper)}

if __name__ == "__main__":
    for section in sys.argv[2:] or SECTIONS:
        SECTIONS[section](Path(sys.argv[1]))
