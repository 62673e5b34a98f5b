"""Finding a subject whose ID was stored with a no-break space, or another space than the plain one.

New IDs are stored with plain spaces. The first release stored them as they were typed, so a gallery may hold two
subjects whose IDs look the same. They stay two subjects.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import cache

import pyarrow.compute as pc

from veinray.errors import UsageError
from veinray.inputs.capture import OTHER_SPACES, plain_spaces
from veinray.store.segments import Segment
from veinray.store.snapshot import Snapshot
from veinray.store.store import Store


class Spellings:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._unusual: dict[Segment, list[str]] = {}  # each segment's IDs with other spaces; segments never change

    def speller(self) -> Callable[[str], str]:
        """A function from a typed ID to the stored one, for one operation. It reads the gallery at most once."""
        groups = cache(self._groups)

        def spell(typed: str) -> str:
            plain = plain_spaces(typed)
            stored = groups().get(plain, [plain]) if " " in plain else [plain]
            for spelling in (typed, plain):
                if spelling in stored:
                    return spelling
            if len(stored) > 1:
                raise UsageError(f"{typed!r} could be any of the subjects {', '.join(map(repr, stored))}")
            return stored[0]

        return spell

    def look_alikes(self, subjects: list[str]) -> list[str]:
        """The other subjects whose IDs differ from these only in the kind of space."""
        spaced = {plain for plain in map(plain_spaces, subjects) if " " in plain}
        if not spaced:
            return []
        groups = self._groups(*spaced)
        return sorted({spelling for plain in spaced for spelling in groups[plain]} - set(subjects))

    def _groups(self, *also: str) -> dict[str, list[str]]:
        """By its plain form, all the stored spellings of each ID that has an unusual one, and of the IDs in `also`."""

        def read(snapshot: Snapshot) -> dict[str, list[str]]:
            groups: dict[str, list[str]] = defaultdict(list, {plain: [] for plain in also})
            for spelling in sorted(self._unusual_in(snapshot)):
                groups[plain_spaces(spelling)].append(spelling)
            if groups:
                found = self._store.labels.find(snapshot.segments, subject=list(groups))
                for plain in set(found["subject"].to_pylist()):
                    groups[plain].append(plain)
            return groups

        return self._store.read(read) if self._store.log.latest() else {}

    def _unusual_in(self, snapshot: Snapshot) -> set[str]:
        known = self._unusual
        unusual = {segment: known[segment] for segment in snapshot.segments if segment in known}
        unread = [segment for segment in snapshot.segments if segment not in known]
        for segment, labels in zip(unread, self._store.labels.each(unread), strict=True):
            subjects = labels["subject"]
            unusual[segment] = subjects.filter(pc.match_substring_regex(subjects, f"[{OTHER_SPACES}]")).to_pylist()
        self._unusual = unusual
        return {spelling for spellings in unusual.values() for spelling in spellings}
