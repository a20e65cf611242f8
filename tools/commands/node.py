import logging
import signal
import socket
from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated

import typer

from keyrange.extras import require
from keyrange.tools.connecting import Authority, Certificate, Cluster, Credentials, Servers, nats_options

TIMEOUT = 10


def node(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Where this node keeps its shards.")],
    servers: Servers,
    name: Annotated[str | None, typer.Option(help="Stays the same over restarts.", show_default="host name")] = None,
    shards: Annotated[int | None, typer.Option(min=1, max=256, help="For a new cluster.", show_default="16")] = None,
    snapshot_mib: Annotated[float, typer.Option(min=0, help="The least growth of a stream between snapshots.")] = 64,
    cluster: Cluster = "keyrange",
    creds: Credentials = None,
    tls_ca: Authority = None,
    tls_cert: Certificate = None,
) -> None:
    """Hold shards of a cluster, creating it if need be. Every NATS server must have `sync_interval: always`."""
    # A node without shapely could not apply what the others can.
    for module in "nats", "shapely":
        require(module, "cluster")
    from keyrange.cluster.link import Link
    from keyrange.cluster.node.process import Node

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    name = name or socket.gethostname().partition(".")[0]
    with closing(Link(servers, cluster, TIMEOUT, nats_options(creds, tls_ca, tls_cert))) as link:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            Node(link, folder, name, int(snapshot_mib * (1 << 20))).run(shards)
            print(f"Node {name} is drained.")
