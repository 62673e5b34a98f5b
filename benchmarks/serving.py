"""Running `veinray serve` on loopback, for benchmarks and tests."""

import os
import subprocess
import sys
import threading
from contextlib import contextmanager
from dataclasses import dataclass

import httpx

TOKEN, ADMIN_TOKEN = "search-token", "admin-token"


@dataclass
class Service:
    process: subprocess.Popen
    url: str
    log: str  # up to the line that gives the URL

    def client(self, token=TOKEN):
        return httpx.Client(
            base_url=self.url, headers={"Authorization": f"Bearer {token}"}, timeout=120, trust_env=False
        )


@contextmanager
def serving(path, *options, environment=None):
    """With both tokens set, unless `environment` is given."""
    environment = environment or os.environ | {"VEINRAY_TOKEN": TOKEN, "VEINRAY_ADMIN_TOKEN": ADMIN_TOKEN}
    command = [sys.executable, "-m", "veinray", "serve", path, "--port", "0", *options]
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            log = ""
            while "Serving on" not in log:
                if not (line := process.stderr.readline()):
                    raise RuntimeError(log)
                log += line
            service = Service(process, log.split()[-1], log)
            threading.Thread(target=lambda: sys.stderr.writelines(process.stderr), daemon=True).start()
            yield service
        finally:
            process.terminate()
            process.wait()
