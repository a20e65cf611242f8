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
    TableName,
    Ttl,
    Values,
    Wanted,
    table_to_fill,
)
from keyrange.tools.notation import Notation, Row
from keyrange.tools.pairfiles import open_lines, open_lmdb
from keyrange.tools.terminal import counted, print_json, progress_bar, size
from keyrange.tools.times import parse_expires

UNREAD_EXPIRY = (
    "the table has no ttl, so `$expires=` counts as part of a value; "
    "load into one that is made with --ttl, or scan without --expiry"
)


def load(
    store: StorePath,
    tenant: TenantName,
    table: TableName,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="key<TAB>value lines, or - for stdin.")],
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
    """Bulk-load pairs in any order: all of them, or none. A line from `scan --expiry` keeps its expiry."""
    if db is not None and not from_lmdb:
        raise typer.BadParameter("--db goes with --from-lmdb")
    wanted, lifetime = Wanted(keys, values, ttl, compress), parse_expires(expires)
    with (
        open_lmdb(file, db) if from_lmdb else open_lines(file, encoding, separator, skip) as source,
        table_to_fill(store, tenant, table, wanted, expires=lifetime) as (owner, opened),
        progress_bar("Loading") as report,
    ):
        if from_lmdb and (opened.key_type, opened.value_type) != ("bytes", "bytes"):
            raise InvalidInputError("LMDB holds bytes, so the table's keys and values must be bytes too")
        notation = Notation(opened, as_hex)
        try:
            _write(owner, opened, source.read(notation, report), lifetime)
        except (InvalidInputError, TypeError) as error:
            hint = f"; {UNREAD_EXPIRY}" * notation.has_unread_expiry
            raise InvalidInputError(f"{file}, {source.place}: {error}{hint}. Nothing was loaded") from None
    if notation.has_unread_expiry:
        print(f"warning: {UNREAD_EXPIRY}", file=sys.stderr)
    if as_json:
        print_json({"rows": source.rows})
    else:
        print(f"Loaded {counted(source.rows, 'row')}.")


def _write(owner: Tenant, table: Table, rows: Iterator[Row], lifetime: datetime | float | None) -> None:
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
