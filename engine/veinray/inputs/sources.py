"""Everything that may be given as a SOURCE, read as one stream of captures."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from veinray.errors import InputError, UsageError
from veinray.inputs.attributes import SourceAttributes, Wanted, columns_and_values, gathered
from veinray.inputs.capture import Capture, Image, Listed, capture_of, plain_spaces
from veinray.inputs.folders import read_folder
from veinray.inputs.manifest import SUFFIXES, read_columns, read_manifest
from veinray.io import files
from veinray.limits import MAX_IMAGES_AT_ONCE


class DataFrame(Protocol):
    """A pandas, Polars or Arrow table."""

    @property
    def columns(self) -> Any: ...


Source = Image | Capture | DataFrame | Iterable[Image | Capture | DataFrame]


@dataclass(frozen=True)
class Labelling:
    """What is done to each capture of a source."""

    checked: bool = False  # its labels are put in standard form, and it needs a subject
    given: Mapping[str, Any] = field(default_factory=dict)
    faults: Mapping[str, str] = field(default_factory=dict)  # by subject
    spell: Callable[[str], str] = plain_spaces

    def applied(self, listed: Listed) -> Capture:
        capture = replace(capture_of(listed), **self.given) if self.given else capture_of(listed)
        capture = capture.labelled(self.spell) if self.checked else capture
        if not capture.problem and capture.subject and capture.subject in self.faults:
            return replace(capture, problem=self.faults[capture.subject])
        return capture

    def finished(self, listed: Listed) -> Capture:
        """For the rows of `Captures.listed`. Those that are captures are finished already."""
        return listed if isinstance(listed, Capture) else self.applied(listed)


class Captures:
    """Reads its sources once to check and count them, and again for each pass, so that no file's rows are held.

    `given` holds labels for every capture, in place of the source's own. `spell` gives the spelling under which a
    subject's ID is stored. `attributes` says which to read for the subjects.
    """

    def __init__(
        self,
        source: Source,
        labelled: bool,
        pattern: str | None = None,
        given: Mapping[str, Any] | None = None,
        spell: Callable[[str], str] = plain_spaces,
        attributes: Wanted = (),
    ) -> None:
        self._pattern, self._given, self._spell = pattern, given or {}, spell
        labels = ("subject", "instance", "session") if labelled else ("search",)
        self._labels = [label for label in labels if label not in self._given]
        columns, values = columns_and_values(attributes)
        sources = list(_each(source)) if columns else _each(source)
        self._parts = list(self._paths_and_captures(sources))
        if pattern and not all(isinstance(part, str) for part in self._parts):
            raise UsageError("a pattern applies to a folder, and cannot label images that are given one by one")
        self.count = sum(1 for _ in self._read())
        if not self.count:
            raise InputError(f"no images in {', '.join(map(str, self._parts)) or 'an empty list'}")
        self.attributes = self._read_attributes(sources, columns, values) if columns else SourceAttributes(values)
        self._labelling = Labelling(labelled, self._given, self.attributes.faults, spell)

    def __iter__(self) -> Iterator[Capture]:
        return map(self._labelling.applied, self._read())

    def listed(self) -> tuple[Iterator[Listed], Labelling]:
        """For other processes, which make the captures themselves. They spell every ID with plain spaces."""
        rows = (row if isinstance(row, tuple) else self._labelling.applied(row) for row in self._read())
        return rows, replace(self._labelling, spell=plain_spaces)

    @cached_property
    def grouped(self) -> bool:
        """Whether any capture names a search."""
        return any(capture_of(row).search is not None for row in self._read())

    @property
    def in_memory(self) -> bool:
        """Whether any image is held here, and not named by a path."""
        return any(isinstance(part, Capture) and part.path is None for part in self._parts)

    def _read_attributes(self, sources: Iterable[Any], columns: list[str], values: dict[str, str]) -> SourceAttributes:
        subject = self._given.get("subject")
        cells = pa.concat_tables(_columns(part, columns if subject else ["subject", *columns]) for part in sources)
        cells = cells.add_column(0, "subject", pa.repeat(subject, len(cells))) if subject else cells
        return gathered(cells, values, self._spell)

    def _paths_and_captures(self, sources: Iterable[Any]) -> Iterator[str | Capture]:
        """Open files and the like are read here, once."""
        for number, part in enumerate(sources):
            if isinstance(part, str | os.PathLike):
                yield os.fspath(part)
            elif _is_frame(part):
                from veinray.inputs.objects import read_frame

                yield from (_standard(capture, number) for capture in read_frame(part, self._labels))
            else:
                yield _standard(part if isinstance(part, Capture) else Capture(part), number)

    def _read(self) -> Iterator[Listed]:
        for part in self._parts:
            yield from self._read_path(part) if isinstance(part, str) else [part]

    def _read_path(self, path: str) -> Iterable[Listed]:
        url = files.absolute(path)
        if files.is_folder(url):
            return read_folder(url, path, self._pattern, self._labels)
        if self._pattern:
            raise UsageError(f"{path}: a pattern applies to a folder, and this is none")
        if url.lower().endswith((".xlsx", ".xls", ".ods")):
            raise InputError(f"{path}: save the sheet as 'CSV UTF-8' first")
        if url.lower().endswith(SUFFIXES):
            return read_manifest(url, self._labels)
        if "subject" in self._labels and not files.exists(url):
            raise InputError(f"{path}: no such file or folder")
        return [Capture(url, name=path)]


def one_person(source: Source) -> list[Capture]:
    """The images of a source that must all show the same person."""
    captures = list(Captures(source, False))
    if len(searches := {capture.search for capture in captures} - {None}) > 1:
        raise UsageError(f"the images must be of one person, but they belong to {len(searches)} searches")
    if len(captures) > MAX_IMAGES_AT_ONCE:
        raise UsageError(f"{len(captures):,} images of one person are more than the limit of {MAX_IMAGES_AT_ONCE}")
    return as_one_search(captures, next(filter(None, searches), None) or joined_names(captures))


def as_one_search(captures: list[Capture], search: str) -> list[Capture]:
    return captures if len(captures) == 1 else [replace(capture, search=search) for capture in captures]


def joined_names(captures: Iterable[Capture]) -> str:
    """What results call a search with these images."""
    return ", ".join(capture.name for capture in captures)


def _each(source: Any) -> Iterable[Any]:
    single = isinstance(source, str | bytes | bytearray | memoryview | np.ndarray) or hasattr(source, "read")
    return [source] if single or _is_frame(source) or not isinstance(source, Iterable) else source


def _columns(source: Any, names: list[str]) -> pa.Table:
    if _is_frame(source):
        from veinray.inputs.objects import frame_columns

        return frame_columns(source, names)
    if isinstance(source, str | os.PathLike) and (url := files.absolute(source)).lower().endswith(SUFFIXES):
        return read_columns(url, names)
    raise UsageError(f"only a manifest or a data frame has columns; for other images, give '{names[-1]}=VALUE'")


def _is_frame(source: object) -> bool:
    return hasattr(source, "columns")


def _standard(capture: Capture, number: int) -> Capture:
    """With a name, and with an absolute path, bytes or an array as its image."""
    image, name, problem = capture.image, "", None
    if isinstance(image, str | os.PathLike):
        image, name = files.absolute(image), os.fspath(image)
    elif not isinstance(image, bytes | np.ndarray):
        from veinray.inputs.objects import read_object  # it loads the image libraries

        image, name, problem = read_object(image)
    name = capture.name or name or f"image {number + 1}"
    if problem and not capture.problem:
        capture = replace(capture, problem=problem, code="unreadable")
    return replace(capture, image=image, name=name)
