import re
import subprocess
from pathlib import Path

import psutil

from tests.cluster.conftest import private_ray
from tests.support import ROOT, VEINRAY, hands, loopback_only, program, wait_until, write_set
from veinray import Gallery
from veinray.io.scratch import remove_leftovers
from veinray.templates.weights import locate_weights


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


def test_a_killed_driver_leaves_no_actor_and_the_same_command_finishes(tmp_path):
    manifest, path = write_set(tmp_path / "m.csv", hands(range(60), (0, 1, 2))), tmp_path / "g"
    command = ["enroll", str(path), str(manifest), "--modality", "dorsal", "--address", "local"]
    with subprocess.Popen([*VEINRAY, *command]) as driver:
        wait_until(lambda: list(path.glob("_delta_log/*.json")))
        family = psutil.Process(driver.pid).children(recursive=True)
        agents = [child for child in family if "Agent" in " ".join(child.cmdline())]  # Ray ends them a minute later
        assert any("ray::WorkerActor" in " ".join(child.cmdline()) for child in family)
        driver.kill()

    def alive(processes):
        return [process for process in processes if process.is_running() and process.status() != psutil.STATUS_ZOMBIE]

    wait_until(lambda: not alive(set(family) - set(agents)), 20)
    for agent in alive(agents):
        agent.kill()
    remove_leftovers()
    assert not list(Path("/tmp").glob(f"vnry-{driver.pid}-*"))
    committed = Gallery(path).info().templates
    report = Gallery(path).enroll(manifest)
    assert 0 < committed < 180 and (report.already_there, report.enrolled) == (committed, 180 - committed)


RECIPE = """
set -e
trap 'kill $(jobs -p); wait' EXIT
small="--num-cpus 1 --object-store-memory 400000000"
ports="--dashboard-agent-listen-port 0 --min-worker-port 20000 --max-worker-port 20100"
deploy/node.sh head 127.0.0.2 $small &
until ray health-check --address 127.0.0.2:6379 2>/dev/null; do sleep 1; done
deploy/node.sh worker 127.0.0.3 127.0.0.2 $small $ports &
until [ "$(ray status --address 127.0.0.2:6379 2>/dev/null | grep -c ' node_')" = 2 ]; do sleep 1; done
RAY_AUTH_TOKEN_PATH=$3 ray health-check --address 127.0.0.2:6379 2>/dev/null && exit 9
ray job submit --address http://127.0.0.1:8265 -- veinray enroll "$1" "$2" --modality dorsal --address auto
"""


def test_the_recipe_for_plain_machines(dataset, tmp_path):
    for file in ("token", "wrong"):
        (tmp_path / file).write_text(file * 8)
    with private_ray() as environment:  # the namespace keeps it on loopback, so the recipe runs as it would anywhere
        environment = {key: value for key, value in environment.items() if not key.startswith("RAY_")}
        environment |= {"RAY_AUTH_TOKEN_PATH": str(tmp_path / "token"), "RAY_AUTH_MODE": "token"}
        environment |= {"VEINRAY_RAY_DIR": environment["HOME"] + "/r", "VEINRAY_WEIGHTS": locate_weights()}
        arguments = [tmp_path / "g", dataset / "enroll.csv", tmp_path / "wrong"]
        subprocess.run(
            [*loopback_only(), "bash", "-c", RECIPE, "bash", *arguments],
            env=environment,
            cwd=ROOT,
            check=True,
            timeout=240,
        )
    assert Gallery(tmp_path / "g").info().templates == 24
