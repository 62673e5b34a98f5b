"""Asking each node of the cluster about itself."""

from collections.abc import Callable, Sequence
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from veinray.cluster.connection import restore_home
from veinray.errors import ClusterError
from veinray.io import files
from veinray.io.waiting import Wait

_PATIENCE = 120  # seconds: longer than Ray takes to declare a silent node dead


def working_nodes() -> list[dict[str, Any]]:
    """The living nodes that take work. A head with no CPUs takes none."""
    return [node for node in ray.nodes() if node["Alive"] and {"CPU", "GPU"} & set(node["Resources"])]


def node_name(node: dict[str, Any]) -> str:
    return f"{node['NodeManagerHostname']} ({node['NodeManagerAddress']}, node {node['NodeID'][:8]})"


def on_each_node(function: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
    """Each working node's answer, by its name. A node that dies meanwhile is left out."""
    calls = {
        node_name(node): _call.options(
            scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], False)
        ).remote(function, *arguments)
        for node in working_nodes()
    }
    answers, wait = {}, Wait(_PATIENCE)
    for name, call in calls.items():
        while not ray.wait([call], timeout=1)[0] and name in map(node_name, working_nodes()):
            if wait.expired(f"an answer from {name}"):
                raise ClusterError(f"{name} gave no answer in {_PATIENCE} seconds")
        try:
            answers[name] = ray.get(call, timeout=1)
        except ray.exceptions.RayError as error:
            if name in map(node_name, working_nodes()):
                raise ClusterError(f"{name} cannot run veinray; is this version installed there? {error}") from error
    return answers


@ray.remote(num_cpus=0, max_retries=1)
def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    restore_home()
    return function(*arguments)


def require_visible(urls: Sequence[str]) -> None:
    """Fail unless every node sees those of the paths that this process sees."""
    urls = [url for url in urls if not files.unseen([url])]
    for name, missing in on_each_node(files.unseen, urls).items():
        if missing := missing.keys() - files.unseen(missing).keys():  # a commit may have deleted them meanwhile
            raise ClusterError(f"{name} cannot see {min(missing)}; every node needs the same shared storage, or S3")


def assigned_device() -> str:
    """Ray masks the GPUs of an actor that has one, but not those of an actor that has none."""
    return "cuda" if ray.get_gpu_ids() else "cpu"
