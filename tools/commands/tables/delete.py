from typing import Annotated

import typer

from keyrange.tools.arguments import Json, StorePath, TenantName
from keyrange.tools.commands.tables.opening import Hex, Prefix, Start, Stop, TableName, table_to_change
from keyrange.tools.notation import Notation
from keyrange.tools.terminal import print_json


def delete(
    store: StorePath,
    tenant: TenantName,
    table: TableName,
    key: Annotated[str | None, typer.Argument(metavar="[KEY]")] = None,
    start: Start = None,
    stop: Stop = None,
    prefix: Prefix = None,
    as_hex: Hex = False,
    as_json: Json = False,
) -> None:
    """Delete one key, or every key within bounds."""
    if (key is None) == (start is None and stop is None and prefix is None):
        raise typer.BadParameter("give either KEY, or --start, --stop or --prefix")
    with table_to_change(store, tenant, table) as opened:
        notation = Notation(opened, as_hex)
        if key is None:
            opened.delete_range(**notation.bounds(start, stop, prefix))
        else:
            opened.delete(notation.key(key))
    if as_json:
        print_json({"ok": True})
