"""deploy/node.sh on a head and two workers with addresses of their own; one is cut off in the middle of the work.

Each node has a network namespace, and a bridge with no way out joins them. `python -m tests.cluster.partition` keeps
Ray's own timeouts, so it takes minutes. The test suite shortens them. Jobs are tested here too, since the
dashboard that takes them is slow to start.
"""

import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.cluster.pause import paused_worker, resume, with_pause
from tests.support import ROOT, answers, hands, program, unshared, wait_until, write_set
from veinray import Gallery

ADDRESSES = {"head": "10.0.0.1", "one": "10.0.0.2", "two": "10.0.0.3"}
HEAD = ADDRESSES["head"]
SELF = [sys.executable, "-m", "tests.cluster.partition"]


def run(variables):
    """In namespaces that hide the host's network, and whose end takes every process with it."""
    isolated = [*unshared("--net", "true"), "unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]
    with tempfile.TemporaryDirectory(dir="/tmp", prefix="p") as folder:
        for file in ("token", "wrong"):
            Path(folder, file).write_text(file * 8)
        environment = {key: value for key, value in os.environ.items() if not key.startswith("RAY_")} | variables
        environment |= {"HOME": folder, "VEINRAY_RAY_DIR": f"{folder}/r"}
        environment |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN_PATH": f"{folder}/token"}
        environment |= {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
        environment |= {"PYTHONPATH": f"{ROOT}:{os.environ.get('PYTHONPATH', '')}"}
        subprocess.run([*isolated, *SELF, "network", folder], env=environment, cwd=ROOT, check=True, timeout=900)


def ip(command):
    subprocess.run([program("ip"), *command.split()], check=True)


def on(node, *command):
    return ["ip", "netns", "exec", node, *map(str, command)]


def network(folder):
    """Make the bridge and the nodes' namespaces, and go on as the head's user."""
    assert os.getpid() == 1 and not subprocess.check_output(["ip", "route"]), "these are not new namespaces"
    subprocess.run(["mount", "-t", "tmpfs", "none", "/run"], check=True)
    Path("/run/netns").mkdir()
    ip(f"netns attach switch {os.getpid()}")
    ip("link add name bridge up type bridge")
    for node, address in ADDRESSES.items():
        ip(f"netns add {node}")
        ip(f"link add name to-{node} up master bridge type veth peer name eth0 netns {node}")
        for command in (f"address add {address}/24 dev eth0", "link set eth0 up", "link set lo up"):
            ip(f"-n {node} {command}")
    subprocess.run(on("head", *SELF, "head", folder), check=True)


def start_node(node):
    """A worker has a temporary folder of its own, as another machine would."""
    small = ["--object-store-memory", 400_000_000, "--num-cpus", int(node != "head")]
    if node == "head":
        return subprocess.Popen(on(node, "deploy/node.sh", "head", HEAD, *small), stdout=subprocess.DEVNULL)
    private = ["sh", "-c", 'mount -t tmpfs none "$VEINRAY_RAY_DIR" && exec "$@"', "sh"]
    command = on(node, *private, "deploy/node.sh", "worker", ADDRESSES[node], HEAD, *small)
    return subprocess.Popen(command, stdout=subprocess.DEVNULL)


def listening(port):
    with socket.socket() as probe:
        return not probe.connect_ex(("127.0.0.1", port))


def head(folder):
    folder = Path(folder)
    (folder / "r").mkdir(0o700)
    nodes = {"head": start_node("head")}
    health = ["ray", "health-check", "--address", f"{HEAD}:6379"]
    wait_until(lambda: listening(8265))  # each try of the next line costs a second of CPU
    wait_until(lambda: not subprocess.run(health, capture_output=True).returncode)
    nodes |= {node: start_node(node) for node in ("one", "two")}
    stranger = os.environ | {"RAY_AUTH_TOKEN_PATH": str(folder / "wrong")}
    assert subprocess.run(on("one", *health), env=stranger, capture_output=True).returncode, "a wrong token passed"

    from veinray.cluster.connection import connect
    from veinray.cluster.nodes import working_nodes

    def cut_off(work, file):
        """The paused worker then finishes its batch, and still reaches the storage, but nobody hears from it."""
        wait_until(lambda: sorted(node["NodeManagerAddress"] for node in working_nodes()) == ["10.0.0.2", "10.0.0.3"])
        with ThreadPoolExecutor(1) as thread:
            working = thread.submit(work)
            node = subprocess.check_output(["ip", "netns", "identify", str(paused_worker(file))], text=True).strip()
            ip(f"-n switch link set to-{node} nomaster")
            resume(file)
            start, result = time.monotonic(), working.result()
        print(f"With {node} cut off, the work ended {time.monotonic() - start:.0f} s later.", flush=True)
        return node, result

    def submit(*entrypoint):
        options = [
            "--address",
            "http://127.0.0.1:8265",
            "--working-dir",
            "jobs",
            "--runtime-env",
            "jobs/runtime-env.yaml",
        ]
        job = subprocess.run(["ray", "job", "submit", *options, "--", *entrypoint], capture_output=True, text=True)
        return job.returncode, job.stdout + job.stderr

    connect(f"{HEAD}:6379")
    samples, probes = hands(range(10), (0, 1)), hands(range(12), (2,))
    calm = Gallery(folder / "calm", workers=0)
    gallery = Gallery(folder / "g", address=f"{HEAD}:6379", shards=2)
    paused = with_pause(samples, 12, folder / "enrolling")
    node, report = cut_off(lambda: gallery.enroll(paused, modality="dorsal"), folder / "enrolling")
    assert (report.enrolled, report.rejections) == (20, [])

    nodes[node].terminate()
    nodes[node].wait()
    ip(f"-n switch link set to-{node} master bridge")
    nodes[node] = start_node(node)
    manifest = write_set(folder / "more.csv", hands([10], (0, 1)))
    status, log = submit("python", "enroll.py", folder / "g", manifest, "--workers", "1")
    assert status == 0 and re.search(r"^Enrolling: 2/2, [\d.]+ a second", log, re.MULTILINE), log
    status, log = submit("python", "identify.py", folder / "none", manifest)
    assert status != 0 and "no gallery is here" in log and "failed" in log, log

    calm.enroll(samples, modality="dorsal")
    calm.enroll(manifest)
    paused = with_pause(probes, 8, folder / "searching")
    _, found = cut_off(lambda: gallery.identify(paused), folder / "searching")
    assert gallery.info().segments > 1, "so each worker had a shard"
    assert answers(found) == answers(calm.identify(probes))
    assert gallery.check().whole and gallery._store.present() == gallery._store.snapshot().files()


if __name__ == "__main__":
    if sys.argv[1:]:
        {"network": network, "head": head}[sys.argv[1]](sys.argv[2])
    else:
        run({})
