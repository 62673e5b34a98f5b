"""Shards as Ray actors. Every call names the segments it is about, so a replaced actor needs nothing restored."""

import math
import threading
from contextlib import suppress
from typing import Any

import ray
from ray.exceptions import GetTimeoutError, OutOfMemoryError, RayActorError, RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from veinray.cluster.compute import Compute
from veinray.cluster.connection import restore_home
from veinray.cluster.crew import PATIENCE
from veinray.cluster.nodes import assigned_device, require_visible, working_nodes
from veinray.errors import CacheError, ClusterError
from veinray.index.encoder import entry_type
from veinray.search.opening import ShardOpener, ShardPlan
from veinray.search.shards import Answer, Arguments, Method
from veinray.store.folder import Folder
from veinray.store.snapshot import Snapshot

_TRIES = 3
_WORTH_A_SHARD = 100_000  # templates: scanning fewer takes less time than asking another process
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
    return max(1, math.ceil(size / (_MEMORY_SHARE * node_memory)), min(int(cpus), snapshot.rows // _WORTH_A_SHARD))


def _in_turn(number: int) -> Any:
    """Deal shards round the nodes that take work. Ray might put an actor that needs no CPU on the head."""
    nodes = sorted(node["NodeID"] for node in working_nodes())
    return NodeAffinitySchedulingStrategy(nodes[number % len(nodes)], soft=True) if nodes else "DEFAULT"


class ShardActors:
    """The actors, which last from one version of the gallery to the next."""

    def __init__(self, compute: Compute) -> None:
        self._compute = compute
        self._actors: dict[int, Any] = {}
        self._homes: dict[str, int] = {}
        self._lock = threading.Lock()

    def over(self, folder: Folder, snapshot: Snapshot) -> "RayShards":
        if not self._actors:
            require_visible([folder / snapshot.model.encoder])
        memory = min((node["Resources"].get("memory", math.inf) for node in working_nodes()), default=math.inf)
        count = self._compute.shards or shard_count(snapshot, ray.cluster_resources().get("CPU", 1), memory)
        count = min(count, len(snapshot.segments))
        # A segment stays with the actor that has it open; a new one goes to the lightest.
        homes = self._homes if len(set(self._homes.values())) == count else {}
        loads, self._homes = [0] * count, {}
        for segment in sorted(
            snapshot.segments, key=lambda segment: (homes.get(segment.name, count) >= count, -segment.rows)
        ):
            home = homes.get(segment.name, count)
            self._homes[segment.name] = home = home if home < count else loads.index(min(loads))
            loads[home] += segment.rows
        numbers = sorted(set(self._homes.values()))
        for number in set(self._actors) - set(numbers):
            self.dismiss(number, self._actors[number])
        parts = [tuple(s for s in snapshot.segments if self._homes[s.name] == number) for number in numbers]
        self.started(*numbers)  # now, before extraction takes the GPUs that are left
        return RayShards(self, [ShardPlan.of(folder, snapshot, p, n) for n, p in zip(numbers, parts, strict=True)])

    def started(self, *numbers: int) -> list[Any]:
        """These shards' actors. Those that are missing start side by side."""
        with self._lock:
            new = {number: self._start(number) for number in numbers if number not in self._actors}
            self._actors |= new
            for number, actor in new.items():
                with suppress(RayActorError):  # the next call finds out, and replaces it
                    try:
                        ray.get(actor.ready.remote(), timeout=PATIENCE)
                    except GetTimeoutError as error:
                        for unplaced in new:
                            ray.kill(self._actors.pop(unplaced))
                        raise ClusterError(f"the cluster has no room for shard {number}") from error
            return [self._actors[number] for number in numbers]

    def _start(self, number: int) -> Any:
        """Searching takes up to half the GPUs, and extraction the rest."""
        gpus = 0 if self._compute.device == "cpu" else int(ray.cluster_resources().get("GPU", 0)) // 2
        place = {"num_gpus": 1} if number < gpus else {"scheduling_strategy": _in_turn(number)}
        return _SHARD.options(**place).remote()

    def dismiss(self, number: int, actor: Any) -> None:
        with self._lock, suppress(RayError):
            if self._actors.get(number) is actor:
                ray.kill(self._actors.pop(number))

    def close(self) -> None:
        for number, actor in list(self._actors.items()):
            self.dismiss(number, actor)


class RayShards:
    """The actors over one version."""

    def __init__(self, actors: ShardActors, plans: list[ShardPlan]) -> None:
        self._actors, self.plans = actors, plans

    def each(
        self, method: Method[Arguments, Answer], /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> list[Answer]:
        def send(plan: ShardPlan) -> tuple[Any, Any]:
            (actor,) = self._actors.started(plan.number)
            return actor, actor.call.remote(plan, method, args, kwargs)

        def receive(plan: ShardPlan, actor: Any, call: Any, tries: int = _TRIES) -> Any:
            try:
                return ray.get(call)
            except RayTaskError as error:
                raise error.cause from error
            except (RayActorError, OutOfMemoryError) as error:
                self._actors.dismiss(plan.number, actor)
                if tries == 1:
                    raise ClusterError(
                        f"shard {plan.number} keeps dying, and part of a gallery gives no answer"
                    ) from error
                return receive(plan, *send(plan), tries - 1)

        return [receive(plan, *sent) for plan, sent in [(plan, send(plan)) for plan in self.plans]]
