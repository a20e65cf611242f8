"""What the commands have in common: their arguments, and opening what those name."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

import keyrange
from keyrange.jsonform import from_json, spelled_types


class KeyType(StrEnum):
    BYTES = "bytes"
    STR = "str"
    TUPLE = "tuple"


class ValueType(StrEnum):
    BYTES = "bytes"
    MSGPACK = "msgpack"


StorePath = Annotated[Path, typer.Argument(metavar="STORE", help="The store's folder.")]
TenantName = Annotated[str, typer.Argument(metavar="TENANT")]
TableName = Annotated[str, typer.Argument(metavar="TABLE")]
CollectionName = Annotated[str, typer.Argument(metavar="COLLECTION")]
Where = Annotated[str | None, typer.Option(metavar="JSON", help='A filter, such as {"rating": {"gte": 4}}.')]
Encoding = Annotated[str, typer.Option(help="The file's encoding.", show_default="UTF-8")]
Key = Annotated[str, typer.Argument(metavar="KEY", help=r"Text with \xNN escapes; a JSON array for a tuple.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Hex = Annotated[bool, typer.Option("--hex", help="Read and show bytes as hexadecimal.")]
Keys = Annotated[KeyType | None, typer.Option(help="The key type of a new table.")]
Values = Annotated[ValueType | None, typer.Option(help="The value type of a new table.")]
Start = Annotated[str | None, typer.Option(help="From this key on.")]
Stop = Annotated[str | None, typer.Option(help="Up to, but without, this key.")]
Prefix = Annotated[str | None, typer.Option(help="Only keys that start with this.")]


def open_store(
    path: Path,
    *,
    create: bool = False,
    readonly: bool = True,
    auto_compact: bool = True,
    run_jobs: bool = False,
    timeout: float | None = None,
) -> "keyrange.Store | keyrange.ShardedStore":
    """Opens the store at `path`, be it plain or sharded."""
    opener = keyrange.open_sharded if keyrange.is_sharded(path) else keyrange.open
    return opener(path, create=create, readonly=readonly, auto_compact=auto_compact, run_jobs=run_jobs, timeout=timeout)


def parse_json(text: str, option: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise typer.BadParameter(f"{option} takes JSON: {error}") from None


def parse_where(text: str | None, collection: keyrange.Collection) -> Any:
    where = None if text is None else parse_json(text, "--where")
    if text is not None and not isinstance(where, dict):
        raise typer.BadParameter('--where takes a JSON object, such as {"city": "Berlin"}')
    return from_json(spelled_types(collection.columns), where)


@contextmanager
def existing_table(path: Path, tenant: str, table: str, *, readonly: bool = True) -> Iterator[keyrange.Table]:
    with open_store(path, readonly=readonly) as store:
        yield store.tenant(tenant).table(table, create=False)


@contextmanager
def table_to_fill(
    path: Path, tenant: str, table: str, keys: KeyType | None, values: ValueType | None
) -> Iterator[keyrange.Table]:
    """Opens or creates the table. A new one that is still empty is dropped again on bad input or Ctrl-C."""
    with open_store(path, create=True, readonly=False) as store:
        owner = store.tenant(tenant)
        existed = table in owner.tables()
        opened = owner.table(table, keys=keys, values=values)
        try:
            yield opened
        except (keyrange.InvalidInputError, KeyboardInterrupt):
            if not existed and not opened:
                owner.drop_table(table)
            raise
