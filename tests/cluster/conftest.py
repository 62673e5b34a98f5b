"""Ray runs only in child processes, with the variables that keep it on loopback."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

from tests.support import ROOT
from veinray.cluster.connection import private_environment


@dataclass
class Cluster:
    process: subprocess.Popen
    environment: dict
    address: str = ""

    def reply(self):
        return json.loads(next(line for line in self.process.stdout if line.startswith("{")))

    def tell(self, order):
        print(order, file=self.process.stdin, flush=True)
        self.reply()

    def actors(self, title):
        """The cluster's processes whose titles start so. Ray shows there what an actor is running."""
        found = []
        for child in psutil.Process(self.process.pid).children(recursive=True):
            try:
                found += [child] if " ".join(child.cmdline()).startswith(f"ray::{title}") else []
            except psutil.Error:
                continue
        return found

    def start(self, *command, **options):
        """A driver. Like the nodes, it has no downloaded weights."""
        environment = self.environment | {"RAY_ADDRESS": self.address}
        return subprocess.Popen(
            list(map(str, command)),
            env=environment,
            cwd=ROOT,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            **options,
        )

    def run(self, *command):
        with self.start(*command) as process:
            output = process.communicate(timeout=300)[0]
        return process.returncode, output

    def start_function(self, function, *arguments):
        """A test file's function, in a process that may join the cluster. Its arguments become strings."""
        call = f"from {function.__module__} import *; {function.__name__}(*{list(map(str, arguments))})"
        return self.start(sys.executable, "-c", call)

    def call(self, function, *arguments):
        return finish(self.start_function(function, *arguments))


def finish(driver):
    with driver:
        try:
            output = driver.communicate(timeout=300)[0]
        finally:
            driver.kill()
    assert driver.returncode == 0, output
    return output


@contextmanager
def private_ray():
    home = Path(tempfile.mkdtemp(dir="/tmp", prefix="t"))
    paths = {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "PYTHONPATH": f"{ROOT}:{os.environ.get('PYTHONPATH', '')}",
        "RAY_TMPDIR": str(home),
    }
    try:
        yield os.environ | private_environment(home) | paths | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(home)}
    finally:
        shutil.rmtree(home, ignore_errors=True)


@contextmanager
def start_cluster(*gpus):
    command = [sys.executable, "-m", "tests.cluster.nodes", *map(str, gpus)]
    with (
        private_ray() as environment,
        subprocess.Popen(command, env=environment, text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process,
    ):
        cluster = Cluster(process, environment)
        cluster.address = cluster.reply()["address"]
        yield cluster


@pytest.fixture(scope="module")
def cluster():
    """A head with no CPUs, and two workers with one each."""
    with start_cluster(0, 0) as started:
        yield started


@pytest.fixture(scope="module")
def gpu_cluster():
    """The same, with two made-up GPUs on the first worker and one on the second."""
    with start_cluster(2, 1) as started:
        yield started
