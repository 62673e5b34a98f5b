"""Accuracy, thresholds and robustness on the real sets: python -m benchmarks.accuracy DATA [SECTION...]"""

import sys
import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import changes
from benchmarks.real import MAIN, RAW, RealSet, search
from benchmarks.report import table
from veinray import Gallery
from veinray.errors import ImageError
from veinray.evaluation.trials import scratch_gallery
from veinray.extractor1.acquire import acquire
from veinray.inputs.images import read_image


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
            for size, galleries in ((1, 40), (5, 16), (20, 8)):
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


def robustness(data):
    raw = ("dorsal", *RAW)
    trials = {
        "Up to 10 degrees, 5% shift, 10% scale": (changes.moved, (*MAIN, *RAW)),
        "All three at their limits": (changes.moved_fully, (*MAIN, *RAW)),
        "Half or three times the resolution": (changes.resized, (*MAIN, *RAW)),
        "Overexposed": (changes.overexposed, (*MAIN, *RAW)),
        "Dim and noisy": (changes.dim_and_noisy, (*MAIN, *RAW)),
        "Entering from another side": (changes.any_side, raw),
        "Tilted up to 18 degrees": (changes.tilted, raw),
        "Bright sensor walls": (changes.bright_walls, raw),
        "Dark sleeve": (changes.dark_sleeve, ("dorsal",)),
        "Bright sleeve": (changes.bright_sleeve, ("dorsal",)),
    }
    cells = defaultdict(str)
    for name in (*MAIN, *RAW):
        real = RealSet(data, name)
        with scratch_gallery(real.settings, real.samples("enroll3")) as gallery:
            probes = [capture for capture in real.captures("probes") if capture.subject in gallery.subjects.values()]
            for title, (change, sets) in trials.items():
                if name in sets:
                    rates = search(gallery, real.changed(probes[:: 1 + len(probes) // 300], change))
                    cells[title, name] = f"{rates.rank1:.1f} / {rates.accepted:.0f}"
    rows = ((title, *(cells[title, name] for name in (*MAIN, *RAW))) for title in trials)
    table("Changed probes: rank-1 / accepted", ["Change", *MAIN, *RAW], rows)


def stages(data):
    """Each part alone and together, over all pairs, with one image enrolled."""
    mixes = {
        "Descriptor": (1, 0, 0),
        "WSPM": (0, 1, 0),
        "Descriptor and WSPM, as they prune": None,
        "Ridges": (0, 0, 1),
        "Descriptor and ridges": (1, 0, 1),
        "All three": (1, 1, 1),
    }
    cells = {}
    for name in MAIN:
        real = RealSet(data, name)
        with scratch_gallery(real.settings, real.samples("enroll1")) as gallery:
            probes, calibration = real.samples("probes"), gallery.snapshot.model.calibration
            truths = [capture.subject for capture, _ in probes]
            compared = list(gallery.compare([probe for _, probe in probes], truths))
        parts = np.array([c.parts for c in compared])
        mate = np.array([np.array(c.subjects) == truth for c, truth in zip(compared, truths, strict=True)])
        for title, mix in mixes.items():
            scores = parts @ (np.multiply(mix, calibration.gains) if mix else [*calibration.pruning, 0])
            wrong = np.where(mate, -np.inf, scores).max(1)
            first = scores[mate] > wrong[mate.any(1)]
            above = scores[mate] > np.sort(wrong)[-1 - len(wrong) // 100]
            cells[title, name] = f"{100 * first.mean():.1f} / {100 - 100 * (first & above).mean():.1f}"
    table(
        "The stages: rank-1 / FNIR",
        ["Score", *MAIN],
        ((title, *(cells[title, name] for name in MAIN)) for title in mixes),
    )


def quality(data):
    def rows():
        for name in (*MAIN, *RAW):
            real, scores = RealSet(data, name), []
            for capture in real.captures("all"):
                try:
                    scores.append(acquire(read_image(capture.image), real.settings)[1])
                except ImageError:
                    scores.append(0)
            yield name, len(scores), scores.count(0), f"{min(scores):.2f}"

    table("Quality", ["Set", "Images", "Rejected", "Lowest"], rows())


def duplicates(data):
    real = RealSet(data, "dorsal")
    captures = real.captures("all")
    twice = sorted({capture.subject for capture in captures if capture.session == "2"})[::11][:10]
    once = [capture for capture in captures if capture.session == "1"]
    again = [replace(c, subject=f"{c.subject} again") for c in captures if c.session == "2" and c.subject in twice]
    a, b = once[30], once[300]
    swapped = [replace(c, subject={a: b, b: a}.get(c, c).subject) for c in once]
    cases = {
        "Nothing": (once, set()),
        "10 hands also under second IDs": (once + again, {(subject, f"{subject} again") for subject in twice}),
        "One sample swapped": (swapped, {(a.subject, b.subject)}),
    }

    def rows():
        for title, (enrolled, planted) in cases.items():
            with tempfile.TemporaryDirectory() as folder, Gallery(folder) as gallery:
                gallery.enroll(enrolled, modality="dorsal")
                pairs = [(pair.subject_a, pair.subject_b) for pair in gallery.dedupe()]
                threshold = gallery.info().threshold
            yield (
                title,
                f"{len(planted & set(pairs[: len(planted)]))} of {len(planted)}",
                len(set(pairs) - planted),
                f"{threshold:.1f}",
            )

    table("dedupe on the dorsal set", ["Planted", "Listed first", "Other pairs", "Threshold for `identify`"], rows())


SECTIONS = {f.__name__: f for f in (protocol, small, strangers, stages, robustness, quality, duplicates, paper)}

if __name__ == "__main__":
    for section in sys.argv[2:] or SECTIONS:
        SECTIONS[section](Path(sys.argv[1]))
