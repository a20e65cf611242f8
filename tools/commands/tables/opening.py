"""The arguments of the commands for tables, and opening the table that those name."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from keyrange import InvalidInputError, QuotaExceededError, ShardedStore, Store, Table, Tenant
from keyrange.tools.arguments import open_store
from keyrange.tools.times import parse_duration, show_duration


class KeyType(StrEnum):
    BYTES = "bytes"
    STR = "str"
    TUPLE = "tuple"
    INT = "int"
    UUID = "uuid"


class ValueType(StrEnum):
    BYTES = "bytes"
    MSGPACK = "msgpack"


TableName = Annotated[str, typer.Argument(metavar="TABLE")]
Key = Annotated[
    str, typer.Argument(metavar="KEY", help=r"Text with \xNN escapes, a number, a UUID, or a JSON array for a tuple.")
]
Value = Annotated[str, typer.Argument(metavar="VALUE", help=r"Text with \xNN escapes; JSON for msgpack.")]
Hex = Annotated[bool, typer.Option("--hex", help="Read and show bytes as hexadecimal.")]
Keys = Annotated[KeyType | None, typer.Option(help="The key type of a new table.")]
Values = Annotated[ValueType | None, typer.Option(help="The value type of a new table.")]
Ttl = Annotated[
    str | None,
    typer.Option(metavar="DURATION", help="How long a new table's rows live: 90, 15m, 12h, 7d; inf for until told."),
]
Compress = Annotated[bool, typer.Option("--compress", help="Compress a new table's values.")]
Expires = Annotated[
    str | None,
    typer.Option(metavar="WHEN", help="In place of the table's ttl: 15m from now, 2030-01-31T12:00:00Z, or never."),
]
Start = Annotated[str | None, typer.Option(help="From this key on.")]
Stop = Annotated[str | None, typer.Option(help="Up to, but without, this key.")]
Prefix = Annotated[str | None, typer.Option(help="Only keys that start with this. Not for int or UUID keys.")]


class Wanted(NamedTuple):
    """What a command asks of its table, with None or False for whatever it leaves open."""

    keys: KeyType | None
    values: ValueType | None
    ttl: str | None
    compress: bool


def require_ttl(table: Table, purpose: str) -> None:
    if table.ttl is None:
        raise InvalidInputError(f"{purpose} needs a table that was created with --ttl, such as --ttl 1h or --ttl inf")


def _require_as_wanted(table: Table, wanted: Wanted, ttl: float | None) -> None:
    has_ttl = "no --ttl" if table.ttl is None else f"--ttl {show_duration(table.ttl)}"
    if wanted.keys not in (None, table.key_type):
        difference = f"--keys {table.key_type}, and this needs --keys {wanted.keys}"
    elif wanted.values not in (None, table.value_type):
        difference = f"--values {table.value_type}, and this needs --values {wanted.values}"
    elif ttl not in (None, table.ttl):
        difference = f"{has_ttl}, which cannot be changed" + "; --expires gives a row its own" * bool(table.ttl)
    elif wanted.compress and not table.compress:
        difference = "no --compress, which cannot be changed"
    else:
        return
    raise InvalidInputError(f"table {table.name!r} was created with {difference}")


@contextmanager
def table_to_read(path: Path, tenant: str, table: str) -> Iterator[Table]:
    """From a snapshot, whose clock stands still. Otherwise a row could expire after it was read, and show no expiry."""
    with open_store(path) as store, store.tenant(tenant).snapshot() as snapshot:
        yield snapshot.table(table, create=False)


@contextmanager
def table_to_change(path: Path, tenant: str, table: str) -> Iterator[Table]:
    with open_store(path, readonly=False) as store:
        yield store.tenant(tenant).table(table, create=False)


@contextmanager
def tables_to_fill(
    path: Path, tenant: str, names: list[str], wanted: Wanted, *, expires: object
) -> Iterator[tuple[Store | ShardedStore, list[Table]]]:
    """Opens or creates the tables. New ones that are still empty are dropped again on a refusal or Ctrl-C."""
    ttl = None if wanted.ttl is None else parse_duration(wanted.ttl, "--ttl")
    with open_store(path, create=True, readonly=False) as store:
        owner, compress = store.tenant(tenant), wanted.compress or None
        existing, tables = set(owner.tables()), []
        for name in existing.intersection(names):
            _require_as_wanted(owner.table(name, create=False), wanted, ttl)
        try:
            for name in names:
                tables.append(owner.table(name, keys=wanted.keys, values=wanted.values, ttl=ttl, compress=compress))
                if expires is not None:
                    require_ttl(tables[-1], "--expires")
            yield store, tables
        except (InvalidInputError, QuotaExceededError, KeyboardInterrupt):
            for table in tables:
                if table.name not in existing and not table:
                    owner.drop_table(table.name)
            raise


@contextmanager
def table_to_fill(
    path: Path, tenant: str, table: str, wanted: Wanted, *, expires: object
) -> Iterator[tuple[Tenant, Table]]:
    with tables_to_fill(path, tenant, [table], wanted, expires=expires) as (store, (opened,)):
        yield store.tenant(tenant), opened
