"""Fail unless veinray reaches its targets on the real sets: python .ci/accuracy.py SHARED

The protocols run through the commands, and an independent scorer counts them. The rest are subsets of `benchmarks/`.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from benchmarks import changes, decisions, robustness
from benchmarks.faults import FAULTS
from benchmarks.real import RealSet, search
from veinray.cli.main import run
from veinray.evaluation.trials import scratch_gallery

SHARED = Path(sys.argv[1])
DATA = SHARED / "data"

# Set, manifest: the least rank-1, the most FNIR, the least share accepted and the most missed at a million, in percent.
TARGETS = {
    ("dorsal", "enroll1"): (100, 0.0, 99.5, 5),
    ("palm", "enroll1"): (100, 0.0, 99.5, 0.2),
    ("finger", "enroll1"): (100, 0.0, 99.5, 0.5),
    ("finger-homemade", "enroll1"): (100, 1.0, 99, None),
    ("palm-poses", "enroll1"): (100, 0.0, 100, None),
    ("finger-lab", "enroll1"): (100, 0.0, 100, None),
    ("finger-raw", "enroll3"): (100, 0.0, 100, None),
    ("palm-raw", "enroll3"): (100, 0.0, 100, None),
}
MOST_FALSE = 2  # over all of those
# Twice the grey levels clips most of these sets' skin, and they miss the target. docs/accuracy.md has their figures.
TOO_HARD = {(name, changes.twice_exposed) for name in ("dorsal", "finger-raw", "finger-homemade")}

missed = []


def require(what, figures, holds):
    print("ok    " if holds else "MISSED", what, figures, flush=True)
    if not holds:
        missed.append(what)


def score(name, manifest):
    enroll, probes = (DATA / name / f"{part}.csv" for part in (manifest, "probes"))
    options = ["--modality", name.partition("-")[0], *(["--cropped"] if name in ("palm", "finger") else [])]
    with tempfile.TemporaryDirectory() as folder:
        gallery, results = f"{folder}/gallery", f"{folder}/results.jsonl"
        for command in (["enroll", gallery, enroll, *options], ["identify", gallery, probes, "--output", results]):
            try:
                run(list(map(str, command)))
            except SystemExit as ended:
                if ended.code:
                    raise
        return json.loads(subprocess.check_output([sys.executable, SHARED / "score.py", enroll, probes, results]))


def protocols():
    false = 0
    for (name, manifest), (rank1, fnir, accepted, million) in TARGETS.items():
        got = score(name, manifest)
        false += got["false"]
        holds = got["rank1"] >= rank1 and got["fnir"] <= fnir and got["accepted"] >= accepted
        require(f"{name} {manifest}", got, holds and (million is None or got["million"] <= million))
    require("false matches", false, false <= MOST_FALSE)


def other_galleries():
    """With three samples each, and from the first release's extractor, which accepted 94.2% of these mates."""
    for name, manifest, extractor, least in (
        ("dorsal", "enroll3", 2, 100),
        ("palm", "enroll3", 2, 100),
        ("finger", "enroll3", 2, 100),
        ("dorsal", "enroll1", 1, 93.2),
    ):
        real = RealSet(DATA, name, extractor=extractor)
        with scratch_gallery(real.settings, real.samples(manifest)) as gallery:
            rates = search(gallery, real.extracted(real.mates(300 if extractor == 1 else 70)))
        require(f"{name} {manifest}, extractor {extractor}", rates.accepted, rates.accepted >= least - 1e-9)


def changed_captures():
    for title, frame in robustness.FRAMES.items():
        accepted = robustness.on_frame(DATA, frame, most=52)
        require(f"fingers on a frame: {title}", accepted, accepted >= 99)
    for name, roll in robustness.ROLLS.items():
        accepted = robustness.changed(DATA, name, {"Rolled": roll}, most=52)["Rolled"]
        require(f"{name}, rolled", accepted, accepted >= 98)
    for name in robustness.RAW_SETS:
        trials = {title: change for title, change in robustness.ORDINARY.items() if (name, change) not in TOO_HARD}
        accepted = robustness.changed(DATA, name, trials, most=7)
        lost = sum(100 - share for share in accepted.values()) / 100 * len(RealSet(DATA, name).mates(7))
        require(f"{name}, changed", accepted, round(lost) <= 1)  # of about forty searches


def awkward_galleries():
    palms = RealSet(DATA, "palm")
    for real, faults in ((palms, FAULTS), (RealSet(DATA, "palm", extractor=1), FAULTS[:1])):
        for number, fault in enumerate(faults):
            named, _ = decisions.poor_alike(real, fault, counts=(1, 6) if number == 0 else (3,))
            require(f"strangers named with {fault.__name__}, extractor {real.extractor}", named, named == 0)
    for case in (decisions.returning, decisions.installer):
        figures = before, after, listed, refused, false = decisions.duplicates(palms, case, subjects=42)
        require(f"duplicates: {case.__name__}", figures, after >= before and min(listed, refused) >= 95 and not false)
    figures = _, both, _ = decisions.two_hands(RealSet(DATA, "dorsal"), most=1)
    require("two hands at a million", figures, both >= 98)


for check in (protocols, other_galleries, changed_captures, awkward_galleries):
    check()
sys.exit(f"accuracy missed: {', '.join(missed)}" if missed else 0)
