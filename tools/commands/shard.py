"""`engine shard ...`"""

from pathlib import Path
from typing import Annotated

import typer

import keyrange
from keyrange.tools.arguments import Json, StorePath
from keyrange.tools.connecting import (
    Authority,
    Certificate,
    Cluster,
    Credentials,
    Servers,
    nats_options,
    print_replicas,
    remarks_on,
)
from keyrange.tools.terminal import counted, print_json, print_table, printable, progress_bar, size

app = typer.Typer(
    help="Create, convert to, weigh and reshard a sharded store; see a cluster's shards.", no_args_is_help=True
)
Count = Annotated[int, typer.Argument(metavar="SHARDS", min=1)]


@app.command()
def create(store: StorePath, shards: Count = 16) -> None:
    """Make an empty sharded store. The other commands then work on it as on a plain one."""
    with keyrange.open_sharded(store, shards) as opened:
        if opened.shards != shards:
            raise keyrange.InvalidInputError(f"{store} has {counted(opened.shards, 'shard')}; reshard changes that")
    print(f"{printable(str(store))} has {counted(shards, 'shard')}.")


@app.command()
def convert(
    store: StorePath,
    destination: Annotated[Path, typer.Argument(metavar="DEST", help="A new or empty folder.")],
    shards: Annotated[int, typer.Option(min=1)] = 16,
    as_json: Json = False,
) -> None:
    """Copy a plain store into a new sharded one, with its quotas, access keys and settings. Stop its writers first."""
    if keyrange.is_sharded(store):
        raise keyrange.InvalidInputError(f"{store} is sharded already; reshard changes its number of shards")
    with keyrange.open(store, readonly=True) as opened, progress_bar("Converting") as report:
        opened.convert(destination, shards, progress=report)
        tenants = len(opened.tenants())
    if as_json:
        print_json({"path": str(destination.resolve()), "shards": shards, "tenants": tenants})
    else:
        print(f"Copied {counted(tenants, 'tenant')} to {counted(shards, 'shard')} in {printable(str(destination))}.")


@app.command()
def plan(
    store: StorePath,
    shards: Annotated[int | None, typer.Argument(metavar="[SHARDS]", min=1)] = None,
    as_json: Json = False,
) -> None:
    """Show each shard's load, and what a reshard to SHARDS would move."""
    with keyrange.open_sharded(store, readonly=True) as opened, progress_bar("Measuring"):
        before, after, moves, moving_bytes = opened.plan_reshard(shards or opened.shards)
    if as_json:
        loads = {"before": [each._asdict() for each in before], "after": [each._asdict() for each in after]}
        print_json(loads | {"moves": moves._asdict() | {"bytes": moving_bytes}})
        return
    states = {"now": before} if shards is None else {"now": before, "after": after}
    rows = [[str(shard)] for shard in range(max(map(len, states.values())))]
    for state in states.values():
        for shard, row in enumerate(rows):
            load = state[shard] if shard < len(state) else None
            row += [""] * 3 if load is None else [f"{load.tenants:,}", f"{load.records:,}", size(load.bytes)]
    header = ["shard", *(f"{what} {when}" for when in states for what in ("tenants", "records", "bytes"))]
    print_table(header, rows, ">" * len(header))
    for when, state in states.items():
        if total := sum(load.bytes for load in state):
            print(f"Fullest shard {when}: {max(load.bytes for load in state) * len(state) / total:.2f}× the mean.")
    if shards is not None:
        print(f"Would move {_described(moves.tenants, moves.records)}: {size(moving_bytes)}.")


@app.command()
def reshard(store: StorePath, shards: Count, as_json: Json = False) -> None:
    """Change the number of shards while the store is in use. Run it again if it is cut off."""
    with keyrange.open_sharded(store, create=False, run_jobs=False) as opened, progress_bar("Moving") as report:
        moves = opened.reshard(shards, progress=report)
    if as_json:
        print_json({"shards": shards} | moves._asdict())
    else:
        print(f"Moved {_described(*moves)}. `engine compact` gives their old space back.")


@app.command()
def status(
    servers: Servers,
    cluster: Cluster = "keyrange",
    creds: Credentials = None,
    tls_ca: Authority = None,
    tls_cert: Certificate = None,
    as_json: Json = False,
) -> None:
    """Show where a cluster's shards are, and how far each copy lags. Exits with 1 unless all serve and agree."""
    with keyrange.connect(servers, cluster=cluster, **nats_options(creds, tls_ca, tls_cert)) as store:
        replicas, nodes = store.status(), store.nodes()
    remarks = list(remarks_on(replicas, nodes))
    if as_json:
        listed = [
            each._asdict() | {"differences": list(each.differences), "is_nats_full": each.is_nats_full}
            for each in replicas
        ]
        print_json({"replicas": listed, "nodes": nodes, "remarks": remarks})
    else:
        print_replicas(replicas)
        for remark in remarks:
            print(printable(remark))
    if any(replica.status != "serving" or replica.differences or replica.is_nats_full for replica in replicas):
        raise typer.Exit(1)


@app.command()
def drain(
    servers: Servers,
    node: Annotated[str, typer.Argument(metavar="NODE")],
    cluster: Cluster = "keyrange",
    creds: Credentials = None,
    tls_ca: Authority = None,
    tls_cert: Certificate = None,
    force: Annotated[bool, typer.Option("--force", help="Even if fewer than three live copies are left.")] = False,
    timeout: Annotated[
        float | None,
        typer.Option(min=0, help="Seconds to wait. The move goes on.", show_default="an hour, or a minute if stuck"),
    ] = None,
) -> None:
    """Move a node's shards to the others, whether it runs or is gone for good. A running one then ends."""
    options = nats_options(creds, tls_ca, tls_cert)
    with keyrange.connect(servers, cluster=cluster, **options) as store, progress_bar("Moving"):
        store.drain(node, timeout, force=force)
    print(f"Other nodes now serve the shards of {node}.")


def _described(tenants: int, records: int) -> str:
    return f"{counted(tenants, 'tenant')} and {counted(records, 'spread record')}"
