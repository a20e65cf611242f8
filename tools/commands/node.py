import ctypes
import logging
import platform
import signal
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Annotated

import typer

import keyrange
from keyrange.limits import MAX_SHARDS
from keyrange.tools.connecting import Authority, Certificate, Cluster, Credentials, Servers, nats_options

# With Python's 5 ms, each thread that is busy with a heavy read would keep the event loop waiting that long.
SWITCH_SECONDS = 0.001
M_ARENA_MAX = -8


def _share_one_heap() -> None:
    """glibc gives each thread a heap of its own, and never returns one's address space.

    Under a limit on that, the memory of one write that failed for its size would be lost to all the other threads.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)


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
    dead_after: Annotated[
        float, typer.Option(min=0, help="Rebuild the copies of a node that is silent for this many seconds; 0 never.")
    ] = 30,
    rejoin: Annotated[bool, typer.Option("--rejoin", help="Join again after having been drained.")] = False,
) -> None:
    """Hold shards of a cluster, creating it if need be. Every NATS server must have `sync_interval: always`."""
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    _share_one_heap()
    options = nats_options(creds, tls_ca, tls_cert)
    with ExitStack() as changed, suppress(KeyboardInterrupt):
        changed.callback(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(SWITCH_SECONDS)
        name = keyrange.run_node(
            folder,
            servers,
            name=name,
            shards=shards,
            snapshot_mib=snapshot_mib,
            cluster=cluster,
            dead_after=dead_after,
            rejoin=rejoin,
            **options,
        )
        print(f"Node {name} is drained. Start it with --rejoin to bring it back.")
