"""Ways to split labelled images into a gallery and probes. Each finger or hand is split on its own."""

import re
from collections import defaultdict
from collections.abc import Sequence

from veinray.errors import InputError, UsageError
from veinray.inputs.capture import Capture
from veinray.settings import Protocol

Split = tuple[list[int], list[int]]


def split(captures: Sequence[Capture], protocol: str, folds: int) -> tuple[Protocol, list[Split]]:
    """The protocol used, and the places of the gallery and of the probes in each of its rounds."""
    if protocol not in list(Protocol) or folds < 2:
        raise UsageError(f"the protocols are {', '.join(Protocol)}, and there must be at least 2 folds")
    classes = defaultdict(list)
    for place, capture in enumerate(captures):
        if capture.subject is not None:
            classes[capture.subject, capture.instance].append(place)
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
        raise InputError(f"the {chosen} protocol needs two subjects, and {needed} of at least one")
    return chosen, splits


def _natural(text: str) -> str:
    """So that session 2 comes before session 10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), text)
