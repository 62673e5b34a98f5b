"""Each feature through each interface, on ten subjects and on outsized inputs: python -m benchmarks.interfaces"""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from benchmarks.jobs import job_runner
from benchmarks.processes import veinray
from benchmarks.report import duration, seconds, table
from benchmarks.serving import ADMIN_TOKEN, serving
from veinray import Gallery, compare, evaluate, synth
from veinray.inputs.images import read_image


@dataclass(frozen=True)
class Trial:
    title: str
    command: list  # GALLERY stands for the gallery
    call: object = None  # given a Gallery
    request: tuple = ()  # the method, the path and httpx's arguments
    job: bool = False


def trials(folder):
    manifest, _ = synth(folder, modality="palm", subjects=10, samples=2, seed=41)
    probe, large, many = folder / "images/synthetic-41-00003-2.png", folder / "large.png", folder / "many.csv"
    enlarged = cv2.resize(read_image(probe), (2592, 1944), interpolation=cv2.INTER_CUBIC)
    noisy = enlarged + np.random.default_rng(0).normal(0, 3, enlarged.shape)
    cv2.imwrite(str(large), noisy.clip(0, 255).astype(np.uint8))
    many.write_text("path,subject\n" + "".join(f"absent/{n}.png,{n}\n" for n in range(1_000_000)))
    other, mate, report = folder / "images/synthetic-41-00004-2.png", "41-00003", folder / "report"

    def post(path, image, **fields):
        return "POST", f"/v1/{path}", {"files": {"image": image.read_bytes()}, "data": fields}

    return [
        Trial(
            "`enroll`, 20 images",
            ["enroll", "GALLERY", manifest, "--modality", "palm"],
            lambda g: g.enroll(manifest, modality="palm"),
            job=True,
        ),
        Trial(
            "`enroll`, one more",
            ["enroll", "GALLERY", other, "--subject", "41-00004"],
            lambda g: g.enroll(other, subject="41-00004"),
            post("enroll", other, subject="41-00004"),
        ),
        Trial("`identify`", ["identify", "GALLERY", probe], lambda g: g.identify(probe), post("identify", probe), True),
        Trial(
            "`identify`, a 5-megapixel PNG",
            ["identify", "GALLERY", large],
            lambda g: g.identify(large),
            post("identify", large),
        ),
        Trial(
            "`verify`",
            ["verify", "GALLERY", mate, probe],
            lambda g: g.verify(mate, probe),
            post("verify", probe, subject=mate),
        ),
        Trial(
            "`explain`",
            ["explain", "GALLERY", probe, "--output", folder / "x.png"],
            lambda g: g.explain(probe).png(),
            post("explain", probe),
        ),
        Trial(
            "`compare`",
            ["compare", probe, other, "--modality", "palm"],
            lambda g: compare(probe, other, modality="palm"),
        ),
        Trial(
            "`set`",
            ["set", "GALLERY", mate, "site=north"],
            lambda g: g.set(mate, site="north"),
            ("PATCH", f"/v1/subjects/{mate}", {"json": {"attributes": {"site": "north"}}}),
        ),
        Trial("`subjects`", ["subjects", "GALLERY"], Gallery.subjects, ("GET", "/v1/subjects", {})),
        Trial("`audit`", ["audit", "GALLERY"], Gallery.audit, ("GET", "/v1/audit", {})),
        Trial("`dedupe`", ["dedupe", "GALLERY"], Gallery.dedupe, job=True),
        Trial("`info`", ["info", "GALLERY"], Gallery.info, ("GET", "/v1/info", {})),
        Trial("`list`", ["list", "GALLERY"], Gallery.list),
        Trial("`check`", ["check", "GALLERY"], Gallery.check),
        Trial("`index --refit`", ["index", "GALLERY", "--refit"], lambda g: g.index(refit=True), job=True),
        Trial("`rename`", ["rename", "GALLERY", "41-00001", "x"], lambda g: g.rename("41-00001", "x")),
        Trial(
            "`erase`",
            ["erase", "GALLERY", "41-00002", "--yes"],
            lambda g: g.erase("41-00002"),
            ("POST", "/v1/erase", {"json": {"subjects": ["41-00002"]}}),
        ),
        Trial("`reextract`", ["reextract", "GALLERY"], Gallery.reextract),
        Trial(
            "`evaluate`, 20 images",
            ["evaluate", manifest, "--modality", "palm", "--report", report],
            lambda g: evaluate(manifest, modality="palm", report=report),
            job=True,
        ),
        Trial(
            "`enroll --dry-run`, a million rows whose files are absent",
            ["enroll", "GALLERY", many, "--dry-run", "--rejects", folder / "rejects.csv"],
        ),
    ]


def column(work, applicable):
    """One interface at a time, each with a gallery of its own."""
    return {trial.title: duration(seconds(lambda trial=trial: work(trial))) for trial in applicable}


def measure(folder):
    every = trials(folder)

    def spelt(trial, gallery):
        return [folder / gallery if word == "GALLERY" else word for word in trial.command]

    columns = [column(lambda trial: veinray(*spelt(trial, "command")), every)]
    for name in ("warm-up", "python"):
        gallery = Gallery(folder / name)
        calls = column(lambda trial, gallery=gallery: trial.call(gallery), [trial for trial in every if trial.call])
    columns.append(calls)
    every[0].call(Gallery(folder / "http"))
    with serving(folder / "http") as service, service.client(ADMIN_TOKEN) as client:

        def send(trial):
            method, path, arguments = trial.request
            client.request(method, path, **arguments).raise_for_status()

        columns.append(column(send, [trial for trial in every if trial.request]))
    with job_runner() as job:
        jobs = [trial for trial in every if trial.job]
        columns.append(column(lambda trial: job("veinray", *spelt(trial, "job"), "--address", "auto"), jobs))
        idle = ("Ray's own share: a job that does nothing", "", "", "", duration(seconds(lambda: job("true"))))
    return [*((trial.title, *(times.get(trial.title, "") for times in columns)) for trial in every), idle]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        table("Each interface", ["", "Command", "Python", "HTTP", "Ray job"], measure(Path(temporary)))
