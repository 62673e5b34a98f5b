from dataclasses import asdict, dataclass

import pyarrow.parquet as pq
from hypothesis import given
from hypothesis import strategies as st

from veinray.io.tables import write_table


@dataclass
class Inner:
    flag: bool
    text: str | None


@dataclass
class Outer:
    one: Inner | None
    several: list[Inner]
    words: list[str] | None
    pairs: dict[str, str]


@given(st.lists(st.from_type(Outer), max_size=5))
def test_parquet_holds_nested_records_as_they_are(tmp_path_factory, records):
    write_table(file := tmp_path_factory.getbasetemp() / "records.parquet", records, Outer)
    assert pq.read_table(file).to_pylist(maps_as_pydicts="strict") == [*map(asdict, records)]
