"""Every command and Python call on a gallery of ten, and on outsized inputs: python -m benchmarks.interfaces"""

import tempfile
from pathlib import Path

import cv2
import numpy as np

from benchmarks.processes import veinray
from benchmarks.report import duration, seconds, side_by_side, table
from veinray import Gallery, evaluate, synth
from veinray.inputs.images import read_image


def rows(folder):
    manifest, _ = synth(folder, modality="palm", subjects=10, samples=2, seed=41)
    probe, large, many = folder / "images/synthetic-41-00003-2.png", folder / "large.png", folder / "many.csv"
    enlarged = cv2.resize(read_image(probe), (2592, 1944), interpolation=cv2.INTER_CUBIC)
    cv2.imwrite(
        str(large), np.clip(enlarged + np.random.default_rng(0).normal(0, 3, enlarged.shape), 0, 255).astype(np.uint8)
    )
    many.write_text("path,subject\n" + "".join(f"absent/{n}.png,{n}\n" for n in range(1_000_000)))

    path, warm = folder / "by-command", Gallery(folder / "by-call")
    warm.enroll(probe, subject="warm-up", modality="palm")
    trials = {
        "`enroll`, 20 images": (["enroll", path, manifest, "--modality", "palm"], lambda: warm.enroll(manifest)),
        "`identify`, one image": (["identify", path, probe], lambda: warm.identify(probe)),
        "`identify`, a 5-megapixel PNG": (["identify", path, large], lambda: warm.identify(large)),
        "`verify`": (["verify", path, "41-00003", probe], lambda: warm.verify("41-00003", probe)),
        "`explain`": (["explain", path, probe, "--output", folder / "x.png"], lambda: warm.explain(probe).png()),
        "`dedupe`": (["dedupe", path], warm.dedupe),
        "`info`": (["info", path], warm.info),
        "`list`": (["list", path], warm.list),
        "`check`": (["check", path], warm.check),
        "`index --refit`": (["index", path, "--refit"], lambda: warm.index(refit=True)),
        "`rename`": (["rename", path, "41-00001", "x"], lambda: warm.rename("41-00001", "x")),
        "`erase`": (["erase", path, "x", "--yes"], lambda: warm.erase("x")),
        "`reextract`": (["reextract", path], warm.reextract),
        "`evaluate`, 20 images": (
            ["evaluate", manifest, "--modality", "palm", "--report", folder / "report"],
            lambda: evaluate(manifest, modality="palm", report=folder / "report"),
        ),
        "`enroll --dry-run`, a million rows whose files are absent": (
            ["enroll", path, many, "--dry-run", "--rejects", folder / "rejects.csv"],
            None,
        ),
    }
    for title, (command, call) in trials.items():
        cost = veinray(*command)
        changes = command[0] in ("enroll", "rename", "erase")  # the others are timed again, once warm
        timed = "" if call is None else duration(seconds(call) if changes else side_by_side(call, rounds=1)[0])
        yield title, duration(cost.seconds), timed


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        table("Each interface", ["", "Command, whole process", "Python, warm"], list(rows(Path(temporary))))
