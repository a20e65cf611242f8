import logging
from pathlib import Path
from typing import Annotated

import typer

import keyrange
from keyrange.limits import MAX_SHARDS
from keyrange.tools.connecting import Authority, Certificate, Cluster, Credentials, Servers, nats_options
from keyrange.tools.terminal import print_table, printable


def rebuild(
    servers: Servers,
    folders: Annotated[list[Path], typer.Argument(metavar="FOLDER...", help="The stopped nodes' on this machine.")],
    nodes: Annotated[
        int | None, typer.Option(min=1, help="Wait for this many folders.", show_default="every node's")
    ] = None,
    shards: Annotated[int | None, typer.Option(min=1, max=MAX_SHARDS, help="If the folders do not tell.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Lose what only the copies not taken have.")] = False,
    give_up: Annotated[
        list[int] | None, typer.Option(metavar="SHARD", min=0, help="Start this one empty if it has no sound copy.")
    ] = None,
    wait: Annotated[float, typer.Option(min=0, help="Seconds to wait for other machines' folders.")] = 600,
    cluster: Cluster = "keyrange",
    creds: Credentials = None,
    tls_ca: Authority = None,
    tls_cert: Certificate = None,
) -> None:
    """Make what NATS has lost of a cluster again from its nodes' folders. Run it on each machine that has some."""
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    options = nats_options(creds, tls_ca, tls_cert) | {"cluster": cluster}
    rebuilt = keyrange.rebuild_cluster(
        folders, servers, nodes=nodes, shards=shards, force=force, give_up=give_up or (), wait=wait, **options
    )
    rows = [
        [str(each.shard), f"{each.applied:,}", "kept" if each.is_stream_kept else "new", each.folder or "none: empty"]
        for each in rebuilt
    ]
    print_table(["shard", "messages", "stream", "copy taken"], rows, ">><<")
    for each in rebuilt:
        for problem in each.passed_over:
            print(f"Shard {each.shard}: {printable(problem)}")
    print("The cluster is rebuilt. Start its nodes as before.")
