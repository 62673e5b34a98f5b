"""Synthetic captures. They show speed and plumbing, and say nothing of accuracy on people."""

import csv
from pathlib import Path

import cv2
import numpy as np

from veinray import files
from veinray.arrays import Grey
from veinray.errors import InputError, UsageError
from veinray.progress import Progress, silent
from veinray.settings import Modality, Settings
from veinray.synthesis.anatomy import HEIGHT, MARGIN, WIDTH, Anatomy, draw_anatomy, smooth_noise
from veinray.threads import cores, ordered_map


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


def captures(modality: Modality, seed: int, subject: int, count: int) -> list[Grey]:
    """A subject's first `count` captures, which depend on nothing but the arguments."""
    random = np.random.default_rng([seed, subject, list(Modality).index(modality)])
    anatomy = draw_anatomy(modality, random)
    return [_capture(anatomy, modality == Modality.FINGER, random) for _ in range(count)]


def _capture(anatomy: Anatomy, finger: bool, random: np.random.Generator) -> Grey:
    """A new pose, a little stretching of the skin, and new light, focus and noise."""
    frame = (HEIGHT, WIDTH)
    turn, scale = np.radians(random.normal(0, 2 if finger else 6)), random.uniform(0.95, 1.05)
    y, x = (np.arange(size, dtype=np.float32) - size / 2 for size in frame)
    y, x = y[:, None] + np.float32(random.normal(0, 12 if finger else 5)), x + np.float32(random.normal(0, 7))
    cos, sin = np.float32(scale * np.cos(turn)), np.float32(scale * np.sin(turn))
    across = cos * x - sin * y + (WIDTH / 2 + MARGIN) + smooth_noise(random, 4, frame)
    down = sin * x + cos * y + (HEIGHT / 2 + MARGIN) + smooth_noise(random, 4, frame)
    brightness, cover = (
        cv2.remap(part, across, down, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        for part in vars(anatomy).values()
    )

    background = np.full((HEIGHT, 1), random.uniform(0.02, 0.07), np.float32)
    if finger:  # the sensor's lit walls
        background[8:18] = background[-24:-14] = random.uniform(0.25, 0.6)
    light = random.uniform(0.8, 1.1) * (1 + 0.05 * smooth_noise(random, 3, frame))
    image = cv2.GaussianBlur(
        255 * light * (cover * brightness + (1 - cover) * background), (0, 0), random.uniform(0.6, 1.3)
    )
    return np.clip(image + random.uniform(1, 3) * random.standard_normal(frame, np.float32), 0, 255).astype(np.uint8)
