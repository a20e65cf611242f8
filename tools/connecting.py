"""What the cluster's commands have in common."""

import ssl
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Any

import typer

from keyrange import ReplicaStatus
from keyrange.tools.terminal import counted, print_table

Servers = Annotated[
    str, typer.Argument(metavar="SERVERS", envvar="NATS_URL", help="NATS addresses, with commas between them.")
]
Cluster = Annotated[str, typer.Option(help="The cluster's name, if NATS carries several.")]
Credentials = Annotated[Path | None, typer.Option(exists=True, dir_okay=False, help="A NATS credentials file.")]
Authority = Annotated[Path | None, typer.Option(exists=True, dir_okay=False, help="The certificates to trust, as PEM.")]
Certificate = Annotated[
    Path | None, typer.Option(exists=True, dir_okay=False, help="This client's certificate and key, as PEM.")
]

COPIES = 3
# What is worth saying of a node, by its standing.
NODE_REMARKS = {
    "down": "does not answer",
    "absent": "is absent, so other nodes hold its shards. It joins again when it is back",
    "draining": "is being drained",
    "drained": "is drained",
    "not upgraded": "is not upgraded: it runs version 0.1.0, and writes have no deadlines until no node does",
}


class TlsFromFiles(ssl.SSLContext):
    """Unlike its base it pickles, so that a store that uses it can go to the service's helper processes."""

    def __new__(cls, *_: Path | None) -> "TlsFromFiles":
        return super().__new__(cls, ssl.PROTOCOL_TLS_CLIENT)

    def __init__(self, authority: Path | None, certificate: Path | None) -> None:
        self._files = authority and authority.resolve(), certificate and certificate.resolve()
        if authority is None:
            self.load_default_certs()
        else:
            self.load_verify_locations(authority)
        if certificate is not None:
            self.load_cert_chain(certificate)

    def __reduce__(self) -> tuple[Any, ...]:
        return TlsFromFiles, self._files


def nats_options(credentials: Path | None, authority: Path | None, certificate: Path | None) -> dict[str, Any]:
    options: dict[str, Any] = {} if credentials is None else {"user_credentials": str(credentials)}
    if authority is not None or certificate is not None:
        options["tls"] = TlsFromFiles(authority, certificate)
    return options


def print_replicas(replicas: Iterable[ReplicaStatus]) -> None:
    def described(replica: ReplicaStatus) -> str:
        lag = "" if replica.lag is None else f", lag {replica.lag:,}"
        # What differs, and what to do about it, is said below the table.
        said = "differs" if replica.differences else replica.status
        return f"{replica.node} ({said}{', leaving' * replica.leaving}{lag})"

    rows = []
    for shard, group in groupby(replicas, attrgetter("shard")):
        copies = list(group)
        applied = max(replica.applied or 0 for replica in copies)
        rows.append([str(shard), f"{applied:,}", "  ".join(map(described, copies))])
    print_table(["shard", "messages", "copies"], rows, ">><")


def remarks_on(replicas: Sequence[ReplicaStatus], nodes: Mapping[str, str]) -> Iterator[str]:
    """What an operator should know besides the table."""
    for replica in replicas:
        if replica.differences and replica.status == "serving":
            tenants = ", ".join(map(repr, replica.differences))
            yield (
                f"Shard {replica.shard} on {replica.node} differs from another copy in tenant {tenants}. "
                "No majority says which is right, so both serve."
            )
        elif replica.differences:
            yield f"Shard {replica.shard} on {replica.node} {replica.status}."
    copies = Counter(replica.shard for replica in replicas if replica.status == "serving")
    if short := {replica.shard for replica in replicas if copies[replica.shard] < COPIES}:
        yield f"Fewer than three copies serve {counted(len(short), 'shard')}."
    yield from (f"Node {node} {NODE_REMARKS[said]}." for node, said in nodes.items() if said in NODE_REMARKS)
    if any(replica.is_nats_full for replica in replicas):
        yield "NATS's store is full, so only deletes are taken. Delete data, or raise its max_file_store."
