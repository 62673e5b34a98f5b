"""Collecting audit records in memory, and writing them twice a second from a thread of their own."""

import logging
import threading
import time
from collections import deque
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from veinray.errors import GalleryError, ReadOnlyError, VeinrayError
from veinray.store.folder import Folder
from veinray.store.labels import Labels
from veinray.store.log import Log
from veinray.store.snapshot import Snapshot
from veinray.store.trail import RECORDS, Trail, with_ids

FIELDS = RECORDS.remove(0)  # what callers give: all but the ID
IDS = ("subject", "other")

_WRITE_EVERY = 0.5  # seconds, which leaves as long again for the write before a record is a second old
_TIDY_EVERY = 60  # seconds
_MOST_WAITING = 1_000_000  # records kept for another try while storage fails
_READ_ONLY = "it is read-only here, so searches of it are not recorded in its audit trail"
_LOG = logging.getLogger("veinray")


class Recorder:
    def __init__(self, folder: Folder, log: Log, labels: Labels) -> None:
        self.trail = Trail(folder)
        self._url, self._log, self._labels = folder.url, log, labels
        self._rows: deque[tuple[Any, ...]] = deque()
        self._tables: deque[pa.Table] = deque()
        self._scheduling, self._writing = threading.Lock(), threading.Lock()
        self._scheduled = self._failing = False
        self._next_tidy = 0.0

    def add(self, *values: Any) -> None:
        """One record, with the values of `FIELDS`."""
        self._rows.append(values)
        self._schedule()

    def add_columns(self, columns: Sequence[Any]) -> None:
        self._tables.append(with_ids(pa.Table.from_arrays(columns, schema=FIELDS)))
        self._schedule()

    def flush(self) -> None:
        """Write what is waiting. A failure is logged and not raised, since what was recorded has already happened."""
        with self._writing:
            tables = [self._tables.popleft() for _ in range(len(self._tables))]
            if rows := [self._rows.popleft() for _ in range(len(self._rows))]:
                tables.append(with_ids(pa.Table.from_arrays(list(zip(*rows, strict=True)), schema=FIELDS)))
            if not tables:
                return
            records = pa.concat_tables(tables)
            try:
                self._write(records)
            except ReadOnlyError:
                self._warn(_READ_ONLY)
                return
            except (VeinrayError, OSError) as error:
                self._tables.append(records.slice(max(len(records) - _MOST_WAITING, 0)))
                self._warn(f"its audit trail cannot be written, so records wait in memory ({error})")
                return
            self._failing = False

    def try_writing(self) -> None:
        """Give now the warning that the first record would."""
        try:
            with self.trail.leases.announce("record"):
                pass
        except GalleryError as error:
            self._warn(
                _READ_ONLY if isinstance(error, ReadOnlyError) else f"its audit trail cannot be written ({error})"
            )

    def _write(self, records: pa.Table) -> None:
        """An erasure commits, waits for every `record` lease that it sees, and then takes its IDs out of the trail.

        So either this file is there by then, or the version that is read here already shows the erasure.
        """
        if self._log.latest() is None:  # the gallery was deleted, and is not to be made again
            return
        with self.trail.leases.announce("record"):
            if latest := self._log.latest():
                self.trail.add(self._without_erased(records, latest))

    def _without_erased(self, records: pa.Table, latest: Snapshot) -> pa.Table:
        stale = pc.less(records["gallery_version"], latest.state.last_erasure)
        for column in IDS:
            if named := set(records[column].filter(stale).drop_null().to_pylist()):
                present = self._labels.find(latest.segments, subject=named)["subject"]
                records = blanked(records, column, pc.and_not(stale, pc.is_in(records[column], present)))
        return records

    def _warn(self, problem: str) -> None:
        if not self._failing:
            _LOG.warning("%s: %s.", self._url, problem)
        self._failing = True

    def _schedule(self) -> None:
        with self._scheduling:
            if not self._scheduled:
                # Not a daemon, so that Python waits for the last write before it exits.
                threading.Thread(target=self._write_soon, name="veinray-audit", daemon=False).start()
                self._scheduled = True

    def _write_soon(self) -> None:
        main = threading.main_thread()
        main.join(_WRITE_EVERY)  # it returns as soon as the program ends
        with self._scheduling:
            self._scheduled = False
        self.flush()
        if self._failing and self._tables and main.is_alive():
            self._schedule()
        elif not self._failing and time.monotonic() >= self._next_tidy:
            self._next_tidy = time.monotonic() + _TIDY_EVERY
            try:
                self.trail.tidy()
            except ReadOnlyError:
                pass
            except (VeinrayError, OSError) as error:
                _LOG.warning("%s: its audit trail cannot be tidied (%s).", self._url, error)


def blanked(records: pa.Table, column: str, mask: pa.Array) -> pa.Table:
    at = RECORDS.get_field_index(column)
    return records.set_column(at, RECORDS.field(at), pc.if_else(mask, pa.scalar(None, pa.string()), records[column]))
