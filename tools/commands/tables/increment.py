from contextlib import suppress
from math import isfinite
from typing import Annotated

import typer

from keyrange.taggedjson import to_json
from keyrange.tools.arguments import Json, StorePath, TenantName
from keyrange.tools.commands.tables.opening import (
    Compress,
    Expires,
    Hex,
    Key,
    Keys,
    TableName,
    Ttl,
    ValueType,
    Wanted,
    table_to_fill,
)
from keyrange.tools.notation import Notation
from keyrange.tools.terminal import print_json
from keyrange.tools.times import parse_expires


def increment(
    store: StorePath,
    tenant: TenantName,
    table: TableName,
    key: Key,
    by: Annotated[str, typer.Option(metavar="NUMBER", help="What to add. It may be negative.")] = "1",
    keys: Keys = None,
    ttl: Ttl = None,
    compress: Compress = False,
    expires: Expires = None,
    as_hex: Hex = False,
    as_json: Json = False,
) -> None:
    """Add to a number, atomically, and print the sum. A missing key counts as 0; a row that exists keeps its expiry."""
    wanted, lifetime, amount = Wanted(keys, ValueType.MSGPACK, ttl, compress), parse_expires(expires), _number(by)
    with table_to_fill(store, tenant, table, wanted, expires=lifetime) as (_, opened):
        total = to_json(opened.increment(Notation(opened, as_hex).key(key), amount, lifetime))
    print_json({"value": total} if as_json else total)


def _number(text: str) -> float:
    with suppress(ValueError):
        return int(text)
    with suppress(ValueError):
        if isfinite(number := float(text)):
            return number
    raise typer.BadParameter(f"--by takes a number, such as 5, -1 or 0.25; not {text!r}")
