from keyrange import NotFoundError
from keyrange.tools.arguments import Hex, Json, Key, StorePath, TableName, TenantName, existing_table
from keyrange.tools.notation import Notation
from keyrange.tools.terminal import print_json


def get(
    store: StorePath,
    tenant: TenantName,
    table: TableName,
    key: Key,
    as_hex: Hex = False,
    as_json: Json = False,
) -> None:
    """Print the value of one key."""
    with existing_table(store, tenant, table) as opened:
        notation = Notation(opened, as_hex)
        try:
            value = opened[wanted := notation.key(key)]
        except KeyError:
            raise NotFoundError(f"there is no key {key}") from None
    if as_json:
        print_json(notation.record(wanted, value))
    else:
        print(notation.show_value(value))
