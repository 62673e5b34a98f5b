"""Enrolling all of a subject's images or none: keeping them together on their way to one commit."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, repeat

from veinray.errors import ImageError, InputError
from veinray.inputs.capture import Capture, plain_spaces, subject_id


def withheld() -> ImageError:
    return ImageError("nothing is wrong with it, but another image of its subject was rejected", "withheld")


class Groups:
    """A stream of captures in groups that are enrolled together or not at all. Go through it once."""

    def __init__(self, captures: Iterable[Capture], requests: Sequence[int]) -> None:
        """A group is one subject's captures in one request. `requests` are the numbers of captures in each."""
        self._captures, self._requests = captures, requests
        self._sizes: deque[int] = deque()

    def __iter__(self) -> Iterator[Capture]:
        """Each group comes at the place of its last capture, so only those of scattered subjects wait in memory."""
        last = {key: place for place, (key, _) in enumerate(self._keyed())}
        waiting = defaultdict(list)
        for place, (key, capture) in enumerate(self._keyed()):
            waiting[key].append(capture)
            if key[1] is None or last[key] == place:
                self._sizes.append(len(waiting[key]))
                yield from waiting.pop(key)

    def take(self, available: int) -> list[int]:
        """The sizes of the next groups, as many as fit whole in so many captures."""
        sizes = []
        while self._sizes and self._sizes[0] <= available:
            sizes.append(self._sizes.popleft())
            available -= sizes[-1]
        return sizes

    def _keyed(self) -> Iterator[tuple[tuple[int, str | None], Capture]]:
        numbers = chain.from_iterable(map(repeat, range(len(self._requests)), self._requests))
        return (((number, _subject(c)), c) for number, c in zip(numbers, self._captures, strict=True))


def _subject(capture: Capture) -> str | None:
    """A capture that has a problem keeps its labels as they were typed."""
    if not capture.problem:
        return capture.subject and plain_spaces(capture.subject)
    with suppress(InputError):
        return plain_spaces(subject_id(capture.subject or capture.likely_subject))
    return None
