"""Running this tree and the first release in the same way, each in processes of its own."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.processes import Cost, python

FIRST_COMMIT = "bd756de"
_ROOT = Path(__file__).parent.parent


@dataclass(frozen=True)
class Release:
    root: Path

    @property
    def environment(self) -> dict[str, str]:
        return os.environ | {"PYTHONPATH": f"{self.root}/engine:{self.root}"}

    def veinray(self, *arguments: object) -> Cost:
        return python("-m", "veinray", *arguments, environment=self.environment)

    @contextmanager
    def warm(self):
        """Gives a function that calls one in `either_release.py`, in a process that lasts."""
        command = [sys.executable, "-P", Path(__file__).with_name("either_release.py")]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, env=self.environment, cwd=self.root, **pipes) as process:

            def call(*request):
                print(json.dumps(request, default=str), file=process.stdin, flush=True)
                return json.loads(process.stdout.readline())

            yield call


THIS = Release(_ROOT)


def first_release() -> Release:
    """It is unpacked once, so that its compiled kernels last."""
    root = Path.home() / ".cache/veinray-benchmarks" / FIRST_COMMIT
    if not (root / "engine").exists():
        root.mkdir(parents=True, exist_ok=True)
        archive = subprocess.check_output(["git", "archive", FIRST_COMMIT], cwd=_ROOT)
        subprocess.run(["tar", "x", "-C", root], input=archive, check=True)
    return Release(root)
