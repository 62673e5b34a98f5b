"""Interchangeable Ray actors. This is the one place that waits for actors, replaces dead ones and retries calls."""

import logging
import math
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import ray
from ray.exceptions import ObjectLostError, OutOfMemoryError, RayActorError, RayError, RayTaskError

from veinray.errors import ClusterError
from veinray.io.waiting import Wait

_T = TypeVar("_T")

PATIENCE = 300  # seconds with no actor running: an autoscaler needs about as long to add a node
_STARTS = 3  # tries to start one actor
_STOP = 5  # seconds for a killed actor's start to be called off
_POLL = 0.25  # seconds between looks at the clock while no actor is running
_DEATHS = (RayActorError, OutOfMemoryError, ObjectLostError)  # a large answer is lost with the node that held it


class ActorLostError(ClusterError):
    """Each try of a call ended in the death of its actor."""


class GroupClosedError(ClusterError):
    """The group was closed before a call could be made."""


@dataclass(eq=False)
class _Member:
    actor: Any
    starter: threading.Thread | None = None
    running: bool = False
    calls: int = 0


class ActorGroup:
    """Calls go to the least busy of the actors that are running. One that Ray cannot place is never chosen."""

    def __init__(self, name: str, start: Callable[[], Any], calls_each: float = math.inf) -> None:
        """`start` makes an actor that has a `ready` method. `name` is for messages, as in "a worker with 1 CPU"."""
        self._name, self._start, self._calls_each = name, start, calls_each
        self._members: list[_Member] = []
        self._changed = threading.Condition()
        self.failure: ClusterError | None = None  # once set, every call fails with it
        self._wait: Wait | None = None  # shared by all callers, so that it is announced once

    def add(self, count: int = 1, starts: int = _STARTS) -> None:
        """Ask Ray for more actors, without waiting for them."""
        for _ in range(count):
            with self._changed:
                if self.failure:
                    return
                self._members.append(member := _Member(self._start()))
                member.starter = threading.Thread(target=self._await_start, args=(member, starts), daemon=True)
                member.starter.start()

    def call(self, use: Callable[[Any], _T], tries: int = 1) -> _T:
        """`use(actor)`, which should get the answer of a remote call. If the actor dies, it is replaced."""
        for attempt in range(tries):
            # An actor that died idle, as all on a lost node do, may use up only the first try.
            member = self._take_living() if attempt else self._take()
            try:
                return use(member.actor)
            except RayTaskError as error:
                raise error.cause from error
            except _DEATHS:
                self._replace(member)
            finally:
                self._release(member)
        raise ActorLostError(f"{self._name} died in each of {tries} tries")

    def close(self) -> None:
        with self._changed:
            self._fail(GroupClosedError(f"{self._name} was stopped"))
            members, self._members = self._members, []
        for member in members:
            with suppress(RayError):
                ray.kill(member.actor)
        for starter in filter(None, (member.starter for member in members)):
            starter.join(_STOP)  # a thread that is still inside Ray can crash the interpreter's exit

    def _fail(self, failure: ClusterError) -> None:
        with self._changed:
            self.failure = self.failure or failure
            self._changed.notify_all()

    def _await_start(self, member: _Member, starts: int) -> None:
        try:
            ray.get(member.actor.ready.remote())
        except Exception as error:
            if starts > 1 and isinstance(error, _DEATHS) and not isinstance(error, RayTaskError):
                self._replace(member, starts - 1)
            else:
                self._fail(ClusterError(f"{self._name} could not start: {getattr(error, 'cause', None) or error}"))
            return
        with self._changed:
            member.running, self._wait = True, None
            self._changed.notify_all()

    def _take(self) -> _Member:
        with self._changed:
            while not self.failure:
                running = (member for member in self._members if member.running)
                if member := min(running, key=lambda member: member.calls, default=None):
                    if member.calls < self._calls_each:
                        member.calls += 1
                        return member
                    self._changed.wait()
                    continue
                self._wait = self._wait or Wait(PATIENCE)
                if self._wait.expired(f"the cluster to place {self._name}"):
                    self._fail(ClusterError(f"the cluster had no room for {self._name} in {PATIENCE} seconds"))
                self._changed.wait(_POLL)
            raise self.failure

    def _take_living(self) -> _Member:
        while True:
            member = self._take()
            try:
                ray.get(member.actor.ready.remote())
                return member
            except _DEATHS:
                self._replace(member)

    def _release(self, member: _Member) -> None:
        with self._changed:
            member.calls -= 1
            self._changed.notify_all()

    def _replace(self, member: _Member, starts: int = _STARTS) -> None:
        with self._changed:
            if member not in self._members:  # another call has met its death already
                return
            self._members.remove(member)
            self._changed.notify_all()
        logging.getLogger("veinray").warning("Replacing %s, which died or lost its node.", self._name)
        ray.kill(member.actor)
        self.add(1, starts)
