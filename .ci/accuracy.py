"""Fail unless the commands reach their accuracy on the real sets, as an independent scorer counts it."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

# Set, manifest: the least rank-1, the most FNIR and the least share accepted, in percent.
TARGETS = {
    ("dorsal", "enroll3"): (99.6, 0.8, 95),
    ("dorsal", "enroll1"): (99.0, 2.0, 0),
    ("palm", "enroll3"): (100, 0.0, 99),
    ("palm", "enroll1"): (100, 0.2, 0),
    ("finger", "enroll3"): (100, 0.0, 99),
    ("finger", "enroll1"): (100, 0.2, 0),
    ("finger-raw", "enroll3"): (100, 100, 90),
    ("palm-raw", "enroll3"): (100, 100, 90),
}
MOST_FALSE = 2  # over all sets with enroll3


def score(shared: Path, name: str, manifest: str) -> dict:
    enroll, probes = (shared / "data" / name / f"{part}.csv" for part in (manifest, "probes"))
    options = ["--modality", name.removesuffix("-raw"), *(["--cropped"] if name in ("palm", "finger") else [])]
    with tempfile.TemporaryDirectory() as folder:
        gallery, results = f"{folder}/gallery", f"{folder}/results.jsonl"
        for command in (["enroll", gallery, enroll, *options], ["identify", gallery, probes, "--output", results]):
            subprocess.run([sys.executable, "-m", "veinray", *command], check=True)
        return json.loads(subprocess.check_output([sys.executable, shared / "score.py", enroll, probes, results]))


missed, false = [], 0
for (name, manifest), (rank1, fnir, accepted) in TARGETS.items():
    got = score(Path(sys.argv[1]), name, manifest)
    print(name, manifest, got, flush=True)
    false += got["false"] if manifest == "enroll3" else 0
    if got["rank1"] < rank1 or got["fnir"] > fnir or got["accepted"] < accepted:
        missed.append(f"{name} {manifest}")
if false > MOST_FALSE:
    missed.append(f"{false} false matches")
sys.exit(f"accuracy missed: {', '.join(missed)}" if missed else 0)
