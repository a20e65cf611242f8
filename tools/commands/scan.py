from typing import Annotated

import typer

from keyrange.tools.arguments import (
    Hex,
    Json,
    Prefix,
    Start,
    Stop,
    StorePath,
    TableName,
    TenantName,
    existing_table,
)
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
    as_hex: Hex = False,
    as_json: Json = False,
) -> None:
    """Print rows in key order, as lines that `load` reads back."""
    with existing_table(store, tenant, table) as opened:
        notation = Notation(opened, as_hex)
        for key, value in opened.scan(**notation.bounds(start, stop, prefix), reverse=reverse, limit=limit):
            if as_json:
                print_json(notation.record(key, value))
            else:
                print(notation.line(key, value))
