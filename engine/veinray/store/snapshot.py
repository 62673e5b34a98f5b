"""One version of a gallery: its segments, and the state that is committed with them."""

import os
import secrets
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from veinray.decision.calibration import Calibration
from veinray.errors import GalleryError
from veinray.settings import Settings
from veinray.store import format1
from veinray.store.folder import CACHE
from veinray.store.segments import Segment

FORMAT_VERSION = 2


@dataclass(frozen=True)
class Model:
    encoder: str  # its file
    fitted_on: int  # samples in the encoder's fit
    calibration: Calibration
    subjects: int  # the gallery's size when it was calibrated
    templates: int
    provisional: bool  # made in the middle of an enrolment, whose end replaces it


@dataclass(frozen=True)
class State:
    """It holds no subject's ID and no attribute's value, since old commits are kept for good."""

    settings: Settings
    weights: str
    columns: tuple[str, ...] = ()  # of the templates, after the labels
    format: int = FORMAT_VERSION
    key: str = field(default_factory=lambda: secrets.token_hex(32))  # for the hashes of erased images
    subjects: int = 0
    templates: int = 0
    model: Model | None = None  # None while the gallery is empty
    erased: str | None = None  # the file of those hashes
    purging: bool = False  # an erasure is committed, and its files may not all be deleted
    erasure_times: str | None = None  # the file of when each of those images was last erased or restored
    merged_keys: tuple[str, ...] = ()  # of other galleries, whose hashes a merge added
    last_erasure: int = -1  # the version that it made
    attributes: tuple[str, ...] = ()  # their files, oldest first
    attribute_names: tuple[str, ...] = ()  # all that were ever set

    @property
    def keys(self) -> tuple[str, ...]:
        """An erased image's hash may be under any of these."""
        return self.key, *self.merged_keys

    def records(self) -> list[str]:
        """The files besides the segments that cannot be built again."""
        return [name for name in (self.erased, self.erasure_times, *self.attributes) if name]

    @property
    def extractor(self) -> int:
        return self.settings.extractor

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"extractor": self.extractor, "format": max(self.format, FORMAT_VERSION)}

    @staticmethod
    def from_dict(stored: dict[str, Any]) -> "State":
        if stored["format"] > FORMAT_VERSION:
            raise GalleryError(f"the gallery has format {stored['format']}, which needs a newer veinray")
        stored = format1.upgraded(stored) if stored["format"] == 1 else stored
        model = stored["model"] and Model(
            **stored["model"] | {"calibration": Calibration(**stored["model"]["calibration"])}
        )
        fields: dict[str, Any] = {name: tuple(v) if isinstance(v, list) else v for name, v in stored.items()}
        del fields["extractor"]
        fields.update(settings=Settings.from_dict(stored["settings"]), model=model)
        return State(**fields)


@dataclass(frozen=True)
class Snapshot:
    version: int  # -1 before the first commit
    segments: tuple[Segment, ...]
    state: State

    @property
    def rows(self) -> int:
        return sum(segment.rows for segment in self.segments)

    @property
    def model(self) -> Model:
        if self.state.model is None:
            raise GalleryError("the gallery is empty")
        return self.state.model

    def with_state(self, **changes: Any) -> "Snapshot":
        return replace(self, state=replace(self.state, **changes))

    def with_model(self, model: Model | None) -> "Snapshot":
        return self.with_state(model=model)

    def cache_of(self, segment: Segment) -> str:
        """Its name ties it to the segment and the encoder, so a cache can be missing but never stale."""
        return f"{CACHE}/{_tag(segment.name)}-{_tag(self.model.encoder)}.cache"

    def files(self) -> set[str]:
        """Everything outside the log that this version needs."""
        names = {segment.name for segment in self.segments}
        if self.state.model:
            names |= {self.model.encoder, *map(self.cache_of, self.segments)}
        return names.union(self.state.records())


def _tag(name: str) -> str:
    return os.path.basename(name)[:21]
