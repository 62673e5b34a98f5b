"""A one-node cluster on loopback that takes jobs through Ray's Jobs API."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from veinray.cluster.connection import free_port, private_environment


@contextmanager
def job_runner():
    """Gives a function that runs a command as a job, and waits for it."""
    with tempfile.TemporaryDirectory(dir="/tmp", prefix="b") as home:
        environment = os.environ | private_environment(Path(home))
        environment |= {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
        environment |= {"RAY_TMPDIR": home}
        port = free_port()

        def run(*command, check=True):
            submit = ["ray", "job", "submit", "--address", f"http://127.0.0.1:{port}", "--", *map(str, command)]
            return subprocess.run(submit, env=environment, capture_output=True, check=check).returncode

        start = ["ray", "start", "--head", "--block", f"--port={free_port()}", f"--dashboard-port={port}"]
        with subprocess.Popen(start, env=environment, stdout=subprocess.DEVNULL) as head:
            try:
                while head.poll() is None and run("true", check=False):
                    time.sleep(1)
                yield run
            finally:
                head.terminate()
