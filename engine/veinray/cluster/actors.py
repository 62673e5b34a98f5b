"""Workers as Ray actors: one to each core, feeding one network actor on each GPU if there are any."""

import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import chain, count
from typing import Any

import ray

from veinray.cluster.compute import LOCAL, Compute
from veinray.cluster.connection import restore_home
from veinray.cluster.gpus import network_share, usable_gpus
from veinray.cluster.group import PATIENCE, ActorGroup, ActorLostError
from veinray.cluster.nodes import assigned_device, require_visible, working_nodes
from veinray.errors import ClusterError
from veinray.kernels.arrays import Array, Grey
from veinray.kernels.threads import ordered_map
from veinray.settings import Settings
from veinray.templates.network import Network, load_network
from veinray.templates.weights import Weights
from veinray.workers.worker import Item, Result, Worker

_BATCH_TRIES, _ITEM_TRIES = 2, 3  # before a batch is split, and before one item is blamed
_MAX_LOST_IN_A_ROW = 4  # more than that is the cluster's fault, not the items'
_RESIZE_EVERY = 2  # seconds between looks for nodes that have joined


class NetworkActor:
    """The network, on the GPU that Ray pinned it to."""

    def __init__(self, weights: Weights) -> None:
        self._weights = weights

    @cached_property
    def _network(self) -> Network:
        return load_network(self._weights, assigned_device())

    def ready(self) -> None:
        _ = self._network

    def forward(self, images: Grey) -> Array:
        return self._network(images)


class WorkerActor:
    def __init__(self, settings: Settings, weights: Weights) -> None:
        restore_home()
        self._settings, self._worker = settings, Worker(settings, lambda: load_network(weights))

    def ready(self) -> None:
        pass

    def run(self, task: Callable[..., Any], batch: list[Any], shared: Any, gpu: Any) -> Any:
        def forward(images: Grey) -> Array:
            return ray.get(gpu.forward.remote(images), timeout=PATIENCE)

        return task(self._worker if gpu is None else Worker(self._settings, lambda: forward), batch, shared)


_NETWORK = ray.remote(num_cpus=0)(NetworkActor)
_WORKER = ray.remote(num_cpus=1)(WorkerActor)


class ActorPool:
    longest_task = 60.0  # which is what the death of a worker, or of the driver, may cost each worker

    def __init__(self, compute: Compute, settings: Settings, weights: Weights | None) -> None:
        stored = ray.put(weights)  # each node fetches them once, from here and not from the internet
        self._compute, self._extracts = compute, bool(weights)
        self._workers = ActorGroup("a worker with 1 CPU", lambda: _WORKER.remote(settings, stored), calls_each=1)
        self._networks = ActorGroup(
            f"a worker with {compute.gpu_fraction:g} GPU",
            lambda: _NETWORK.options(num_gpus=network_share(compute)).remote(stored),
        )
        self.size = self._network_count = 0
        self._lost = count(1)
        self._maps: list[Any] = []  # those under way, of which only the newest may start a batch
        self._turn = threading.Condition()
        self._grow()

    @property
    def memory_each(self) -> float:
        nodes = (node["Resources"] for node in working_nodes())
        return min((node.get("memory", math.inf) / node["CPU"] for node in nodes if node.get("CPU")), default=math.inf)

    def map(
        self,
        task: Callable[[Worker, list[Item], Any], Result],
        batches: Iterable[list[Item]],
        shared: Any,
        lost: Callable[[Item, str], Result],
    ) -> Iterator[Result]:
        stored, rest = ray.put(shared), iter(batches)

        def run(batch: list[Item], tries: int = _BATCH_TRIES) -> list[Result]:
            with self._turn:
                self._turn.wait_for(lambda: self._maps[-1] is stored)
            with suppress(ActorLostError):
                result = self._run(task, batch, stored, tries if len(batch) > 1 else _ITEM_TRIES)
                self._lost = count(1)
                return [result]
            if len(batch) > 1:
                return run(batch[: len(batch) // 2], 1) + run(batch[len(batch) // 2 :], 1)
            if next(self._lost) > _MAX_LOST_IN_A_ROW:
                raise ClusterError("workers die whatever they are given; see the Ray logs on the nodes")
            return [lost(batch[0], "it killed the worker that read it, each time")]

        self._maps.append(stored)
        try:
            for first in rest:  # one turn for each size that the pool has
                for results in ordered_map(run, chain([first], self._until_grown(rest)), self.size, self.close):
                    yield from results
        finally:
            with self._turn:
                self._maps.remove(stored)
                self._turn.notify_all()

    def close(self) -> None:
        self._workers.close()
        self._networks.close()

    def _run(self, task: Callable[..., Any], batch: list[Any], shared: Any, tries: int) -> Any:
        """A worker passes on the death of the network actor that it called, which that actor's group then sees."""

        def on_worker(network: Any) -> Any:
            return self._workers.call(lambda worker: ray.get(worker.run.remote(task, batch, shared, network)), tries)

        return self._networks.call(on_worker, tries) if self._network_count else on_worker(None)

    def _grow(self) -> None:
        """Ask for an actor for each core and GPU. Those that others hold start when they are free, if ever."""
        resources = ray.cluster_resources()
        workers = max(self.size, self._compute.workers or int(resources.get("CPU", 1)), 1)
        gpus = usable_gpus(self._compute) if self._extracts else 0
        networks = max(self._network_count, gpus * int(1 / self._compute.gpu_fraction + 1e-6))
        self._networks.add(networks - self._network_count)
        self._workers.add(workers - self.size)
        self.size, self._network_count, self._grown_at = workers, networks, time.monotonic()

    def _until_grown(self, batches: Iterator[list[Item]]) -> Iterator[list[Item]]:
        size = self.size
        for batch in batches:
            yield batch
            if time.monotonic() - self._grown_at > _RESIZE_EVERY:
                self._grow()
            if self.size > size:
                return


@contextmanager
def actor_pool(
    compute: Compute, settings: Settings, weights: Weights | None, needed: Sequence[str]
) -> Iterator[ActorPool]:
    if compute.address not in (None, LOCAL):
        require_visible(needed)
    pool = ActorPool(compute, settings, weights)
    try:
        yield pool
    finally:
        pool.close()
