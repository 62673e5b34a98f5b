"""Who may write when. A lease is a small file that its holder keeps rewriting, so it works on any shared storage.

To take one, write it and then look for rivals: of two processes that do so at once, at least one sees the other.

- `write` is shared. It is held by anyone who has files in the gallery that no commit names yet.
- `commit` is held by one writer at a time, while it makes the next version.
- `exclusive` waits for every `write` to end and keeps new ones out.
- `record` is shared, and waits for nothing. It is held while a file is added to the audit trail.
- `tidy` is held by one process at a time, while it rewrites the audit trail; `keys` likewise, while it adds a key.
"""

import hashlib
import os
import random
import secrets
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Literal

import psutil

from veinray.errors import BusyError, GalleryError
from veinray.io import files
from veinray.io.waiting import Wait
from veinray.store.folder import LEASES, Folder

Kind = Literal["write", "commit", "exclusive", "record", "tidy", "keys"]

_RIVAL: dict[Kind, Kind] = {
    "write": "exclusive",
    "commit": "commit",
    "exclusive": "exclusive",
    "tidy": "tidy",
    "keys": "keys",
}
_HEARTBEAT = 10  # seconds
_EXPIRY = 90  # for a holder on another machine; one on this machine is gone as soon as its process is
_PATIENCE = 300  # for a rival's lease: about as long as it takes to index a million templates on two cores
WRITER_PATIENCE = 60  # how long an exclusive lease waits for writers, while it keeps all others out
_ACTIVITY: dict[Kind, str] = {
    "write": "writing to",
    "commit": "committing to",
    "exclusive": "erasing or re-extracting",
    "record": "writing the audit trail of",
    "tidy": "rewriting the audit trail of",
    "keys": "adding a key to",
}


class Leases:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._thread = threading.local()

    @property
    def held(self) -> dict[Kind, str]:
        """The files of this thread's leases."""
        return vars(self._thread).setdefault("held", {})

    @contextmanager
    def hold(self, kind: Kind, patience: float | None = None) -> Iterator[str]:
        """Yields the lease's file name. A thread that holds this kind, or the exclusive one, reuses it."""
        if name := self.held.get(kind) or self.held.get("exclusive"):
            yield name
            return
        name, stop = _new_name(kind), threading.Event()
        heartbeat = threading.Thread(target=self._renew, args=(name, stop), daemon=True)
        try:
            self._take(name, _RIVAL[kind], Wait(_PATIENCE if patience is None else patience))
            heartbeat.start()
            self.held[kind] = name
            if kind == "exclusive":
                wait = Wait(WRITER_PATIENCE)
                while writers := self._others("write", name):
                    self._pause(wait, "write", writers[0])
            yield name
        finally:
            stop.set()
            if heartbeat.is_alive():
                heartbeat.join()
            self.held.pop(kind, None)
            with suppress(OSError):  # a read-only gallery never had the file, and one that is left expires
                self._folder.delete(name)

    @contextmanager
    def announce(self, kind: Kind) -> Iterator[None]:
        """Hold a lease that has no rival, for a moment."""
        self._folder.write(name := _new_name(kind), b"", durable=False)
        try:
            yield
        finally:
            self._folder.delete(name)

    def outlast(self, kind: Kind, own: str) -> None:
        """Wait until the leases of a kind that are held now have ended. New ones may be taken meanwhile."""
        held, wait = set(self._others(kind, own)), Wait(_PATIENCE)
        while held:
            self._pause(wait, kind, min(held))
            held &= set(self._others(kind, own))

    def confirm(self) -> None:
        """A process that was stopped for long may have been taken for dead, and its files deleted."""
        if not all(files.exists(self._folder / name) for name in self.held.values()):
            raise self._lost()

    def other_writers(self) -> bool:
        """Whoever waits behind an exclusive lease puts a lease file there at each try, and writes nothing else."""
        self.confirm()
        return "exclusive" not in self.held and bool(self._others("write", self.held["write"]))

    def _take(self, name: str, rival: Kind, wait: Wait) -> None:
        while True:
            self._folder.write(name, b"", durable=False)
            if not (rivals := self._others(rival, name)):
                return
            self._folder.delete(name)
            self._pause(wait, rival, rivals[0])

    def _pause(self, wait: Wait, kind: Kind, lease: str) -> None:
        """The pause is random, so that two rivals do not keep trying at the same moments."""
        machine, pid = [*lease.split("."), "", ""][1:3]
        holder = f"process {pid} on {'this' if machine == _machine() else 'another'} machine"
        awaited = f"{holder}, which is {_ACTIVITY[kind]} {self._folder.url}"
        if wait.expired(awaited):
            raise BusyError(f"gave up waiting for {awaited}; try again when it ends, or stop it")
        time.sleep(random.uniform(0.02, 0.2))

    def _lost(self) -> GalleryError:
        return GalleryError(f"{self._folder.url}: this process stalled and lost its lease; run the command again")

    def _renew(self, name: str, stop: threading.Event) -> None:
        while not stop.wait(_HEARTBEAT):
            with suppress(OSError, GalleryError):  # `confirm` reports a lease that lapsed
                if files.exists(self._folder / name):
                    self._folder.write(name, b"", durable=False)

    def _others(self, kind: Kind, own: str) -> list[str]:
        """The live leases of a kind. Dead ones of any kind are removed. Times are the storage's, never this clock's."""
        entries = {f"{LEASES}/{entry.base_name}": entry for entry in files.children(self._folder / LEASES)}
        if own not in entries:  # so the listing says nothing of the others either
            raise self._lost()
        now, live = entries[own].mtime_ns, []
        for name, entry in entries.items():
            fields = entry.base_name.split(".")
            if len(fields) == 5 and fields[1] == _machine():
                dead = _process(int(fields[2])) != f"{fields[2]}.{fields[3]}"
            else:
                dead = now - (entry.mtime_ns or now) > _EXPIRY * 10**9
            if dead:
                self._folder.delete(name)
            elif fields[0] == kind and name != own:
                live.append(name)
        return live


def _new_name(kind: Kind) -> str:
    return f"{LEASES}/{kind}.{_machine()}.{_process(os.getpid())}.{secrets.token_hex(4)}"


@cache
def _machine() -> str:
    """Identifies the scope in which process IDs are unique: one boot of one host, in one container."""
    identity = socket.gethostname()
    with suppress(OSError):
        identity += Path("/proc/sys/kernel/random/boot_id").read_text() + os.readlink("/proc/self/ns/pid")
    return hashlib.sha256(identity.encode()).hexdigest()[:12]


def _process(pid: int) -> str | None:
    """A living process's ID and its start in seconds after boot, since IDs are reused."""
    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return None
        return f"{pid}.{round((process.create_time() - psutil.boot_time()) * 100) // 100}"
    except psutil.NoSuchProcess:
        return None
