import logging
import signal
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

import keyrange
from keyrange.limits import MAX_SHARDS
from keyrange.tools.connecting import Authority, Certificate, Cluster, Credentials, Servers, nats_options


def node(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Where this node keeps its shards.")],
    servers: Servers,
    name: Annotated[str | None, typer.Option(help="Stays the same over restarts.", show_default="host name")] = None,
    shards: Annotated[
        int | None, typer.Option(min=1, max=MAX_SHARDS, help="For a new cluster.", show_default="16")
    ] = None,
    snapshot_mib: Annotated[float, typer.Option(min=0, help="The least growth of a stream between snapshots.")] = 64,
    cluster: Cluster = "keyrange",
    creds: Credentials = None,
    tls_ca: Authority = None,
    tls_cert: Certificate = None,
) -> None:
    """Hold shards of a cluster, creating it if need be. Every NATS server must have `sync_interval: always`."""
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    options = nats_options(creds, tls_ca, tls_cert)
    with suppress(KeyboardInterrupt):
        name = keyrange.run_node(
            folder, servers, name=name, shards=shards, snapshot_mib=snapshot_mib, cluster=cluster, **options
        )
        print(f"Node {name} is drained.")
