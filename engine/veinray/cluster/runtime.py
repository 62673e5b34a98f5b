"""What bulk work needs, with or without a gallery: the network's weights, workers, and a progress display."""

import logging
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field

from veinray.cluster.compute import Compute
from veinray.cluster.connection import connect
from veinray.io import files
from veinray.kernels.threads import cores
from veinray.progress import Progress, silent
from veinray.settings import DescriptorSettings, Settings
from veinray.templates.network import load_network
from veinray.templates.weights import Weights, load_small_weights, load_weights
from veinray.workers.worker import Pool, ThreadPool, Worker

_LOG = logging.getLogger("veinray")


@dataclass
class Runtime:
    compute: Compute
    progress: Progress = silent
    weights_file: files.PathLike | None = None
    _weights: dict[DescriptorSettings, Weights] = field(default_factory=dict)
    _workers: dict[Settings, Worker] = field(default_factory=dict)

    def weights(self, settings: Settings) -> Weights:
        if (network := settings.descriptor) not in self._weights:
            file = self.weights_file and files.absolute(self.weights_file)
            if file and network.small:
                _LOG.warning("%s is not read: only the paper profile and galleries of extractor 1 use VGG-16", file)
            self._weights[network] = load_small_weights() if network.small else load_weights(network.blocks, file)
        return self._weights[network]

    def worker(self, settings: Settings) -> Worker:
        """The one in this process, which stays warm."""
        if settings not in self._workers:
            self._workers[settings] = Worker(
                settings, lambda: load_network(self.weights(settings), self.compute.local_device)
            )
        return self._workers[settings]

    def pool(
        self, settings: Settings, images: int, needed: Sequence[str] = (), network: bool = True
    ) -> AbstractContextManager[Pool]:
        """Workers for about as much work as extracting so many images. Cluster nodes must see the `needed` paths."""
        workers = self.compute.workers or cores()
        if self.compute.uses_ray(settings, images, min(workers, cores())):
            connect(self.compute.address)
            from veinray.cluster.actors import actor_pool

            return actor_pool(self.compute, settings, self.weights(settings) if network else None, needed)
        if self.compute.uses_processes(settings, images, min(workers, cores())):
            from veinray.workers.processes import ProcessPool

            return ProcessPool(settings, self.weights(settings), workers)
        return nullcontext(ThreadPool(self.worker(settings), workers))
