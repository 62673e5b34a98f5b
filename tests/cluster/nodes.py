"""Hold a head and workers on loopback, with the GPUs given. It prints where it is, then obeys lines: kill or add."""

import json
import sys

from ray.cluster_utils import Cluster

SMALL = {"object_store_memory": 400 * 2**20, "include_log_monitor": False, "no_monitor": True}
QUICK = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 1000, "health_check_timeout_ms": 5000}

if __name__ == "__main__":
    cluster = Cluster()
    try:
        cluster.add_node(num_cpus=0, _system_config=QUICK, include_dashboard=False, **SMALL)
        nodes = [cluster.add_node(num_cpus=1, num_gpus=int(gpus), **SMALL) for gpus in sys.argv[1:]]
        print(json.dumps({"address": cluster.address}), flush=True)
        for line in sys.stdin:
            if line.strip() == "kill":
                cluster.remove_node(nodes.pop(0), allow_graceful=False)
            else:
                nodes.append(cluster.add_node(num_cpus=1, **SMALL))
            print("{}", flush=True)
    finally:
        cluster.shutdown()
