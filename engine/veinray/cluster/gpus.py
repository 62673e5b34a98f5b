"""How extraction and search share a cluster's GPUs, so that neither can lock the other out.

Shards take whole GPUs, but never more than half of them. Where there is only one, extraction reserves most of it and
each shard a sliver: Ray's shares only place actors, and limit neither their memory nor their time.
"""

import math

import ray

from veinray.cluster.compute import Compute
from veinray.errors import ClusterError

_EXTRACTION_SHARE = 0.9
_SHARD_SHARE = 0.001
_MARGIN = 0.05  # that shards leave, since other processes may be starting theirs at the same moment


def usable_gpus(compute: Compute) -> int:
    """The cluster's, whoever holds them now."""
    gpus = 0 if compute.device == "cpu" else int(ray.cluster_resources().get("GPU", 0))
    if compute.device == "cuda" and not gpus:
        raise ClusterError("cuda was asked for, but the cluster has no GPU")
    return gpus


def network_share(compute: Compute) -> float:
    """What a network actor reserves."""
    return compute.gpu_fraction * (_EXTRACTION_SHARE if ray.cluster_resources().get("GPU") == 1 else 1)


def shard_shares() -> list[float]:
    """What may be reserved now, for each of as many shards as there is room for."""
    total, free = ray.cluster_resources().get("GPU", 0), ray.available_resources().get("GPU", 0)
    if total != 1:
        return [1] * (int(free) - math.ceil(total / 2))
    spare = free - _EXTRACTION_SHARE if free >= _EXTRACTION_SHARE else free
    return [_SHARD_SHARE] * round((spare - _MARGIN) / _SHARD_SHARE)
