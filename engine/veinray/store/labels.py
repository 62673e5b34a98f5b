"""Looking up a gallery's labels without holding them in memory."""

import os
import tempfile
import threading
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from veinray.kernels.threads import ordered_map
from veinray.store.folder import Folder
from veinray.store.segments import LABELS, Segment, first_rows, fixed_width, read_labels

_SEARCHED = ("sample", "subject", "path")
_KEYS = np.dtype([("content", "V16"), *((column, "i8") for column in _SEARCHED)])
_IN_MEMORY = 2**20  # bytes of keys; more go to a file
_REMOTE_READERS = 8


class Labels:
    """Hashes of each row's labels, its keys, are kept in a nameless file. They tell which segments to read."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        self._places: dict[Segment, int] = {}
        self._size, self._process = 0, os.getpid()  # a forked process must not move its parent's place in the file

    def __del__(self) -> None:
        self._file.close()

    def each(self, segments: Iterable[Segment]) -> Iterator[pa.Table]:
        return ordered_map(lambda segment: read_labels(self._folder, segment), segments, self._readers)

    def all(self, segments: Iterable[Segment]) -> pa.Table:
        return pa.concat_tables([LABELS.empty_table(), *self.each(segments)])

    def find(self, segments: Sequence[Segment], **wanted: Collection[Any]) -> pa.Table:
        """The rows whose sample, subject or path is among those wanted, with each one's number as `row`."""
        keys = {column: pa.array(_keys_of(values)) for column, values in wanted.items()}
        values = {column: pa.array(list(values), LABELS.field(column).type) for column, values in wanted.items()}
        firsts = {
            segment: first
            for segment, first, own in zip(segments, first_rows(segments), self._keys(segments), strict=True)
            if _any_in(own, keys).any()
        }
        found = [LABELS.empty_table().append_column("row", pa.array([], pa.int64()))]
        for first, labels in zip(firsts.values(), self.each(firsts), strict=True):
            rows = np.flatnonzero(_any_in(labels, values))
            found.append(labels.take(rows).append_column("row", pa.array(first + rows)))
        return pa.concat_tables(found)

    def samples(self, segments: Sequence[Segment]) -> bytes:
        """Their hashes, 16 bytes each."""
        return b"".join(keys["content"].tobytes() for keys in self._keys(segments))

    def count_subjects(self, segments: Sequence[Segment]) -> int:
        return len(pc.unique(pa.chunked_array((keys["subject"] for keys in self._keys(segments)), pa.int64())))

    @property
    def _readers(self) -> int:
        return _REMOTE_READERS if self._folder.remote else 0

    def _keys(self, segments: Sequence[Segment]) -> Iterator[NDArray[Any]]:
        needed = _KEYS.itemsize * sum(segment.rows for segment in segments)
        with self._lock:
            if self._size > _IN_MEMORY + 2 * needed or self._process != os.getpid():
                self._file.close()
                self._start_afresh()
        return ordered_map(self._keys_in, segments, self._readers)

    def _keys_in(self, segment: Segment) -> NDArray[Any]:
        with self._lock:
            if segment in self._places:
                self._file.seek(self._places[segment])
                return np.frombuffer(self._file.read(segment.rows * _KEYS.itemsize), _KEYS)
        labels, keys = read_labels(self._folder, segment), np.empty(segment.rows, _KEYS)
        keys["content"] = fixed_width(labels["sample"], "V16")
        for column in _SEARCHED:
            keys[column] = _keys_of(labels[column].to_numpy(zero_copy_only=False))
        with self._lock:
            self._file.seek(self._size)
            self._file.write(keys.tobytes())
            self._file.flush()
            self._places[segment], self._size = self._size, self._size + keys.nbytes
        return keys


def _keys_of(values: Iterable[Any]) -> NDArray[np.int64]:
    """Python salts its hash anew in each process, so a key names nobody."""
    return np.fromiter(map(hash, values), np.int64)


def _any_in(table: Any, wanted: dict[str, pa.Array]) -> NDArray[np.bool_]:
    return np.any([np.asarray(pc.is_in(table[column], values)) for column, values in wanted.items()], axis=0)
