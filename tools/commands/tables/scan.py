from typing import Annotated

import typer

from keyrange.tools.arguments import Json, StorePath, TenantName
from keyrange.tools.commands.tables.opening import Hex, Prefix, Start, Stop, TableName, table_to_read
from keyrange.tools.notation import Notation
from keyrange.tools.terminal import print_json


def scan(
    store: StorePath,
    tenant: TenantName,
    table: TableName,
    start: Start = None,
    stop: Stop = None,
    prefix: Prefix = None,
    reverse: Annotated[bool, typer.Option("--reverse", help="From the last key down.")] = False,
    limit: Annotated[int | None, typer.Option(min=0, help="At most this many rows.")] = None,
    expiry: Annotated[bool, typer.Option("--expiry", help="End each line with when its row expires.")] = False,
    as_hex: Hex = False,
    as_json: Json = False,
) -> None:
    """Print rows in key order, as lines that `load` reads back."""
    with table_to_read(store, tenant, table) as opened:
        notation, with_expiry = Notation(opened, as_hex), opened.ttl is not None and (expiry or as_json)
        for key, value in opened.scan(**notation.bounds(start, stop, prefix), reverse=reverse, limit=limit):
            if as_json:
                print_json(notation.record(key, value, with_expiry=with_expiry))
            else:
                print(notation.line(key, value, with_expiry=with_expiry))
