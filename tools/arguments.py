"""What the commands have in common: their arguments, and opening what those name."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

import keyrange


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
Key = Annotated[str, typer.Argument(metavar="KEY", help=r"Text with \xNN escapes; a JSON array for a tuple.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Hex = Annotated[bool, typer.Option("--hex", help="Read and show bytes as hexadecimal.")]
Keys = Annotated[KeyType | None, typer.Option(help="The key type of a new table.")]
Values = Annotated[ValueType | None, typer.Option(help="The value type of a new table.")]
Start = Annotated[str | None, typer.Option(help="From this key on.")]
Stop = Annotated[str | None, typer.Option(help="Up to, but without, this key.")]
Prefix = Annotated[str | None, typer.Option(help="Only keys that start with this.")]


@contextmanager
def existing_table(path: Path, tenant: str, table: str, *, readonly: bool = True) -> Iterator[keyrange.Table]:
    with keyrange.open(path, create=False, readonly=readonly) as store:
        yield store.tenant(tenant).table(table, create=False)


@contextmanager
def table_to_fill(
    path: Path, tenant: str, table: str, keys: KeyType | None, values: ValueType | None
) -> Iterator[keyrange.Table]:
    """Creates the table if need be, and takes it back if the command fails."""
    with keyrange.open(path) as store:
        owner = store.tenant(tenant)
        existed = table in owner.tables()
        opened = owner.table(table, keys=keys, values=values)
        try:
            yield opened
        except (keyrange.InvalidInputError, KeyboardInterrupt):
            if not existed and not opened:
                owner.drop_table(table)
            raise
