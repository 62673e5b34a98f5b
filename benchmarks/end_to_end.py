"""One large synthetic gallery, from images, through Ray: python -m benchmarks.end_to_end [SUBJECTS]"""

import csv
import json
import sys
import tempfile
from pathlib import Path

from benchmarks.processes import veinray
from benchmarks.report import duration, table
from veinray import Gallery, synth

PROBES = 1000  # of mates, and as many of strangers

if __name__ == "__main__":
    subjects = int(sys.argv[1]) if sys.argv[1:] else 10_000
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        enroll, mates = synth(folder / "known", modality="dorsal", subjects=subjects, samples=3, seed=21)
        _, strangers = synth(folder / "strangers", modality="dorsal", subjects=PROBES, samples=1, seed=22)
        mates.write_text("".join(mates.read_text().splitlines(keepends=True)[: PROBES + 1]))
        truths = [row["subject"] for row in csv.DictReader(mates.read_text().splitlines())]
        enrolling = veinray("enroll", folder / "g", enroll, "--modality", "dorsal", "--address", "local")
        searching = veinray("identify", folder / "g", mates, strangers, "--output", folder / "r.jsonl")
        records = [json.loads(line) for line in (folder / "r.jsonl").read_text().splitlines()]
        deduping = veinray("dedupe", folder / "g", "--output", folder / "pairs.jsonl")
        pairs = len((folder / "pairs.jsonl").read_text().splitlines())
        state = Gallery(folder / "g")._store.snapshot().state

    costs = {"`enroll`": enrolling, "`identify`": searching, "`dedupe`": deduping}
    rows = (
        (what, f"{count:,}", duration(c.seconds), f"{count / c.seconds:.0f}", f"{c.gigabytes:.1f}", f"{c.driver:.2f}")
        for (what, c), count in zip(costs.items(), (state.templates, len(records), state.templates), strict=True)
    )
    header = ["Command", "Images", "Time", "A second", "Peak private memory, GB", "The driver's"]
    table(f"{subjects:,} synthetic subjects", header, rows)
    accepted = sum(record["subject"] == truth for record, truth in zip(records, truths, strict=False))
    best = [record["candidates"][0]["score"] for record in records[len(truths) :] if record["candidates"]]
    print(f"\nMates accepted: {accepted} of {len(truths)}. Pairs reported by dedupe, all false: {pairs}.")
    for rate in (0.001, 0.01, 0.1):
        threshold = state.model.calibration.threshold(rate, state.templates)
        print(f"Strangers named at --fpir {rate}: {sum(score >= threshold for score in best)} of {len(best)}.")
