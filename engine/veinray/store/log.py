"""The Delta Lake log, which says which segments make up each version. It records row counts and nothing from rows."""

import json
import os
import re
import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

import pyarrow as pa
from deltalake import DeltaTable, Schema
from deltalake.exceptions import DeltaError
from deltalake.transaction import (
    AddAction,
    CommitProperties,
    PostCommitHookProperties,
    RemoveAction,
    Transaction,
    create_table_with_add_actions,
)

from veinray.errors import DamageError, GalleryError, UsageError
from veinray.io import files, s3
from veinray.results import Operation
from veinray.store.folder import LOG, Folder
from veinray.store.segments import Segment, schema_of
from veinray.store.snapshot import Snapshot, State


class Log:
    _process: int | None = None  # the one that started deltalake's threads, which a fork does not copy

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._latest: Snapshot | None = None
        self._stamp: tuple[int, int] | None = None

    def latest(self) -> Snapshot | None:
        """The newest version, or None if nothing has been committed. It costs three lookups when nothing is new."""
        if Log._process not in (None, os.getpid()):
            raise UsageError(
                "this process was forked from one that had used a gallery, and deltalake would hang in it; start "
                "processes with multiprocessing's 'spawn' or 'forkserver', or fork before the first use of a gallery"
            )
        self._folder.revalidate(LOG)
        known = self._latest
        if (
            known
            and self._stamp == self._stamp_of(known.version)
            and not files.exists(self._folder / _entry(known.version + 1))
        ):
            return known
        if not any(name.endswith(".json") for name in self._folder.names(LOG)):
            return None
        with self._reading():
            table = self._table()
            adds = pa.table(table.get_add_actions(flatten=True)).select(["path", "num_records", "size_bytes"])
            segments = [Segment(*add.values()) for add in adds.to_pylist()]
        return self.remember(table.version(), segments)

    def remember(self, version: int, segments: Iterable[Segment]) -> Snapshot:
        """Take this for the newest version. A writer knows its own commit's segments, and need not list them again."""
        with self._reading():
            state = State.from_dict(self._record(version)["state"])
        latest = Snapshot(version, tuple(sorted(segments, key=lambda segment: segment.name)), state)
        if latest.rows != latest.state.templates:
            raise self._folder.damage(LOG, f"lists {latest.rows} templates but counts {latest.state.templates}")
        self._latest, self._stamp = latest, self._stamp_of(latest.version)
        return latest

    def state_since(self, version: int) -> tuple[int, State | None]:
        """The newest version from this one on, and its state, without listing its segments. It may be out of date."""
        self._folder.revalidate(LOG)
        step = 1
        while step:
            if files.exists(self._folder / _entry(version + step)):
                version, step = version + step, step * 2
            else:
                step //= 2
        if version < 0:
            return version, None
        with self._reading(_entry(version)):
            return version, State.from_dict(self._record(version)["state"])

    def confirm_latest(self, snapshot: Snapshot | None) -> bool:
        """Whether this is the newest version by a listing that is known to be current.

        `latest` relies on a missing file, and NFS may answer that from its cache. A listing that shows a file
        which was written just before it is no older than that file.
        """
        marker = f"{LOG}/.{secrets.token_hex(6)}.marker"
        self._folder.write(marker, b"", durable=False)
        try:
            names = self._folder.names(LOG)
        finally:
            self._folder.delete(marker)
        versions = [int(match[1]) for name in names if (match := re.fullmatch(rf"{LOG}/(\d+)\.json", name))]
        return marker in names and max(versions, default=None) == (snapshot.version if snapshot else None)

    def commit(self, base: Snapshot, draft: Snapshot, operation: str, added: int, removed: int) -> None:
        """Make `draft` the version after `base`. It fails if another commit came first."""
        now, version = int(time.time() * 1000), base.version + 1
        old, new = set(base.segments), set(draft.segments)
        adds = [AddAction(s.name, s.size, {}, now, True, json.dumps({"numRecords": s.rows})) for s in new - old]
        removes = [RemoveAction(s.name, True, now, s.size, {}) for s in old - new]
        record = {"operation": operation, "added": added, "removed": removed, "state": draft.state.to_dict()}
        options: dict[str, Any] = {
            "schema": Schema.from_arrow(schema_of(draft.state.columns)),
            "commit_properties": CommitProperties(
                {"veinray": json.dumps(record)}, 0, [Transaction("gallery", version)]
            ),
            "post_commithook_properties": PostCommitHookProperties(cleanup_expired_logs=False),
        }
        try:
            if version and draft.state.columns != base.state.columns:  # only an overwrite may change the schema
                self._table(base.version).create_write_transaction([*adds], "overwrite", **options)
            elif version:
                self._table(base.version).create_write_transaction([*adds, *removes], "append", **options)
            else:
                create_table_with_add_actions(**self._location(), add_actions=adds, **options)
        except (DeltaError, OSError) as error:
            raise GalleryError(f"{self._folder.url}: the commit failed: {error}") from error
        for name in (_entry(version), _entry(version).replace("json", "checkpoint.parquet"), f"{LOG}/_last_checkpoint"):
            if not self._folder.remote and files.exists(self._folder / name):
                self._folder.secure(name)
        self._folder.sync(LOG)

    def history(self, latest: Snapshot) -> Iterator[Operation]:
        for version in range(latest.version + 1):
            with self._reading(_entry(version)):
                record = self._record(version)
                when = datetime.fromtimestamp(record["time"] / 1000, UTC).isoformat(timespec="seconds")
                counts = record["added"], record["removed"], record["state"]["subjects"], record["state"]["templates"]
            yield Operation(version, when, record["operation"], *counts)

    def _location(self) -> dict[str, Any]:
        """For every call into deltalake. It gets a URL, because it reads % and # in a plain path as if it were one."""
        Log._process = os.getpid()
        if self._folder.remote:
            return {"table_uri": "s3://" + quote(self._folder.url[5:]), "storage_options": {"AWS_REGION": s3.region()}}
        return {"table_uri": "file://" + quote(self._folder.url)}

    def _table(self, version: int | None = None) -> DeltaTable:
        return DeltaTable(**self._location(), version=version)

    def _stamp_of(self, version: int) -> tuple[int, int]:
        """The entry's time and size, which change if the folder is replaced, say by a backup."""
        entry = files.stat(self._folder / _entry(version))
        return entry.mtime_ns, entry.size

    def _record(self, version: int) -> dict[str, Any]:
        actions = [json.loads(line) for line in self._folder.read(_entry(version)).splitlines()]
        commit: dict[str, Any] = next((action["commitInfo"] for action in actions if "commitInfo" in action), {})
        if "veinray" not in commit:
            raise self._folder.damage(_entry(version), "was not written by veinray")
        return json.loads(commit["veinray"]) | {"time": commit["timestamp"]}

    @contextmanager
    def _reading(self, name: str = LOG) -> Iterator[None]:
        try:
            yield
        except (DeltaError, ValueError, KeyError, TypeError, FileNotFoundError) as error:
            raise self._name_damage(name, error) from error

    def _name_damage(self, name: str, error: Exception) -> DamageError:
        for entry in sorted(self._folder.names(LOG)) if name == LOG else []:
            if entry.endswith(".json"):
                with self._reading(entry):
                    self._record(int(entry[len(LOG) + 1 :][:20]))
        return self._folder.damage(name, f"cannot be read ({error})")


def _entry(version: int) -> str:
    return f"{LOG}/{version:020}.json"
