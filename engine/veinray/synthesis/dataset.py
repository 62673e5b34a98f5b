"""Synthetic captures. They show speed and plumbing, and say nothing of accuracy on people."""

import csv
from pathlib import Path

import cv2

from veinray.errors import InputError, UsageError
from veinray.io import files
from veinray.kernels.threads import cores, ordered_map
from veinray.progress import Progress, silent
from veinray.settings import Settings
from veinray.synthesis.capturing import captures


def synth(
    folder: files.PathLike, *, modality: str, subjects: int, samples: int, seed: int = 0, progress: Progress = silent
) -> tuple[Path, Path]:
    """Write images, `enroll.csv` with `samples` of each subject, and `probes.csv` with one more. Returns the two."""
    kind = Settings.of(modality).modality
    if subjects < 1 or samples < 1 or seed < 0:
        raise UsageError("subjects and samples must be at least 1, and the seed at least 0")
    if files.is_remote(url := files.absolute(folder)):
        raise UsageError("synthetic images are written to a local folder")
    root = Path(url)
    manifests = root / "enroll.csv", root / "probes.csv"
    if any(
        manifest.exists() and "images/synthetic-" not in manifest.read_text(errors="replace")[:99]
        for manifest in manifests
    ):
        raise InputError(f"{root} holds a manifest that synth did not write; name another folder")
    (root / "images").mkdir(parents=True, exist_ok=True)

    def write_subject(number: int) -> list[tuple[str, str]]:
        subject = f"{seed}-{number:05}"
        rows = []
        for sample, image in enumerate(captures(kind, seed, number, samples + 1)):
            rows.append((f"images/synthetic-{subject}-{sample}.png", subject))
            (root / rows[-1][0]).write_bytes(cv2.imencode(".png", image)[1].tobytes())
        return rows

    with manifests[0].open("w", newline="") as enroll, manifests[1].open("w", newline="") as probes:
        for file in (enroll, probes):
            csv.writer(file).writerow(["path", "subject"])
        with progress("Drawing", subjects) as advance:
            for rows in ordered_map(write_subject, range(subjects), cores()):
                csv.writer(enroll).writerows(rows[:-1])
                csv.writer(probes).writerow(rows[-1])
                advance(1)
    return manifests
