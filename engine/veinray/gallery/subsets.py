"""Choosing subjects by their attributes."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from numpy.typing import NDArray

from veinray.errors import UsageError
from veinray.inputs.attributes import Value, attribute_name, attribute_value, split_pair
from veinray.store.attributes import Attributes, Conditions
from veinray.store.folder import Folder
from veinray.store.snapshot import State

Where = Mapping[str, Value | Iterable[Value]] | Sequence[str] | str | None  # the last two as NAME=VALUE


def conditions_of(where: Where, state: State) -> Conditions:
    """In one order, so that the same choice is the same key in a cache."""
    given = [where] if isinstance(where, str) else where or ()
    wanted: dict[str, set[str]] = defaultdict(set)
    for text, values in given.items() if isinstance(given, Mapping) else map(split_pair, given):
        if (name := attribute_name(text)) not in state.attribute_names:
            known = f"it has {', '.join(state.attribute_names)}" if state.attribute_names else "it has none"
            raise UsageError(f"the gallery has no attribute '{name}'; {known}")
        several = isinstance(values, Iterable) and not isinstance(values, str | bytes)
        each: Any = values if several else [values]
        cleaned = [attribute_value(value) for value in each]
        if None in cleaned:
            raise UsageError(f"no value is given for '{name}'")
        wanted[name].update(filter(None, cleaned))
    return tuple(sorted((name, tuple(sorted(values))) for name, values in wanted.items()))


@dataclass(frozen=True)
class Matching:
    """The subjects that meet some conditions, by a version's attribute files. It is a `Subset` for the shards."""

    url: str
    files: tuple[str, ...]
    conditions: Conditions
    opened: Attributes | None = field(default=None, compare=False)  # this process's, which has read the files

    def owners(self) -> NDArray[Any]:
        return (self.opened or _of_gallery(self.url)).select(self.files, self.conditions)

    def __reduce__(self) -> tuple[Any, ...]:
        return Matching, (self.url, self.files, self.conditions)


@lru_cache(1)
def _of_gallery(url: str) -> Attributes:
    """For a shard in another process, which serves one gallery."""
    return Attributes(Folder(url))
