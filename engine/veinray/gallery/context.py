"""What every operation on a gallery needs: its storage, the weights, and somewhere to run."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field

from veinray import files
from veinray.cluster.compute import Compute
from veinray.cluster.connection import connect
from veinray.cluster.worker import Pool, ThreadPool, Worker
from veinray.errors import GalleryError, WeightsError
from veinray.progress import Progress
from veinray.settings import EXTRACTOR_VERSION, Settings
from veinray.store.snapshot import State
from veinray.store.store import Store
from veinray.templates.vgg import load_network
from veinray.templates.weights import Weights, load_weights
from veinray.threads import cores


@dataclass
class Context:
    store: Store
    compute: Compute
    progress: Progress
    weights_file: files.PathLike | None = None
    _weights: dict[int, Weights] = field(default_factory=dict)
    _workers: dict[Settings, Worker] = field(default_factory=dict)

    def weights(self, settings: Settings) -> Weights:
        blocks = settings.descriptor.blocks
        if blocks not in self._weights:
            self._weights[blocks] = load_weights(blocks, self.weights_file and files.absolute(self.weights_file))
        return self._weights[blocks]

    def worker(self, settings: Settings) -> Worker:
        """The one in this process, which stays warm."""
        if settings not in self._workers:
            self._workers[settings] = Worker(
                settings, lambda: load_network(self.weights(settings), self.compute.local_device)
            )
        return self._workers[settings]

    def require_same_extractor(self, state: State) -> None:
        """Templates made in different ways cannot be compared."""
        url = self.store.folder.url
        if state.extractor != EXTRACTOR_VERSION:
            raise GalleryError(
                f"{url} is from extractor {state.extractor}, not {EXTRACTOR_VERSION}; run `veinray reextract`"
            )
        if (digest := self.weights(state.settings).digest) != state.weights:
            raise WeightsError(
                f"{url} was made with weights {state.weights[:12]}, and these are {digest[:12]}; "
                "give its weights with --weights, or run `veinray reextract`"
            )

    def pool(
        self, settings: Settings, images: int, needed: Sequence[str] = (), network: bool = True
    ) -> AbstractContextManager[Pool]:
        """Workers for about as much work as extracting so many images. Cluster nodes must see the `needed` paths."""
        if not self.compute.uses_ray(images):
            return nullcontext(ThreadPool(self.worker(settings), self.compute.workers or cores()))
        connect(self.compute.address)
        from veinray.cluster.actors import actor_pool

        return actor_pool(self.compute, settings, self.weights(settings) if network else None, needed)
