"""Ways to split labelled images into a gallery and probes. Each finger or hand is split on its own."""

import re
from collections import defaultdict
from collections.abc import Sequence

from veinray.errors import InputError, UsageError
from veinray.inputs.capture import Capture
from veinray.settings import Protocol

Split = tuple[list[int], list[int]]  # the places of the images to enrol, and of the probes
Instance = tuple[str, str | None]  # a subject, and which of its hands or fingers


def split(captures: Sequence[Capture], protocol: str, folds: int) -> tuple[Protocol, list[Split]]:
    """The protocol used, and the places of the gallery and of the probes in each of its rounds."""
    if protocol not in list(Protocol) or folds < 2:
        raise UsageError(f"the protocols are {', '.join(Protocol)}, and there must be at least 2 folds")
    classes = _by_instance(captures)
    sessions = {key: {captures[place].session or "" for place in places} for key, places in classes.items()}
    chosen = Protocol(protocol)
    if chosen == Protocol.AUTO:
        chosen = Protocol.SESSIONS if any(len(seen) > 1 for seen in sessions.values()) else Protocol.FIRST

    splits: list[Split] = []
    for fold in range(folds if chosen == Protocol.KFOLD else 1):
        splits.append(([], []))
        for key, places in classes.items():
            earliest = min(sessions[key], key=_natural)
            for turn, place in enumerate(places):
                is_probe = {
                    Protocol.SESSIONS: (captures[place].session or "") != earliest,
                    Protocol.FIRST: turn > 0,
                    Protocol.KFOLD: turn % folds == fold and len(places) > 1,
                }[chosen]
                splits[-1][is_probe].append(place)
    splits = [(gallery, probes) for gallery, probes in splits if probes]
    if not splits or len({subject for subject, _ in classes}) < 2:
        needed = "two sessions" if chosen == Protocol.SESSIONS else "two images"
        raise InputError(f"the {chosen} protocol needs two subjects, and {needed} of at least one; repeats count once")
    return chosen, splits


def split_with_count(
    captures: Sequence[Capture], usable: Sequence[bool], protocol: Protocol, count: int
) -> dict[Instance, Split]:
    """For each instance that has enough images: its first `count` usable ones to enrol, and its probes.

    Under the sessions protocol the probes are the later sessions. Under the others they are all the later images.
    """
    by_session = protocol == Protocol.SESSIONS
    probes = set(split(captures, protocol, 2)[1][0][1]) if by_session else set()
    splits = {}
    for key, places in _by_instance(captures).items():
        enrolled = [place for place in places if usable[place] and place not in probes][:count]
        if len(enrolled) == count:
            splits[key] = enrolled, [at for at in places if (at in probes if by_session else at > enrolled[-1])]
    return splits


def _by_instance(captures: Sequence[Capture]) -> dict[Instance, list[int]]:
    places = defaultdict(list)
    for place, capture in enumerate(captures):
        if capture.subject is not None:
            places[capture.subject, capture.instance].append(place)
    return places


def _natural(text: str) -> str:
    """A sort key by which session 2 comes before session 10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), text)
