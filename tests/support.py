"""Synthetic captures and small tools that many tests use."""

import csv
import io
import shutil
import subprocess
import sys
import threading
import time
from dataclasses import replace
from functools import cache
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from PIL import Image

from veinray import Capture
from veinray.settings import Modality
from veinray.synthesis.capturing import captures

ROOT = Path(__file__).parent.parent
VEINRAY = [sys.executable, "-m", "veinray"]


@cache
def image(subject, sample=0, modality="dorsal"):
    pixels = captures(Modality(modality), 7, subject, sample + 1)[sample]
    pixels.flags.writeable = False
    return pixels


def name(subject):
    return f"person-{subject:03}"


def hands(subjects, samples=(0,), modality="dorsal"):
    return [Capture(image(s, k, modality), name(s), name=f"{name(s)}-{k}.png") for s in subjects for k in samples]


def encoded(pixels, kind="PNG", **options):
    file = io.BytesIO()
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(file, kind, **options)
    return file.getvalue()


def write_set(manifest, samples):
    for capture in samples:
        (manifest.parent / capture.name).write_bytes(encoded(capture.image, compress_level=1))
    with manifest.open("w", newline="") as file:
        csv.writer(file).writerows([("path", "subject"), *((capture.name, capture.subject) for capture in samples)])
    return manifest


def answers(records):
    """All of the records but the gallery's version, which counts commits."""
    return [replace(record, gallery_version=0) for record in records]


def contents(folder):
    """Every file, once the audit records that were waiting are written."""
    settle_audit()
    return {file: file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()}


def everything(path):
    """Every file's bytes, and every Parquet file's values, which compression would hide from a search."""
    found = list(contents(path).values())
    for file in path.rglob("*.parquet"):
        found += [
            v if isinstance(v, bytes) else str(v).encode()
            for row in pq.read_table(file).to_pylist()
            for v in row.values()
        ]
    return b"".join(found)


def outside_audit(folder):
    return {file: data for file, data in contents(folder).items() if file.parent.name != "audit"}


def settle_audit():
    for thread in threading.enumerate():
        if thread.name == "veinray-audit":
            thread.join()


def flip_byte(file, share=0.5):
    data = bytearray(file.read_bytes())
    data[int(share * (len(data) - 1))] ^= 0x40
    file.write_bytes(data)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result


def program(command):
    return shutil.which(command) or pytest.skip(f"{command} is not installed")


def unshared(kind, setup):
    """A prefix that runs a command in a new namespace, after a line of shell."""
    prefix = [program("unshare"), "--map-root-user", kind, "sh", "-c", f'{setup} && exec "$@"', "sh"]
    if subprocess.run([*prefix, "true"], capture_output=True).returncode:
        pytest.skip(f"unshare {kind} is not permitted")
    return prefix


def loopback_only():
    return unshared("--net", "ip link set lo up")
