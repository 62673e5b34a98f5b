import os
import re
import subprocess
import sys
from pathlib import Path

import psutil

from tests.cluster.pause import paused_worker
from tests.support import ROOT, VEINRAY, hands, loopback_only, program, unshared, wait_until
from veinray import Gallery
from veinray.io.scratch import remove_leftovers


def test_the_demos_ray_listens_on_loopback_only_and_tries_no_outside_address(tmp_path):
    watch = [
        program("strace"),
        "-f",
        "--seccomp-bpf",
        "-e",
        "trace=bind,connect,sendto,sendmsg",
        "-s",
        "0",
        "-o",
        tmp_path / "calls",
    ]
    demo = subprocess.run([*loopback_only(), *watch, *VEINRAY, "demo"], capture_output=True, text=True, check=True)
    assert demo.stdout.count(" match ") == 4 and demo.stdout.count(" no_match ") == 2
    calls = re.findall(
        r'(\w+)\(.*?sin6?_port=htons\((\d+)\).*?(?:inet_addr\(|AF_INET6, )"([^"]+)"', (tmp_path / "calls").read_text()
    )
    assert sum(call == "bind" for call, _, _ in calls) > 3
    assert {
        (call, port, host)
        for call, port, host in calls
        if host not in ("127.0.0.1", "::1", "::ffff:127.0.0.1") or port == "53"
    } == set()


DRIVER = """
import os, sys
import ray  # as a program may have, before veinray can set any variable
from tests.cluster.pause import with_pause
from tests.support import hands
from veinray import Gallery
from veinray.cluster.connection import connect
from veinray.gallery import enrolment
before = dict(os.environ)
connect("local")
assert dict(os.environ) == before, dict(os.environ).items() ^ before.items()
enrolment._COMMIT_EVERY = 0
captures = with_pause(hands(range(12), (0, 1)), 23, sys.argv[2])
Gallery(sys.argv[1], address="local", workers=1).enroll(captures, modality="dorsal")
"""


def test_ray_is_private_from_python_too_and_a_killed_driver_leaves_nothing_and_loses_nothing(tmp_path):
    path, environment = tmp_path / "g", os.environ | {"PYTHONPATH": f"{ROOT}:{os.environ.get('PYTHONPATH', '')}"}
    # A second address, which leads nowhere, is there for Ray to choose.
    lan = unshared("--net", "ip link set lo up && ip address add 10.0.0.1/24 dev lo && ip route add default dev lo")
    with subprocess.Popen([*lan, sys.executable, "-c", DRIVER, path, tmp_path / "pause"], env=environment) as driver:
        wait_until(lambda: driver.poll() or list(path.glob("_delta_log/*.json")))
        assert driver.poll() is None and paused_worker(tmp_path / "pause")
        family = psutil.Process(driver.pid).children(recursive=True)
        agents = [child for child in family if "Agent" in " ".join(child.cmdline())]  # Ray ends them a minute later
        assert any("ray::WorkerActor" in " ".join(child.cmdline()) for child in family)
        tables = "".join(Path(f"/proc/{driver.pid}/net/{table}").read_text() for table in ("tcp", "tcp6"))
        driver.kill()
    listening = re.findall(r": (\w+):\w+ \w+:0000 0A", tables)
    assert len(listening) > 3 and all(address.endswith("0100007F") for address in listening), listening  # 127.0.0.1

    def alive(processes):
        return [process for process in processes if process.is_running() and process.status() != psutil.STATUS_ZOMBIE]

    wait_until(lambda: not alive(set(family) - set(agents)), 20)
    for agent in alive(agents):
        agent.kill()
    remove_leftovers()
    assert not list(Path("/tmp").glob(f"vnry-{driver.pid}-*"))
    committed = Gallery(path).info().templates
    report = Gallery(path).enroll(hands(range(12), (0, 1)))
    assert 0 < committed < 24 and (report.already_there, report.enrolled) == (committed, 24 - committed)
