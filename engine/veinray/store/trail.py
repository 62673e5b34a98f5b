"""The audit trail's files. They are outside the log, so writing one takes no commit and the sweep leaves them alone.

Any process adds files. Only the holder of the `tidy` lease merges, rewrites or deletes them.
"""

import re
import secrets
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from veinray.errors import BusyError, DamageError
from veinray.store.folder import AUDIT, Folder
from veinray.store.leases import Leases
from veinray.store.segments import described

RECORDS = pa.schema(
    [
        described("id", pa.int64(), "Unique. A merge of files that was interrupted leaves some records twice."),
        described("time", pa.int64(), "Microseconds since 1970, UTC."),
        described("key", pa.string(), "The name of the service's key.", nullable=True),
        described("user", pa.string(), "The local user, where no key was used.", nullable=True),
        described("operation", pa.string(), "What was asked for."),
        described("decision", pa.string(), "What came of it.", nullable=True),
        described("subject", pa.string(), "The subject's ID at that time; null once erased.", nullable=True),
        described("other", pa.string(), "The ID before a rename, or an ambiguous search's second.", nullable=True),
        described("gallery_version", pa.int64(), "The version that was searched or made."),
    ]
)
DEFAULT_KEEP_DAYS = 365
DAY = 86_400 * 10**6  # microseconds

_KEEP_DAYS = f"{AUDIT}/keep-days"
_NAME = re.compile(rf"{AUDIT}/(\d+)-(\d+)-(\d+)-\w+\.parquet")
_FULL = 100_000  # records in a file that is merged no further
_MERGE_AT = 64  # files that merging would save


class _File(NamedTuple):
    name: str
    first: int  # the time of its earliest record
    last: int
    rows: int


def now() -> int:
    return time.time_ns() // 1000


def with_ids(records: pa.Table) -> pa.Table:
    """Consecutive from a random start, so that they compress."""
    return records.add_column(0, RECORDS.field("id"), pa.array(secrets.randbits(62) + np.arange(len(records))))


class Trail:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self.leases = Leases(folder)  # its own, so that the gallery's exclusive lease does not count as these

    def keep_days(self) -> int:
        try:
            return int(self._folder.read(_KEEP_DAYS))
        except FileNotFoundError:
            return DEFAULT_KEEP_DAYS
        except ValueError as error:
            raise self._folder.damage(_KEEP_DAYS, "holds no number") from error

    def set_keep_days(self, days: int) -> None:
        with self.leases.hold("tidy"):
            self._folder.write(_KEEP_DAYS, f"{days}\n".encode())
            self.tidy()

    def add(self, records: pa.Table) -> None:
        first, last = pc.min_max(records["time"]).as_py().values()
        self._write(f"{AUDIT}/{first}-{last}-{len(records)}-{secrets.token_hex(6)}.parquet", records)

    def read(self, since: int = 0) -> Iterator[pa.Table]:
        """The unexpired records from that time on, a file at a time. Some may come twice."""
        since = max(since, self._expiry())
        seen, listings = set[str](), 2  # one listing can miss both a merge's result and the files that it replaces
        while listings:
            listings -= 1
            for file in self._files():
                if file.name not in seen and file.last >= since:
                    seen.add(file.name)
                    try:
                        records = self._read(file.name)
                    except FileNotFoundError:
                        listings = 1
                        continue
                    yield records.filter(pc.greater_equal(records["time"], since))

    def rewrite(self, prepare: Callable[[Iterator[pa.Table]], Callable[[pa.Table], pa.Table | None]]) -> None:
        """Change every record that was written, or was being written, before this call.

        `prepare` sees those, a file at a time. It gives the change, which returns None for a file to leave.
        """
        with self.leases.hold("tidy"):
            unfinished = [name for name in self._folder.names(AUDIT) if name.endswith(".part")]
            self.leases.outlast("record", self.leases.held["tidy"])
            for name in unfinished:  # their writers were killed
                self._folder.delete(name)
            self._folder.abort_uploads(AUDIT)  # likewise; a living writer whose upload this hits tries again
            files = self._files()
            change = prepare(self._read(file.name) for file in files)
            for file in files:
                if (changed := change(self._read(file.name))) is not None:
                    self.leases.confirm()
                    self._write(file.name, changed)
            self._folder.sync(AUDIT)

    def tidy(self) -> None:
        """Delete expired records, and merge each day's small files. It leaves that to another process that is at it."""
        expiry = self._expiry()
        if not self._untidy(expiry):
            return
        with suppress(BusyError), self.leases.hold("tidy", patience=0):
            for group in self._untidy(expiry):
                kept = [self._read(file.name) for file in group if file.last >= expiry]
                self.leases.confirm()
                if kept:
                    records = pa.concat_tables(kept)
                    self.add(records.filter(pc.greater_equal(records["time"], expiry)))
                for file in group:
                    self._folder.delete(file.name)

    def _untidy(self, expiry: int) -> list[list[_File]]:
        """Groups of files, each of which is to become one file or none."""
        expiring, days = [], defaultdict[int, list[list[_File]]](lambda: [[]])
        for file in self._files():
            if file.first < expiry:
                expiring.append([file])
            elif file.rows < _FULL:
                groups = days[file.first // DAY]
                if sum(member.rows for member in groups[-1]) >= _FULL:
                    groups.append([])
                groups[-1].append(file)
        merged = [group for groups in days.values() for group in groups if len(group) > 1]
        return expiring + (merged if sum(len(group) - 1 for group in merged) >= _MERGE_AT else [])

    def _expiry(self) -> int:
        return max(now() - self.keep_days() * DAY, 0)

    def _files(self) -> list[_File]:
        self._folder.revalidate(AUDIT)
        matches = filter(None, map(_NAME.fullmatch, sorted(self._folder.names(AUDIT))))
        return [_File(match[0], *map(int, match.groups())) for match in matches]

    def _read(self, name: str) -> pa.Table:
        data = self._folder.read(name)
        try:
            file = pq.ParquetFile(pa.BufferReader(data), page_checksum_verification=True)
            return file.read(use_threads=False).cast(RECORDS)
        except (OSError, ValueError, pa.ArrowException) as error:
            raise DamageError(
                f"{self._folder / name} cannot be read; restore it from a backup, or delete it"
            ) from error

    def _write(self, name: str, records: pa.Table) -> None:
        sink = pa.BufferOutputStream()
        options = {"write_statistics": False, "write_page_checksum": True, "store_schema": False}
        pq.write_table(records, sink, compression="zstd", use_dictionary=False, **options)
        self._folder.write(name, sink.getvalue())
