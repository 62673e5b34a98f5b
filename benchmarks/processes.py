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


def private_gigabytes(pid: int) -> float:
    total = 0
    with suppress(psutil.Error):
        for process in [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]:
            with suppress(OSError, TypeError):
                total += int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1])
    return total * 1024 / 1e9


def python(*arguments: object) -> Cost:
    start, peak, next_look = time.perf_counter(), 0.0, 0.0
    with subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            if time.perf_counter() > next_look:
                peak, next_look = max(peak, private_gigabytes(process.pid)), time.perf_counter() + 0.5
            time.sleep(0.02)
    if process.returncode not in (0, 3):
        raise RuntimeError(f"{arguments} ended with {process.returncode}")
    return Cost(time.perf_counter() - start, peak)


def veinray(*arguments: object) -> Cost:
    return python("-m", "veinray", *arguments)
