"""Joining a Ray cluster, or starting a private one that listens on loopback and contacts nothing."""

import atexit
import logging
import os
import secrets
import shutil
import socket
import sys
from pathlib import Path

from veinray.cluster.compute import LOCAL
from veinray.errors import ClusterError
from veinray.io.scratch import remove_leftovers, scratch_folder
from veinray.kernels.threads import cores


def connect(address: str | None) -> None:
    """Do nothing if this process is connected already. Call it before importing Ray, which reads flags as it loads."""
    if (loaded := sys.modules.get("ray")) and loaded.is_initialized():
        return
    os.environ.update(
        RAY_USAGE_STATS_ENABLED="0",
        RAY_ENABLE_AUTO_CONNECT="0",  # else any call after a shutdown starts a cluster with Ray's defaults
        RAY_ENABLE_UV_RUN_RUNTIME_ENV="0",  # else `uv run` uploads the working folder, galleries and all
    )
    if address in (None, LOCAL):
        _start_embedded()
        return
    import ray

    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise ClusterError(f"cannot join the Ray cluster at {address}: {error}") from error


def private_environment(home: Path) -> dict[str, str]:
    """The variables that keep Ray's processes on loopback and silent. `home` is a private folder."""
    (home / "ray_bootstrap_config.yaml").write_text("{}")  # without it the head asks cloud metadata services
    return {
        "HOME": str(home),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, this binds Linux to loopback too
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": f"http://127.0.0.1:{free_port()}/",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN") or secrets.token_hex(32),
    }


def free_port() -> int:
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        return unused.getsockname()[1]


def _start_embedded() -> None:
    remove_leftovers()
    # Ray makes its folders world-writable and spills objects there, so they go inside one that is private.
    home = scratch_folder(for_sockets=True)
    user_home = str(Path.home())
    os.environ.update(private_environment(home), VEINRAY_USER_HOME=user_home)
    try:
        _init(home)
    finally:
        os.environ["HOME"] = user_home  # Ray goes on reading the other variables


def _init(home: Path) -> None:
    from unittest.mock import DEFAULT, patch

    import ray

    ray._private.ray_constants.ENABLE_RAY_CLUSTER = False  # in case the program had imported Ray already
    atexit.register(_stop, home)
    # The autoscaler, the log relay and the dashboard's server have no work here, and no option leaves them out.
    # They take half of Ray's start and stop. Should Ray rename these methods, it is only that much slower.
    idle = dict.fromkeys(("start_monitor", "start_log_monitor", "start_api_server"), DEFAULT)
    with patch.multiple(ray._private.node.Node, create=True, **idle):
        ray.init(
            LOCAL,
            num_cpus=cores(),
            include_dashboard=False,
            logging_level=logging.ERROR,
            log_to_driver=False,
            _temp_dir=str(home / "r"),
        )


def restore_home() -> None:
    """In a worker of the embedded Ray: the user's home holds their cloud credentials and caches."""
    if home := os.environ.get("VEINRAY_USER_HOME"):
        os.environ["HOME"] = home


def _stop(home: Path) -> None:
    import ray

    ray.shutdown()
    shutil.rmtree(home, ignore_errors=True)
