from typing import Annotated

import typer

from keyrange import InvalidInputError
from keyrange.tools.arguments import (
    Hex,
    Json,
    Key,
    Keys,
    StorePath,
    TableName,
    TenantName,
    Values,
    table_to_fill,
)
from keyrange.tools.notation import Notation
from keyrange.tools.terminal import print_json


def put(
    store: StorePath,
    tenant: TenantName,
    table: TableName,
    key: Key,
    value: Annotated[str, typer.Argument(metavar="VALUE", help=r"Text with \xNN escapes; JSON for msgpack.")],
    keys: Keys = None,
    values: Values = None,
    as_hex: Hex = False,
    as_json: Json = False,
) -> None:
    """Store one value, creating the store and the table if need be."""
    with table_to_fill(store, tenant, table, keys, values) as opened:
        notation = Notation(opened, as_hex)
        try:
            opened.put(notation.key(key), notation.value(value))
        except TypeError as error:
            raise InvalidInputError(str(error)) from None
    if as_json:
        print_json({"ok": True})
