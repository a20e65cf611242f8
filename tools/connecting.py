"""What the cluster's commands have in common."""

import ssl
from collections.abc import Iterable
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Any

import typer

from keyrange import ReplicaStatus
from keyrange.tools.terminal import print_table

Servers = Annotated[
    str, typer.Argument(metavar="SERVERS", envvar="NATS_URL", help="NATS addresses, with commas between them.")
]
Cluster = Annotated[str, typer.Option(help="The cluster's name, if NATS carries several.")]
Credentials = Annotated[Path | None, typer.Option(exists=True, dir_okay=False, help="A NATS credentials file.")]
Authority = Annotated[Path | None, typer.Option(exists=True, dir_okay=False, help="The certificates to trust, as PEM.")]
Certificate = Annotated[
    Path | None, typer.Option(exists=True, dir_okay=False, help="This client's certificate and key, as PEM.")
]


def nats_options(credentials: Path | None, authority: Path | None, certificate: Path | None) -> dict[str, Any]:
    options: dict[str, Any] = {} if credentials is None else {"user_credentials": str(credentials)}
    if authority is not None or certificate is not None:
        options["tls"] = context = ssl.create_default_context(cafile=authority)
        if certificate is not None:
            context.load_cert_chain(certificate)
    return options


def print_replicas(replicas: Iterable[ReplicaStatus]) -> None:
    def described(replica: ReplicaStatus) -> str:
        lag = "" if replica.lag is None else f", lag {replica.lag:,}"
        return f"{replica.node} ({replica.status}{', leaving' * replica.leaving}{lag})"

    rows = []
    for shard, group in groupby(replicas, attrgetter("shard")):
        copies = list(group)
        applied = max(replica.applied or 0 for replica in copies)
        rows.append([str(shard), f"{applied:,}", "  ".join(map(described, copies))])
    print_table(["shard", "messages", "copies"], rows, ">><")
