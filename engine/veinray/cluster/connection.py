"""Joining a Ray cluster, or starting a private one that listens on loopback and contacts nothing."""

import atexit
import logging
import os
import secrets
import shutil
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from veinray.cluster.compute import LOCAL
from veinray.errors import ClusterError
from veinray.io.scratch import remove_leftovers, scratch_folder
from veinray.kernels.threads import cores

_CONNECTING = threading.Lock()
# Ray prints its notices of dead actors and nodes to standard output, among the results. This drops them.
_QUIET = {"RAY_DEDUP_LOGS_SKIP_REGEX": "."}
_TOKEN = secrets.token_hex(32)  # one for the process, since Ray keeps the first that it reads


def connect(address: str | None) -> None:
    """Do nothing if this process is connected already. The environment is afterwards as it was."""
    with _CONNECTING:
        if (loaded := sys.modules.get("ray")) and loaded.is_initialized():
            return
        if address in (None, LOCAL):
            _start_embedded()
        else:
            _join(address)


def private_environment(home: Path) -> dict[str, str]:
    """The variables that keep Ray's processes on loopback and silent. `home` is a private folder."""
    (home / "ray_bootstrap_config.yaml").write_text("{}")  # without it the head asks cloud metadata services
    return {
        "HOME": str(home),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, this binds Linux to loopback too
        "RAY_ENABLE_AUTO_CONNECT": "0",
        "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": f"http://127.0.0.1:{free_port()}/",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN") or _TOKEN,
    }


def free_port() -> int:
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        return unused.getsockname()[1]


def _join(address: str) -> None:
    with _environment(_QUIET | {"RAY_USAGE_STATS_ENABLED": "0"}):
        ray = _import_ray()
        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except (ConnectionError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
            raise ClusterError(f"cannot join the Ray cluster at {address}: {error}") from error


def _start_embedded() -> None:
    remove_leftovers()
    # Ray makes its folders world-writable and spills objects there, so they go inside one that is private.
    home = scratch_folder(for_sockets=True)
    with _environment(_QUIET | private_environment(home) | {"VEINRAY_USER_HOME": str(Path.home())}):
        ray = _import_ray()
        ray._private.ray_constants.ENABLE_RAY_CLUSTER = False  # loopback only
        atexit.register(_stop, home)
        ray.init(
            LOCAL,
            num_cpus=cores(),
            include_dashboard=False,
            logging_level=logging.ERROR,
            log_to_driver=False,
            _temp_dir=str(home / "r"),
        )


def _import_ray() -> Any:
    """Ray reads its privacy switches from variables as it is imported, which the program may have done already.

    So they are set where Ray keeps them. Nothing else in veinray touches Ray's private modules.
    """
    import ray

    ray._private.auto_init_hook.enable_auto_connect = False  # else a call after a shutdown starts a default cluster
    ray._private.ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = False  # else `uv run` uploads the working folder
    return ray


@contextmanager
def _environment(variables: dict[str, str]) -> Iterator[None]:
    """For Ray's start, and the processes that it makes."""
    before = {name: os.environ.get(name) for name in (*variables, "PYTHONBREAKPOINT")}  # Ray sets the last itself
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def restore_home() -> None:
    """In a worker of the embedded Ray: the user's home holds their cloud credentials and caches."""
    if home := os.environ.get("VEINRAY_USER_HOME"):
        os.environ["HOME"] = home


def _stop(home: Path) -> None:
    import ray

    ray.shutdown()
    shutil.rmtree(home, ignore_errors=True)
