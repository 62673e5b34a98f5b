"""A gallery on storage: reading its versions, and committing new ones."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from veinray.errors import DamageError, GalleryError, SupersededError
from veinray.io import files
from veinray.store.attributes import Attributes
from veinray.store.folder import ATTRIBUTES, CACHE, ERASED, MODELS, SEGMENTS, Folder
from veinray.store.labels import Labels
from veinray.store.leases import Kind, Leases
from veinray.store.log import Log
from veinray.store.recorder import Recorder
from veinray.store.snapshot import Snapshot

_T = TypeVar("_T")
_DATA = (SEGMENTS, MODELS, CACHE, ERASED, ATTRIBUTES)


class Store:
    def __init__(self, path: files.PathLike) -> None:
        self.folder = Folder(path)
        self.log = Log(self.folder)
        self.leases = Leases(self.folder)
        self.labels = Labels(self.folder)
        self.attributes = Attributes(self.folder)
        self.recorder = Recorder(self.folder, self.log, self.labels)

    def snapshot(self) -> Snapshot:
        if snapshot := self.log.latest():
            return snapshot
        raise GalleryError(f"{self.folder.url}: no gallery is here; `veinray enroll` makes one")

    def read(self, reader: Callable[[Snapshot], _T]) -> _T:
        """Read from one whole version. If a commit deletes its files meanwhile, start again on the new one."""
        while True:
            snapshot = self.snapshot()
            try:
                return reader(snapshot)
            except SupersededError:
                continue
            except (DamageError, OSError):  # on S3 and NFS, a file that is deleted while open fails its next read
                if self.snapshot() == snapshot:
                    raise

    @contextmanager
    def writing(self, kind: Kind = "write") -> Iterator[str]:
        """Hold a lease, and afterwards delete whatever this or an earlier writer left uncommitted."""
        outermost = not self.leases.held
        with self.leases.hold(kind) as name:
            self.folder.require_hard_links(name)
            try:
                yield name
            finally:
                if outermost:
                    with suppress(GalleryError):  # the next writer sweeps, and an error here would hide the real one
                        self.sweep()

    @contextmanager
    def editing(self, kind: Kind = "write") -> Iterator[Snapshot]:
        """The latest version of a gallery that exists, with the sole right to commit the next."""
        self.snapshot()
        with self.writing(kind), self.leases.hold("commit"):
            yield self.snapshot()

    def commit(self, base: Snapshot, draft: Snapshot, operation: str, added: int = 0, removed: int = 0) -> Snapshot:
        """Publish `draft`, then delete the files that only `base` needed. Call it with the commit lease."""
        self.leases.confirm()
        self.log.commit(base, draft, operation, added, removed)
        for name in base.files() - draft.files():
            self.folder.delete(name)
        return self.log.remember(base.version + 1, draft.segments)

    def present(self) -> set[str]:
        """The files outside the log, whether or not a version needs them."""
        return {name for subfolder in _DATA for name in self.folder.names(subfolder)}

    def sweep(self) -> int:
        """Delete the files that no version needs, unless another writer may be about to commit them.

        The order matters: a file listed before its writer was seen to be gone is either committed or abandoned.
        """
        present = self.present()
        if self.leases.other_writers():
            return 0
        latest = self.log.latest()
        abandoned = present - (latest.files() if latest else set())
        if latest and abandoned and latest.files() - present - set(map(latest.cache_of, latest.segments)):
            return 0  # the log names files that are gone, so it may be the log that is out of date
        if abandoned and not self.log.confirm_latest(latest):
            return 0
        for name in abandoned:
            self.folder.delete(name)
        for subfolder in _DATA:
            self.folder.sync(subfolder)
        erasing = latest and latest.state.purging and "exclusive" in self.leases.held  # so no upload is under way
        return len(abandoned) + (sum(map(self.folder.abort_uploads, _DATA)) if erasing else 0)
