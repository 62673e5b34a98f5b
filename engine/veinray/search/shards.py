"""A gallery's shards behind one interface, whether they are in this process or on a cluster."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Concatenate, ParamSpec, Protocol, TypeVar

from veinray.search.shard import Shard

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")
Method = Callable[Concatenate[Shard, Arguments], Answer]


class Shards(Protocol):
    def each(
        self, method: Method[Arguments, Answer], /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> list[Answer]:
        """Call a method of Shard on every shard. It gives all their answers or raises."""


@dataclass(frozen=True)
class OneShard:
    shard: Shard

    def each(
        self, method: Method[Arguments, Answer], /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> list[Answer]:
        return [method(self.shard, *args, **kwargs)]
