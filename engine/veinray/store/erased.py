"""Remembering erased images by keyed hashes, so that an old manifest does not bring them back."""

import hmac
from collections.abc import Iterable

from veinray.store.folder import ERASED, Folder
from veinray.store.snapshot import State


def erased_hash(key: str, sample: bytes) -> bytes:
    return hmac.digest(bytes.fromhex(key), sample, "sha256")[:16]


def read_erased(folder: Folder, state: State) -> bytes:
    """The hashes, 16 bytes each."""
    return folder.read_checked(state.erased) if state.erased else b""


def add_erased(folder: Folder, state: State, samples: Iterable[bytes]) -> str:
    """Write the list with these added, and return its file's name. Sorting hides which hashes belong together."""
    old = read_erased(folder, state)
    hashes = {old[at : at + 16] for at in range(0, len(old), 16)} | {
        erased_hash(state.key, sample) for sample in samples
    }
    return folder.add(ERASED, ".bin", b"".join(sorted(hashes)))
