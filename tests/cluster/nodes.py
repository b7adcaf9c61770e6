"""A program that keeps a Ray cluster on loopback. Each line of input adds or removes a node; the end stops them all."""

import json
import sys

from ray.cluster_utils import Cluster

from lnray.cluster.private_ray import starting_on_loopback


def main():
    cluster, nodes = Cluster(), {}
    try:
        for line in sys.stdin:
            order = json.loads(line)
            if "remove" in order:
                cluster.remove_node(nodes.pop(order["remove"]), allow_graceful=False)
                print("{}", flush=True)
                continue
            with starting_on_loopback():
                node = cluster.add_node(node_ip_address="127.0.0.1", include_dashboard=False, **order)
            nodes[node.node_id] = node
            print(json.dumps({"id": node.node_id, "address": cluster.address}), flush=True)
    finally:
        cluster.shutdown()


if __name__ == "__main__":
    main()
