"""Everything that may be given as a SOURCE, read as one stream of captures."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from veinray.errors import InputError, UsageError
from veinray.inputs.capture import Capture, Image
from veinray.inputs.folders import read_folder
from veinray.inputs.manifest import SUFFIXES, read_manifest
from veinray.io import files

Source = Image | Capture | Iterable[Image | Capture]


class Captures:
    """Reads its sources once to check and count them, and again for each pass, so that none is held in memory."""

    def __init__(self, source: Source, labelled: bool, pattern: str | None = None) -> None:
        self._parts = [source] if isinstance(source, str | os.PathLike | bytes | np.ndarray | Capture) else list(source)
        self._labelled, self._pattern = labelled, pattern
        self.count = 0
        self.grouped = False
        for capture in self._read():
            self.count += 1
            self.grouped |= capture.search is not None
        if not self.count:
            raise InputError(f"no images in {', '.join(map(str, self._parts)) or 'an empty list'}")

    def __iter__(self) -> Iterator[Capture]:
        return (capture.labelled() for capture in self._read()) if self._labelled else self._read()

    def _read(self) -> Iterator[Capture]:
        for number, part in enumerate(self._parts):
            if isinstance(part, str | os.PathLike):
                yield from self._read_path(os.fspath(part), number)
            elif isinstance(part, bytes | np.ndarray | Capture):
                yield _named(part if isinstance(part, Capture) else Capture(part), number)
            else:
                raise UsageError(f"an image must be a path, bytes or an array, not {type(part).__name__}")

    def _read_path(self, path: str, number: int) -> Iterable[Capture]:
        url = files.absolute(path)
        if files.is_folder(url):
            return read_folder(url, path, self._pattern, self._labelled)
        if self._pattern:
            raise UsageError(f"{path}: a pattern applies to a folder, and this is none")
        if url.lower().endswith((".xlsx", ".xls", ".ods")):
            raise InputError(f"{path}: save the sheet as 'CSV UTF-8' first")
        if url.lower().endswith(SUFFIXES):
            return read_manifest(url, self._labelled)
        if self._labelled and not files.exists(url):
            raise InputError(f"{path}: no such file or folder")
        return [_named(Capture(path), number)]


def _named(capture: Capture, number: int) -> Capture:
    if isinstance(capture.image, str | os.PathLike):
        return replace(capture, image=files.absolute(capture.image), name=capture.name or os.fspath(capture.image))
    return replace(capture, name=capture.name or f"image {number + 1}")
