"""The errors that veinray raises on purpose. The command line and the service each map them once."""

from collections.abc import Sequence
from typing import Literal

# Why an image was rejected, for programs. The codes stay the same from release to release; the texts may not.
Code = Literal[
    "unreadable",
    "bad_label",
    "blank",
    "blurred",
    "noisy",
    "overexposed",
    "underexposed",
    "too_little_skin",
    "no_hand",
    "no_finger",
    "not_veins",
    "not_cropped",
    "erased",
    "same_image",
    "duplicate",
    "unlike",
    "missing",
    "withheld",
]


class VeinrayError(Exception):
    """Something failed, for a reason that the message gives."""


class UsageError(VeinrayError):
    """The request contradicts itself or the gallery's settings."""


class UnconfirmedError(UsageError):
    """The request would remove something for good, and did not say that it may."""

    def __init__(self, effect: str) -> None:
        super().__init__(f"{effect}; nothing was changed; pass --yes to confirm it")
        self.effect = effect


class InputError(VeinrayError):
    """A manifest, folder or label cannot be used."""


class ImageError(InputError):
    """One image cannot be used. Bulk work reports it and goes on."""

    def __init__(self, cause: str, code: Code = "unreadable", existing_subject: str | None = None) -> None:
        super().__init__(cause)
        self.code, self.existing_subject = code, existing_subject


class UnknownSubjectError(InputError):
    """The gallery holds no such subject or sample."""


class ConflictError(InputError):
    """These `subjects` are different people in the two galleries of a merge."""

    def __init__(self, cause: str, subjects: Sequence[str] = ()) -> None:
        super().__init__(cause)
        self.subjects = list(subjects)


class GalleryError(VeinrayError):
    """The gallery is missing, unwritable or made by something else."""


class DamageError(GalleryError):
    """A file of the gallery is missing or fails its checksum."""


class ReadOnlyError(GalleryError):
    """This process may read the gallery, and may not write to it."""


class SupersededError(GalleryError):
    """A commit replaced the version that was being read. `Store.read` starts again on the new one."""


class BusyError(GalleryError):
    """Another process holds the gallery, and waiting for it timed out."""


class WeightsError(VeinrayError):
    """The VGG-16 weights are unavailable, or are not the gallery's."""


class ClusterError(VeinrayError):
    """Ray, a node or a GPU cannot do the work."""


class CacheError(GalleryError):
    """A segment's cache is missing or damaged. Its one argument is the segment's name; the searcher rebuilds it."""
