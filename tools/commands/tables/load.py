import sys
from collections.abc import Iterator
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import typer

from keyrange import InvalidInputError, Table, Tenant
from keyrange.checks import batch_too_large
from keyrange.limits import MAX_BATCH
from keyrange.tools.arguments import Encoding, Json, StorePath, TenantName
from keyrange.tools.commands.tables.opening import (
    Compress,
    Expires,
    Hex,
    Keys,
    Ttl,
    Values,
    Wanted,
    table_to_fill,
    tables_to_fill,
)
from keyrange.tools.lmdbfiles import LmdbRows, open_lmdb
from keyrange.tools.notation import Notation, Row, escape
from keyrange.tools.pairfiles import Lines, open_lines
from keyrange.tools.terminal import counted, print_json, printable, progress_bar, size
from keyrange.tools.times import parse_expires

# The table for the rows that LMDB's main database has beside the named ones.
MAIN_TABLE = "(main)"
UNREAD_EXPIRY = (
    "the table has no ttl, so `$expires=` counts as part of a value; "
    "load into one that is made with --ttl, or scan without --expiry"
)

Lifetime = datetime | float | None


def load(
    store: StorePath,
    tenant: TenantName,
    table: Annotated[str, typer.Argument(metavar="TABLE", help="With --from-lmdb, leave it out to load all.")],
    file: Annotated[Path | None, typer.Argument(metavar="FILE", help="key<TAB>value lines, or - for stdin.")] = None,
    from_lmdb: Annotated[bool, typer.Option("--from-lmdb", help="FILE is an LMDB folder or file.")] = False,
    db: Annotated[str | None, typer.Option(help="With --from-lmdb: the named database to read.")] = None,
    keys: Keys = None,
    values: Values = None,
    ttl: Ttl = None,
    compress: Compress = False,
    expires: Expires = None,
    separator: Annotated[str, typer.Option(help="What ends the key.", show_default="tab")] = "\t",
    skip: Annotated[int, typer.Option(min=0, help="Lines to leave out at the top.")] = 0,
    encoding: Encoding = "utf-8-sig",
    as_hex: Hex = False,
    as_json: Json = False,
) -> None:
    """Bulk-load pairs in any order: all of them, or none. A line from `scan --expiry` keeps its expiry.

    With --from-lmdb and no TABLE, each named database goes into a table of its name.
    """
    if db is not None and not from_lmdb:
        raise typer.BadParameter("--db goes with --from-lmdb")
    if file is None and not from_lmdb:
        raise typer.BadParameter("Missing argument 'FILE'")
    wanted, lifetime = Wanted(keys, values, ttl, compress), parse_expires(expires)
    if file is None:
        counts = _load_databases(store, tenant, Path(table), None if db is None else (db, db), wanted, lifetime)
    elif from_lmdb:
        counts = _load_databases(store, tenant, file, (table, db), wanted, lifetime)
    else:
        with open_lines(file, encoding, separator, skip) as lines:
            counts = {table: _load_lines(store, tenant, table, file, lines, wanted, lifetime, as_hex)}
    if as_json:
        print_json({"rows": sum(counts.values())} | ({"tables": counts} if file is None else {}))
        return
    for name, count in counts.items() if file is None else ():
        print(f"{printable(name)}: {counted(count, 'row')}")
    print(f"Loaded {counted(sum(counts.values()), 'row')}.")


def _load_lines(
    store: Path, tenant: str, table: str, file: Path, lines: Lines, wanted: Wanted, lifetime: Lifetime, as_hex: bool
) -> int:
    with (
        table_to_fill(store, tenant, table, wanted, expires=lifetime) as (owner, opened),
        progress_bar("Loading") as report,
    ):
        notation = Notation(opened, as_hex)
        try:
            _write(owner, opened, lines.read(notation, report), lifetime)
        except (InvalidInputError, TypeError) as error:
            hint = f"; {UNREAD_EXPIRY}" * notation.has_unread_expiry
            raise InvalidInputError(f"{file}, {lines.place}: {error}{hint}. Nothing was loaded") from None
    if notation.has_unread_expiry:
        print(f"warning: {UNREAD_EXPIRY}", file=sys.stderr)
    return lines.rows


def _by_table(databases: dict[bytes | None, LmdbRows]) -> dict[str, LmdbRows]:
    if None in databases and MAIN_TABLE.encode() in databases:
        raise InvalidInputError(
            f"the table {MAIN_TABLE!r} is needed for two databases; load them one by one, with --db"
        )
    return {MAIN_TABLE if name is None else escape(name): rows for name, rows in databases.items()}


def _load_databases(
    store: Path, tenant: str, file: Path, only: tuple[str, str | None] | None, wanted: Wanted, lifetime: Lifetime
) -> dict[str, int]:
    """`only` is one table and its database, or None for all. Returns the rows by table."""
    if only is None and lifetime is not None:
        raise typer.BadParameter("--expires is for one table; --ttl applies to all")
    with open_lmdb(file) as source, progress_bar("Loading") as report:
        databases = _by_table(source.all()) if only is None else {only[0]: source.one(only[1])}
        with tables_to_fill(store, tenant, list(databases), wanted, expires=lifetime) as (opened, tables):
            if any((table.key_type, table.value_type) != ("bytes", "bytes") for table in tables):
                raise InvalidInputError("LMDB holds bytes, so the table's keys and values must be bytes too")
            loads = [(table, _pairs(databases[table.name].read(report))) for table in tables]
            try:
                if only is None:
                    opened.load(loads)
                else:
                    tables[0].load(loads[0][1], lifetime)
            except InvalidInputError as error:
                name, rows = next((each for each in databases.items() if each[1].rows < each[1].count), (None, None))
                place = "" if rows is None else f", {rows.place}" if only else f", database {name!r}, {rows.place}"
                raise InvalidInputError(f"{file}{place}: {error}. Nothing was loaded") from None
    return {name: rows.rows for name, rows in databases.items()}


def _write(owner: Tenant, table: Table, rows: Iterator[Row], lifetime: Lifetime) -> None:
    """A bulk load gives all rows one expiry, so those that have their own go in a transaction."""
    if (first := next(rows, None)) is None:
        return
    rows = chain([first], rows)
    if first[2] is None:
        table.load(_pairs(rows), lifetime)
        return
    try:
        with owner.transaction() as transaction:
            inside = transaction.table(table.name, create=False)
            for key, value, expiry in rows:
                inside.put(key, value, expiry or lifetime)
    except InvalidInputError as error:
        if error.args != batch_too_large().args:
            raise
        raise InvalidInputError(
            f"rows that have their own expiry are limited to {size(MAX_BATCH)} in one load; "
            "split the file, or use `engine tenant export`"
        ) from None


def _pairs(rows: Iterator[Row]) -> Iterator[tuple[Any, Any]]:
    for key, value, expiry in rows:
        if expiry is not None:
            raise InvalidInputError("this row has an expiry and the first has none; load the two kinds apart")
        yield key, value
