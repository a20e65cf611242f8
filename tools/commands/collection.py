"""`engine collection ...`"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from keyrange import Collection
from keyrange.jsonform import described, value_to_json
from keyrange.tools.arguments import CollectionName, Json, StorePath, TenantName, open_store
from keyrange.tools.terminal import counted, print_json, print_table, printable

app = typer.Typer(help="Show a collection, and change how it is searched.", no_args_is_help=True)


@contextmanager
def _to_change(store: Path, tenant: str, collection: str) -> Iterator[Collection]:
    with open_store(store, readonly=False) as opened:
        yield opened.tenant(tenant).collection(collection)


@app.command()
def show(store: StorePath, tenant: TenantName, collection: CollectionName, as_json: Json = False) -> None:
    """Its columns, its synonyms, and whether it is published."""
    with open_store(store) as opened:
        facts = described(opened.tenant(tenant).collection(collection))
    if as_json:
        print_json(
            facts | {"columns": [each | {"default": value_to_json(each["default"])} for each in facts["columns"]]}
        )
        return
    print(f"{counted(facts['records'], 'record')}, {'published' if facts['published'] else 'not published'}.")
    rows = ([column["name"], column["type"], _options(column)] for column in facts["columns"])
    print_table(["Column", "Type", "Options"], rows, "<<<")
    for heading, lists in ("Index", facts["indexes"]), ("Synonyms", facts["synonyms"]):
        for each in lists:
            print(f"{heading}: {printable(', '.join(each))}")


def _options(column: dict[str, Any]) -> str:
    flags = [name for name in ("search", "index", "unique", "required") if column[name]]
    values = [f"{name}={column[name]}" for name, usual in (("weight", 1), ("language", None)) if column[name] != usual]
    return " ".join(flags + values)


@app.command()
def alter(
    store: StorePath,
    tenant: TenantName,
    collection: CollectionName,
    column: Annotated[str, typer.Argument(metavar="COLUMN")],
    search: Annotated[bool | None, typer.Option(help="Whether its words are searched.", show_default=False)] = None,
    weight: Annotated[float | None, typer.Option(help="How much its words count; 1 is usual.")] = None,
    language: Annotated[str | None, typer.Option(help="Such as en, for stems and stop words; or none.")] = None,
) -> None:
    """Change how a column is searched. The text index is built anew."""
    given = {"search": search, "weight": weight, "language": language}
    if not (
        options := {name: None if value == "none" else value for name, value in given.items() if value is not None}
    ):
        raise typer.BadParameter("give --search, --no-search, --weight or --language")
    with _to_change(store, tenant, collection) as target:
        target.alter_column(column, **options)


@app.command()
def synonyms(
    store: StorePath,
    tenant: TenantName,
    collection: CollectionName,
    groups: Annotated[list[str] | None, typer.Argument(metavar="[GROUP]...", help="Such as 'nyc,new york'.")] = None,
    clear: Annotated[bool, typer.Option("--clear", help="Remove them all.")] = False,
) -> None:
    """Replace the synonyms."""
    if bool(groups) == clear:
        raise typer.BadParameter("give either groups such as 'bakery,bakehouse', or --clear")
    with _to_change(store, tenant, collection) as target:
        target.set_synonyms([synonym.strip() for synonym in group.split(",")] for group in groups or ())


@app.command()
def publish(store: StorePath, tenant: TenantName, collection: CollectionName) -> None:
    """Build the indexes, so that it can be searched."""
    with _to_change(store, tenant, collection) as target:
        target.publish()


@app.command()
def unpublish(store: StorePath, tenant: TenantName, collection: CollectionName) -> None:
    """Drop all indexes but the unique ones. Writes are then quicker, and searches are refused."""
    with _to_change(store, tenant, collection) as target:
        target.unpublish()


@app.command()
def reindex(store: StorePath, tenant: TenantName, collection: CollectionName) -> None:
    """Build every index anew, the text index with the newest analyzer."""
    with _to_change(store, tenant, collection) as target:
        target.reindex()
