"""Timing whole commands, with the private memory of all their processes."""

import re
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil


@dataclass(frozen=True)
class Cost:
    seconds: float
    gigabytes: float  # the peak of anonymous memory: mapped caches are the system's to keep or drop
    driver: float  # the same, of the first process alone


def _anonymous(pid: int) -> float:
    try:
        return int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024 / 1e9
    except (OSError, TypeError):  # it has ended
        return 0


def private_gigabytes(pid: int) -> float:
    with suppress(psutil.Error):
        return _anonymous(pid) + sum(_anonymous(child.pid) for child in psutil.Process(pid).children(recursive=True))
    return 0


def python(*arguments: object, environment: dict[str, str] | None = None) -> Cost:
    start, peak, own, next_look = time.perf_counter(), 0.0, 0.0, 0.0
    with subprocess.Popen(
        [sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL, env=environment
    ) as process:
        while process.poll() is None:
            if time.perf_counter() > next_look:
                peak, next_look = max(peak, private_gigabytes(process.pid)), time.perf_counter() + 0.5
            own = max(own, _anonymous(process.pid))
            time.sleep(0.01)
    if process.returncode not in (0, 3):
        raise RuntimeError(f"{arguments} ended with {process.returncode}")
    return Cost(time.perf_counter() - start, peak, own)


def veinray(*arguments: object) -> Cost:
    return python("-m", "veinray", *arguments)
