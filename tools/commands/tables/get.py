from typing import Annotated

import typer

from keyrange import NotFoundError
from keyrange.tools.arguments import Json, StorePath, TenantName
from keyrange.tools.commands.tables.opening import Hex, Key, TableName, table_to_read
from keyrange.tools.notation import Notation
from keyrange.tools.terminal import print_json
from keyrange.tools.times import show_moment


def get(
    store: StorePath,
    tenant: TenantName,
    table: TableName,
    key: Key,
    expiry: Annotated[bool, typer.Option("--expiry", help="Print when the row expires, and not its value.")] = False,
    as_hex: Hex = False,
    as_json: Json = False,
) -> None:
    """Print the value of one key."""
    with table_to_read(store, tenant, table) as opened:
        notation = Notation(opened, as_hex)
        try:
            value = opened[wanted := notation.key(key)]
        except KeyError:
            raise NotFoundError(f"there is no key {key}") from None
        if as_json:
            print_json(notation.record(wanted, value, with_expiry=expiry or opened.ttl is not None))
        else:
            print(show_moment(opened.expires(wanted)) if expiry else notation.show_value(value))
