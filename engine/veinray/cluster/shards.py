"""Shards as Ray actors. Every call names the segments it is about, so a replaced actor needs nothing restored."""

import logging
import math
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from veinray.cluster.compute import Compute
from veinray.cluster.connection import restore_home
from veinray.cluster.gpus import shard_shares, usable_gpus
from veinray.cluster.group import ActorGroup, ActorLostError, GroupClosedError
from veinray.cluster.nodes import assigned_device, require_visible, working_nodes
from veinray.errors import CacheError, ClusterError
from veinray.kernels.threads import ordered_map
from veinray.search.opening import ShardOpener, ShardPlan
from veinray.search.shards import Answer, Arguments, Method
from veinray.stages.catalogue import entry_type
from veinray.stages.descriptor import Descriptor
from veinray.store.folder import Folder
from veinray.store.snapshot import Snapshot

_TRIES = 3
_MIN_SHARD_ROWS = 100_000  # templates: scanning fewer takes less time than asking another process
_MIN_SCAN_FOR_GPU = 20_000_000  # bytes: two milliseconds of a core
_MEMORY_SHARE = 0.5  # of the smallest node's


class ShardActor:
    def __init__(self) -> None:
        restore_home()
        self._opener = ShardOpener(assigned_device())

    def ready(self) -> None:
        pass

    def call(
        self, plan: ShardPlan, method: Method[..., Answer], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Answer:
        try:
            return method(self._opener.open(plan), *args, **kwargs)
        except CacheError:
            self._opener.forget()
            raise


_SHARD = ray.remote(num_cpus=0)(ShardActor)  # extraction actors may hold every core, and the two take turns


def shard_count(snapshot: Snapshot, cpus: float, node_memory: float) -> int:
    """Enough for the caches to stay in memory, and for the cores to share a long scan."""
    size = snapshot.rows * entry_type(snapshot.state.settings).itemsize
    return max(1, math.ceil(size / (_MEMORY_SHARE * node_memory)), min(int(cpus), snapshot.rows // _MIN_SHARD_ROWS))


def _round_robin(number: int) -> Any:
    """Spread shards over the nodes that take work. Ray might put an actor that needs no CPU on the head."""
    nodes = sorted(node["NodeID"] for node in working_nodes())
    return NodeAffinitySchedulingStrategy(nodes[number % len(nodes)], soft=True) if nodes else "DEFAULT"


def gpu_pays(snapshot: Snapshot, shards: int) -> bool:
    """Whether a shard's scan for one probe is long enough to be worth moving to a GPU."""
    vector = entry_type(snapshot.state.settings)[Descriptor.name]
    scanned = vector.itemsize // 4 if snapshot.state.settings.descriptor.whitened else vector.itemsize  # 2-bit codes
    return snapshot.rows * scanned >= _MIN_SCAN_FOR_GPU * shards


def _start_shard(number: int, on_gpu: bool) -> Any:
    """A replacement whose GPU has been taken meanwhile runs on the CPU, and does not wait for it."""
    shares = shard_shares() if on_gpu else []
    place = {"num_gpus": shares[0]} if shares else {"scheduling_strategy": _round_robin(number)}
    return _SHARD.options(**place).remote()


class ShardActors:
    """The actors, which last from one version of the gallery to the next. Each is a group of one."""

    def __init__(self, compute: Compute) -> None:
        self._compute = compute
        self._groups: dict[int, ActorGroup] = {}
        self._shard_of: dict[str, int] = {}  # by segment
        self._want_gpus = False
        self._lock = threading.Lock()

    def over(self, folder: Folder, snapshot: Snapshot) -> "RayShards":
        if not self._groups:
            require_visible([folder / snapshot.model.encoder])
        memory = min((node["Resources"].get("memory", math.inf) for node in working_nodes()), default=math.inf)
        count = self._compute.shards or shard_count(snapshot, ray.cluster_resources().get("CPU", 1), memory)
        self._assign(snapshot, min(count, len(snapshot.segments)))
        numbers = sorted(set(self._shard_of.values()))
        asked = self._compute.device == "cuda"
        if usable_gpus(self._compute) and not self._want_gpus and (asked or gpu_pays(snapshot, len(numbers))):
            self._want_gpus = True
            self.close()  # any that are running, on CPUs, since the gallery was smaller
        for number in set(self._groups) - set(numbers):
            self._stop(number)
        for number in self._start(*numbers):
            self.call(number, lambda actor: None)  # wait for it now, before extraction takes the GPUs that are left
        parts = {number: [s for s in snapshot.segments if self._shard_of[s.name] == number] for number in numbers}
        return RayShards(self, [ShardPlan.of(folder, snapshot, part, number) for number, part in parts.items()])

    def call(self, number: int, use: Callable[[Any], Answer]) -> Answer:
        while True:
            group = self._start(number)[number]
            try:
                with suppress(GroupClosedError):  # another thread closed the gallery, so the shard starts again
                    return group.call(use, _TRIES)
            except ActorLostError as error:
                raise ClusterError(f"shard {number} keeps dying, and part of a gallery gives no answer") from error
            except ClusterError as error:
                if error is group.failure:  # so that the next search tries afresh
                    self._stop(number)
                raise

    def close(self) -> None:
        for number in list(self._groups):
            self._stop(number)

    def _assign(self, snapshot: Snapshot, count: int) -> None:
        """A segment stays with the shard that has it open; a new one goes to the shard with the fewest rows."""
        kept = self._shard_of if set(self._shard_of.values()) == set(range(count)) else {}
        rows, self._shard_of = [0] * count, {}
        for segment in sorted(snapshot.segments, key=lambda segment: (segment.name not in kept, -segment.rows)):
            number = self._shard_of[segment.name] = kept.get(segment.name, rows.index(min(rows)))
            rows[number] += segment.rows

    def _start(self, *numbers: int) -> dict[int, ActorGroup]:
        """These shards' groups. Those that are missing start side by side."""
        with self._lock:
            new = [number for number in numbers if number not in self._groups]
            gpus = len(shard_shares()) if new and self._want_gpus else 0
            if self._compute.device == "cuda" and len(new) > gpus:
                logging.getLogger("veinray").warning(
                    "No GPU is spare for %d of the shards, so they search on CPUs.", len(new) - gpus
                )
            for rank, number in enumerate(new):
                self._groups[number] = ActorGroup(f"shard {number}", partial(_start_shard, number, rank < gpus))
                self._groups[number].add()
            return {number: self._groups[number] for number in numbers}

    def _stop(self, number: int) -> None:
        with self._lock:
            group = self._groups.pop(number, None)
        if group:
            group.close()


class RayShards:
    """The actors over one version."""

    def __init__(self, actors: ShardActors, plans: list[ShardPlan]) -> None:
        self._actors, self.plans = actors, plans

    def each(
        self, method: Method[Arguments, Answer], /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> list[Answer]:
        def ask(plan: ShardPlan) -> Answer:
            return self._actors.call(plan.number, lambda actor: ray.get(actor.call.remote(plan, method, args, kwargs)))

        return list(ordered_map(ask, self.plans, len(self.plans)))
