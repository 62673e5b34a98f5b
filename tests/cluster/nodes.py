"""Hold a cluster of three nodes on loopback. It prints where it is, then obeys lines: kill or add."""

import json
import sys

from ray.cluster_utils import Cluster

STORE = {"object_store_memory": 400 * 2**20}
QUICK = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 1000, "health_check_timeout_ms": 5000}

if __name__ == "__main__":
    gpus, port = map(int, sys.argv[1:])
    cluster = Cluster()
    try:
        dashboard = {"include_dashboard": bool(port), "dashboard_port": port}
        cluster.add_node(num_cpus=0, _system_config=QUICK, **dashboard, **STORE)
        nodes = [cluster.add_node(num_cpus=1, num_gpus=gpus, **STORE) for _ in range(2)]
        print(json.dumps({"address": cluster.address}), flush=True)
        for line in sys.stdin:
            if line.strip() == "kill":
                cluster.remove_node(nodes.pop(0), allow_graceful=False)
            else:
                nodes.append(cluster.add_node(num_cpus=1, num_gpus=gpus, **STORE))
            print("{}", flush=True)
    finally:
        cluster.shutdown()
