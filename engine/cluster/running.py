"""`run_node`, apart from the code that needs NATS, so that the name exists without the extra."""

import socket
from collections.abc import Sequence
from contextlib import closing
from os import PathLike
from pathlib import Path
from typing import Any

from keyrange.extras import require

# Seconds for each of a node's own requests to NATS. It tries again after any that fails.
TIMEOUT = 10


def run_node(
    folder: str | PathLike[str],
    servers: str | Sequence[str],
    *,
    name: str | None = None,
    shards: int | None = None,
    snapshot_mib: float = 64,
    cluster: str = "keyrange",
    **nats_options: Any,
) -> str:
    """Holds shards of a cluster in `folder`, as `engine node` does. Returns the node's name once it has been drained.

    An exception in the calling thread, such as KeyboardInterrupt, stops it cleanly.
    """
    # A node without shapely could not apply what the others can.
    for module in "nats", "shapely":
        require(module, "cluster")
    from keyrange.cluster.link import Link
    from keyrange.cluster.node.process import Node

    name = name or socket.gethostname().partition(".")[0]
    with closing(Link(servers, cluster, TIMEOUT, nats_options)) as link:
        Node(link, Path(folder), name, int(snapshot_mib * (1 << 20))).run(shards)
    return name
