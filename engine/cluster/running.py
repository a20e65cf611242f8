"""`run_node`, apart from the code that needs NATS, so that the name exists without the extra."""

import socket
from collections.abc import Sequence
from contextlib import closing
from os import PathLike
from pathlib import Path
from typing import Any

from keyrange.errors import InvalidInputError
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
    dead_after: float | None = 30,
    rejoin: bool = False,
    **nats_options: Any,
) -> str:
    """Holds shards of a cluster in `folder`, as `engine node` does. Returns the node's name once it has been drained.

    It has the copies of a node that has been silent for `dead_after` seconds rebuilt; with 0 or None, never. A drained
    node stays out unless it is told to `rejoin`. An exception in the calling thread, such as KeyboardInterrupt, stops
    it cleanly.
    """
    if dead_after is not None and not dead_after >= 0:
        raise InvalidInputError(f"dead_after must be 0 or more seconds, not {dead_after}")
    # A node without shapely could not apply what the others can.
    for module in "nats", "shapely":
        require(module, "cluster")
    from keyrange.cluster.link import Link
    from keyrange.cluster.node.process import Node

    name = name or socket.gethostname().partition(".")[0]
    with closing(Link(servers, cluster, TIMEOUT, nats_options)) as link:
        Node(link, Path(folder), name, int(snapshot_mib * (1 << 20)), dead_after or 0).run(shards, rejoin=rejoin)
    return name
