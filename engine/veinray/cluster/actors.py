"""Workers as Ray actors: one to each core, feeding one network actor on each GPU if there are any."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import chain, count
from typing import Any

import ray
from ray.exceptions import OutOfMemoryError, RayActorError, RayTaskError

from veinray.cluster.compute import LOCAL, Compute
from veinray.cluster.connection import restore_home
from veinray.cluster.crew import PATIENCE, Crew
from veinray.cluster.nodes import assigned_device, placement, require_visible
from veinray.errors import ClusterError
from veinray.kernels.arrays import Array, Grey
from veinray.kernels.threads import ordered_map
from veinray.settings import Settings
from veinray.templates.network import Network, load_network
from veinray.templates.weights import Weights
from veinray.workers.worker import Item, Result, Worker

_TRIES = 2  # of a batch before it is split, and of one item before it is blamed
_MAX_LOST_IN_A_ROW = 4  # more than that is the cluster's fault, not the items'


class NetworkActor:
    """VGG-16 on the GPU that Ray pinned it to."""

    def __init__(self, weights: Weights) -> None:
        self._weights = weights

    @cached_property
    def _network(self) -> Network:
        return load_network(self._weights, assigned_device())

    def placement(self) -> tuple[str, list[str]]:
        return placement()

    def load(self) -> None:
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


def start_network_actors(compute: Compute, weights: Any) -> list[Any]:
    """One for each GPU, or for each stated fraction of one. Those whose GPU is in use wait for it."""
    if compute.device == "cpu":
        return []
    gpus = int(ray.cluster_resources().get("GPU", 0))
    if not gpus and compute.device != "auto":
        raise ClusterError(f"{compute.device} was asked for, but the cluster has no GPU")
    actors = gpus * int(1 / compute.gpu_fraction + 1e-6)
    return [_start_network_actor(compute, weights) for _ in range(actors)]


def _start_network_actor(compute: Compute, weights: Any) -> Any:
    return _NETWORK.options(num_gpus=compute.gpu_fraction).remote(weights)


class ActorPool:
    def __init__(self, compute: Compute, settings: Settings, weights: Weights | None) -> None:
        stored = ray.put(weights)  # each node fetches them once, from here and not from the internet
        self.size = compute.workers or max(1, int(ray.cluster_resources().get("CPU", 1)))
        self._workers = Crew(lambda: _WORKER.remote(settings, stored), lambda actor: actor.ready.remote())
        networks = start_network_actors(compute, stored) if weights else []
        self._seats = 2 * -(-self.size // len(networks)) if networks else 0  # shards may hold half the GPUs
        self._gpus = Crew(
            lambda: _start_network_actor(compute, stored),
            lambda actor: actor.load.remote(),
            self._seats,
        )
        for actor in networks:
            self._gpus.hire(actor)
        for _ in range(self.size):
            self._workers.hire()
        self._lost = count(1)

    def map(
        self,
        task: Callable[[Worker, list[Item], Any], Result],
        batches: Iterable[list[Item]],
        shared: Any,
        lost: Callable[[Item, str], Result],
    ) -> Iterator[Result]:
        stored = ray.put(shared)

        def run(batch: list[Item]) -> list[Result]:
            for _ in range(_TRIES + (len(batch) == 1)):
                with suppress(_WorkerDiedError):
                    return [self._run(task, batch, stored)]
            if len(batch) > 1:
                return run(batch[: len(batch) // 2]) + run(batch[len(batch) // 2 :])
            if next(self._lost) > _MAX_LOST_IN_A_ROW:
                raise ClusterError("workers die whatever they are given; see the Ray logs on the nodes")
            return [lost(batch[0], "it killed the worker that read it, each time")]

        return chain.from_iterable(ordered_map(run, batches, self.size, self.close))

    def _run(self, task: Callable[..., Any], batch: list[Any], shared: Any) -> Any:
        gpu = self._gpus.take() if self._seats else None
        worker = self._workers.take()
        try:
            result = ray.get(worker.run.remote(task, batch, shared, gpu))
        except RayTaskError as error:
            if not isinstance(error.cause, RayActorError):
                raise error.cause from error
            self._gpus.replace(gpu)
            raise _WorkerDiedError from error
        except (RayActorError, OutOfMemoryError) as error:
            self._workers.replace(worker)
            raise _WorkerDiedError from error
        finally:
            self._workers.give_back(worker)
            if gpu is not None:
                self._gpus.give_back(gpu)
        self._lost = count(1)
        return result

    def close(self) -> None:
        self._workers.close()
        self._gpus.close()


class _WorkerDiedError(Exception):
    pass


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
