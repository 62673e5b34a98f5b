"""Subjects' attributes: Parquet files that a version lists oldest first, where a later row replaces an earlier one.

A change writes only its own rows, so its cost does not grow with the gallery.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from veinray.errors import UsageError
from veinray.io import files
from veinray.limits import MAX_ATTRIBUTES
from veinray.store.folder import ATTRIBUTES, Folder
from veinray.store.segments import described
from veinray.store.snapshot import State

ROWS = pa.schema(
    [
        described("owner", pa.uint64(), "8 bytes of BLAKE2b over the subject's ID, little-endian."),
        described("subject", pa.string(), "The subject's ID."),
        described("name", pa.string(), "The attribute's name, in lower case."),
        described("value", pa.string(), "Null removes the value that an earlier file gave.", nullable=True),
    ]
)

Conditions = tuple[tuple[str, tuple[str, ...]], ...]  # each name, with the values of which a subject needs one
_Owners = np.ndarray[Any, Any]


class _Column(NamedTuple):
    """One attribute in one file, laid out for choosing subjects by it."""

    owners: pa.Array
    values: pa.DictionaryArray


class Attributes:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._copies: dict[str, pa.Table] = {}
        self._columns: dict[str, dict[str, _Column]] = {}  # by file and attribute
        self._last: tuple[tuple[Sequence[str], Conditions], _Owners] | None = None

    def of(self, state: State, owners: _Owners | None = None) -> pa.Table:
        """The current values of these subjects, or of all."""
        layers = self._layers(state.attributes)
        if owners is not None:
            layers = [layer.filter(pc.is_in(layer["owner"], pa.array(owners))) for layer in layers]
        return _latest(layers).drop_null()

    def select(self, names: Sequence[str], conditions: Conditions) -> _Owners:
        """The keys of the subjects that meet all the conditions, by the files with these names."""
        if (last := self._last) and last[0] == (names, conditions):  # a shard in this process asks again
            return last[1]
        known = self._columns
        self._columns = columns = {file: known[file] if file in known else self._read_columns(file) for file in names}

        def meeting(name: str, values: tuple[str, ...]) -> pa.Array:
            owners = pa.array([], pa.uint64())
            for column in filter(None, (own.get(name) for own in columns.values())):
                if len(owners):
                    owners = owners.filter(pc.invert(pc.is_in(owners, _shared(owners, column.owners))))
                wanted = pc.take(pc.is_in(column.values.dictionary, pa.array(values, "string")), column.values.indices)
                owners = pa.concat_arrays([owners, column.owners.filter(wanted)])
            return owners

        chosen = reduce(_shared, (meeting(*condition) for condition in conditions)).to_numpy()
        self._last = (names, conditions), chosen
        return chosen

    def changed(self, state: State, rows: pa.Table) -> State:
        """`state` with these values. It is the same one if they are not new."""
        stored = self.of(state, rows["owner"].to_numpy()).select(["owner", "name", "value"])
        rows = rows.select(ROWS.names)
        if len(stored):
            both = rows.join(stored, ["owner", "name"], right_suffix="_stored", use_threads=False)
            rows = both.filter(pc.not_equal(*(pc.fill_null(both[name], "") for name in ("value", "value_stored"))))
        else:
            rows = rows.drop_null()
        if not len(rows):
            return state
        rows, names = rows.select(ROWS.names).cast(ROWS), list(state.attributes)
        layers = self._layers(names)
        while layers and len(layers[-1]) <= 2 * len(rows):  # so the number of files is logarithmic in the rows
            rows = _latest([layers.pop(), rows])
            names.pop()
        return self._with_file(state, names, rows)

    def without(self, state: State, owners: _Owners) -> State:
        """`state` with no trace of these subjects in any of its files."""
        layers, keys = self._layers(state.attributes), pa.array(owners)
        if not any(pc.any(pc.is_in(layer["owner"], keys)).as_py() for layer in layers):
            return state
        rows = _latest(layers)
        return self._with_file(state, [], rows.filter(pc.invert(pc.is_in(rows["owner"], keys))))

    def absent(self, state: State, subjects: pa.ChunkedArray) -> _Owners:
        """The keys of those who have rows in any file, and are not among these subjects."""
        rows = pa.concat_tables([ROWS.empty_table(), *self._layers(state.attributes)])
        return rows["owner"].filter(pc.invert(pc.is_in(rows["subject"], subjects))).to_numpy()

    def _with_file(self, state: State, earlier: list[str], rows: pa.Table) -> State:
        rows = rows if earlier else rows.drop_null()
        known = known_with(state, pc.unique(rows["name"]).to_pylist())
        if len(rows):
            sink = pa.BufferOutputStream()
            pq.write_table(rows, sink, compression="zstd", use_dictionary=["name", "value"], write_statistics=False)
            earlier = [*earlier, self._folder.add(ATTRIBUTES, ".parquet", sink.getvalue())]
        return replace(state, attributes=tuple(earlier), attribute_names=known)

    def _layers(self, names: Sequence[str]) -> list[pa.Table]:
        """Copies of any other files are dropped, so erased values go at the next lookup."""
        known = self._copies
        self._copies = copies = {name: known[name] if name in known else self._read(name) for name in names}
        return list(copies.values())

    def _read(self, name: str) -> pa.Table:
        return files.mapped_table(pq.ParquetFile(pa.BufferReader(self._folder.read_checked(name))).read().cast(ROWS))

    def _read_columns(self, name: str) -> dict[str, _Column]:
        file = pq.ParquetFile(pa.BufferReader(self._folder.read_checked(name)), read_dictionary=["name", "value"])
        owners, names, values = (column.combine_chunks() for column in file.read(["owner", "name", "value"]).columns)
        masks = {name: pc.equal(names.indices, code) for code, name in enumerate(names.dictionary.to_pylist())}
        return {name: _Column(owners.filter(mask), values.filter(mask)) for name, mask in masks.items()}


def _shared(first: pa.Array, second: pa.Array) -> pa.Array:
    """What both hold. Only the shorter is hashed."""
    few, many = sorted((first, second), key=len)
    return many.filter(pc.is_in(many, few))


def known_with(state: State, names: Sequence[str]) -> tuple[str, ...]:
    """The gallery's attribute names, once these are added."""
    known = tuple(sorted({*state.attribute_names, *names}))
    if len(known) > MAX_ATTRIBUTES:
        raise UsageError(f"a gallery may have at most {MAX_ATTRIBUTES} attributes, and this would make {len(known)}")
    return known


def _latest(layers: Sequence[pa.Table]) -> pa.Table:
    """The last row for each subject and name."""
    rows = pa.concat_tables([ROWS.empty_table(), *layers])
    if len(layers) < 2:
        return rows
    numbered = rows.select(["owner", "name"]).append_column("row", pa.array(np.arange(len(rows))))
    last = numbered.group_by(["owner", "name"], use_threads=False).aggregate([("row", "max")])
    return rows.take(np.sort(last["row_max"].to_numpy()))
