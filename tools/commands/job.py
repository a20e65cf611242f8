"""`engine job ...`"""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from keyrange import Collection, InvalidInputError, Job, Jobs, JobState, UnavailableError
from keyrange.importing.conversion import as_name, with_floats
from keyrange.importing.formats import Format, Traits
from keyrange.importing.options import ImportOptions
from keyrange.importing.readers.source import rows_of
from keyrange.jsonform import from_json, spelled_types, value_to_json
from keyrange.tools.arguments import (
    AnyStore,
    CollectionName,
    Json,
    TenantName,
    on_any_store,
    open_store,
    parse_json,
    parse_where,
)
from keyrange.tools.terminal import print_table, printable, progress_bar

app = typer.Typer(help="Submit and follow background jobs.", no_args_is_help=True)
JobId = Annotated[str, typer.Argument(metavar="JOB")]
Filter = Annotated[str, typer.Option(metavar="JSON", help="{} matches every record.")]
Wait = Annotated[
    bool,
    typer.Option(help="Wait, and run it here. A cluster's nodes, or any process that opens the store, also run it."),
]


def _show(state: JobState, as_json: bool) -> None:
    if as_json:
        print(json.dumps(state.as_dict(), default=value_to_json))
    else:
        print(f"Job {state.id} is {state.status}: {state.applied:,} applied, {state.rejected:,} rejected.")
        for line in filter(None, [state.error, *(f"{error.id}: {error.message}" for error in state.errors)]):
            print(f"  {printable(line)}")


def _follow(job: Job, as_json: bool) -> None:
    with progress_bar("Running") as report:
        while (state := job.state()).finished is None:
            report(state.processed, state.total)
            with suppress(UnavailableError):
                job.wait(0.5)
    _show(state, as_json)
    if state.status != "done" or state.rejected:
        raise typer.Exit(1)


def _submit(
    store: AnyStore, tenant: str, collection: str, wait: bool, as_json: bool, submit: Callable[[Jobs, Collection], Job]
) -> None:
    with open_store(store, readonly=False, run_jobs=wait) as opened:
        owner = opened.tenant(tenant)
        job = submit(owner.jobs, owner.collection(collection))
        if wait:
            _follow(job, as_json)
        else:
            _show(job.state(), as_json)


def _records(file: Path, collection: Collection) -> Iterator[tuple[str, Any]]:
    types = spelled_types(collection.columns)
    source, options = sys.stdin.buffer if str(file) == "-" else file, ImportOptions(format=Format.JSONL)
    for number, cells, fault in rows_of(source, options, Traits(), lambda done, total: None):
        try:
            id = as_name(cells.pop("$id" if "$id" in cells else "id", None))
            if id is None:
                raise InvalidInputError(fault or 'there is no "id"')
            yield id, from_json(types, with_floats(cells))
        except InvalidInputError as error:
            raise InvalidInputError(f"{file}, line {number}: {error}. No job was submitted") from None


@app.command()
@on_any_store
def upload(
    store: AnyStore,
    tenant: TenantName,
    collection: CollectionName,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="JSON Lines, as `engine export` writes them.")],
    wait: Wait = True,
    as_json: Json = False,
) -> None:
    """Put many records, at a pace that leaves room for live writes."""
    _submit(store, tenant, collection, wait, as_json, lambda jobs, it: jobs.upload(collection, _records(file, it)))


@app.command()
@on_any_store
def delete(
    store: AnyStore,
    tenant: TenantName,
    collection: CollectionName,
    where: Filter,
    wait: Wait = True,
    as_json: Json = False,
) -> None:
    """Delete the records that match a filter."""
    _submit(
        store, tenant, collection, wait, as_json, lambda jobs, it: jobs.delete_where(it.name, parse_where(where, it))
    )


@app.command()
@on_any_store
def update(
    store: AnyStore,
    tenant: TenantName,
    collection: CollectionName,
    where: Filter,
    changes: Annotated[str, typer.Option("--set", metavar="JSON", help="The new values by column.")],
    wait: Wait = True,
    as_json: Json = False,
) -> None:
    """Change the records that match a filter."""
    values = parse_json(changes, "--set")
    if not isinstance(values, dict):
        raise typer.BadParameter("--set takes a JSON object")

    def submit(jobs: Jobs, target: Collection) -> Job:
        return jobs.update_where(
            collection, parse_where(where, target), from_json(spelled_types(target.columns), values)
        )

    _submit(store, tenant, collection, wait, as_json, submit)


@app.command()
@on_any_store
def add_index(
    store: AnyStore,
    tenant: TenantName,
    collection: CollectionName,
    column: Annotated[str, typer.Argument(metavar="COLUMN")],
    kind: Annotated[str, typer.Option(help="index, unique or search.")] = "index",
    wait: Wait = True,
    as_json: Json = False,
) -> None:
    """Index a column."""
    _submit(store, tenant, collection, wait, as_json, lambda jobs, _: jobs.add_index(collection, column, kind))


@app.command()
@on_any_store
def drop_columns(
    store: AnyStore,
    tenant: TenantName,
    collection: CollectionName,
    columns: Annotated[list[str], typer.Argument(metavar="COLUMN...")],
    wait: Wait = True,
    as_json: Json = False,
) -> None:
    """Drop columns."""
    _submit(store, tenant, collection, wait, as_json, lambda jobs, _: jobs.drop_columns(collection, *columns))


@app.command("list")
@on_any_store
def list_(store: AnyStore, tenant: TenantName, as_json: Json = False) -> None:
    """List a tenant's jobs, oldest first."""
    with open_store(store) as opened:
        states = [job.state() for job in opened.tenant(tenant, create=False).jobs]
    if as_json:
        print(json.dumps([state.as_dict() for state in states], default=value_to_json))
    else:
        rows = ([s.id, s.kind, s.collection, s.status, f"{s.progress:.0%}", f"{s.rejected:,}"] for s in states)
        print_table(["job", "kind", "collection", "status", "done", "rejected"], rows, "<<<<>>")


@app.command()
@on_any_store
def show(store: AnyStore, tenant: TenantName, job: JobId, as_json: Json = False) -> None:
    """Show a job's status and the records that it refused."""
    with open_store(store) as opened:
        _show(opened.tenant(tenant).jobs.get(job).state(), as_json)


@app.command()
@on_any_store
def wait(store: AnyStore, tenant: TenantName, job: JobId, as_json: Json = False) -> None:
    """Wait for a job, and run it if nobody else does. Exits 1 unless it applied every record."""
    with open_store(store, readonly=False, run_jobs=True) as opened:
        _follow(opened.tenant(tenant).jobs.get(job), as_json)


@app.command()
@on_any_store
def cancel(store: AnyStore, tenant: TenantName, job: JobId, as_json: Json = False) -> None:
    """Stop a job. What it has applied stays."""
    with open_store(store, readonly=False) as opened:
        found = opened.tenant(tenant).jobs.get(job)
        found.cancel()
        _show(found.state(), as_json)
