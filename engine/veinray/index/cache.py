"""A segment's cache: its entries laid out for searching, derived from Parquet and safe to delete.

The file is a header, then the labels, the owners and the index codes, which are read and checksummed at once,
then one section for each stage. Those stay on disk, and each row carries its own checksum.
"""

import hashlib
import struct
import zlib
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from veinray.errors import CacheError
from veinray.index.rows import gather, seal
from veinray.kernels.arrays import Array
from veinray.stages.descriptor import Descriptor

_HEADER = struct.Struct("<4sIQQ")  # magic, checksum, and the lengths of the labels and the codes
_MAGIC = b"vrc1"  # change it with the layout, and old caches are rebuilt
_LABELS = ["subject", "instance", "sample"]


def owner_keys(subjects: Iterable[str]) -> Array:
    """Subjects as numbers that are the same on every shard."""
    return np.frombuffer(b"".join(hashlib.blake2b(s.encode(), digest_size=8).digest() for s in subjects), "<u8")


def build_cache(labels: pa.Table, entries: Array) -> bytes:
    from veinray.index.scan import pack_codes  # and so FAISS, which reading a cache does not need

    sink, labels = pa.BufferOutputStream(), labels.select(_LABELS).combine_chunks()
    with pa.ipc.new_stream(sink, labels.schema) as stream:
        stream.write_table(labels)
    named, codes = sink.getvalue().to_pybytes(), pack_codes(entries[Descriptor.name])
    eager = named + owner_keys(labels["subject"].to_pylist()).tobytes() + codes
    parts = [_HEADER.pack(_MAGIC, zlib.crc32(eager), len(named), len(codes)), eager]
    for stage in entries.dtype.names or ():
        parts.append(seal(_words(np.ascontiguousarray(entries[stage]))).tobytes())
    return b"".join(parts)


class SegmentCache:
    def __init__(self, name: str, data: bytes | pa.Buffer, rows: int, kind: np.dtype) -> None:
        """`name` is the segment's, and `kind` the type of its entries."""
        self.name, self.rows, self._data = name, rows, pa.py_buffer(data)  # which keeps the addresses valid
        if len(data) < _HEADER.size:
            raise CacheError(name)
        magic, checksum, named, coded = _HEADER.unpack_from(data)
        end = _HEADER.size + named + 8 * rows + coded
        eager = memoryview(self._data)[_HEADER.size : end]
        self.addresses = {}
        for stage in kind.names or ():
            self.addresses[stage] = self._data.address + end
            end += rows * (kind[stage].itemsize + 4)
        if magic != _MAGIC or end != len(data) or zlib.crc32(eager) != checksum:
            raise CacheError(name)
        self.labels = pa.ipc.open_stream(pa.py_buffer(eager[:named])).read_all()
        self.owners = np.frombuffer(eager, "<u8", rows, named)
        self.codes = np.frombuffer(eager, np.uint8, coded, named + 8 * rows)


class Entries:
    """The rows of several caches, numbered straight through."""

    def __init__(self, caches: Sequence[SegmentCache], kind: np.dtype) -> None:
        self.caches, self.kind = caches, kind
        self._firsts = np.cumsum([0, *(cache.rows for cache in caches)])
        self._addresses = {stage: np.array([cache.addresses[stage] for cache in caches]) for stage in kind.names or ()}

    def __len__(self) -> int:
        return int(self._firsts[-1])

    def rows_in(self, caches: Sequence[SegmentCache]) -> Array:
        """The numbers of the rows that are in these of its caches."""
        firsts = dict(zip(self.caches, self._firsts.tolist(), strict=False))
        return np.concatenate([np.arange(firsts[held], firsts[held] + held.rows) for held in caches])

    def locate(self, rows: Array) -> tuple[Array, Array]:
        """Each row's cache, and its place there."""
        homes = np.searchsorted(self._firsts, rows, "right") - 1
        return homes, rows - self._firsts[homes]

    def fetch(self, stage: str, rows: Array) -> Array:
        homes, places = self.locate(rows)
        fetched = np.empty(len(rows), self.kind[stage])
        addresses = self._addresses[stage][homes] + places * (self.kind[stage].itemsize + 4)
        if fetched.size and (damaged := gather(addresses, _words(fetched))) >= 0:
            raise CacheError(self.caches[homes[damaged]].name)
        return fetched

    def whole(self, rows: Array) -> Array:
        entries = np.empty(len(rows), self.kind)
        for stage in self.kind.names or ():
            entries[stage] = self.fetch(stage, rows)
        return entries


def _words(values: Array) -> Array:
    """Contiguous values, as a row of 32-bit words for each."""
    return values.reshape(-1).view(np.uint32).reshape(len(values), -1)
