from keyrange import InvalidInputError
from keyrange.tools.arguments import Json, StorePath, TenantName
from keyrange.tools.commands.tables.opening import (
    Compress,
    Expires,
    Hex,
    Key,
    Keys,
    TableName,
    Ttl,
    Value,
    Values,
    Wanted,
    table_to_fill,
)
from keyrange.tools.notation import Notation
from keyrange.tools.terminal import print_json
from keyrange.tools.times import parse_expires


def put(
    store: StorePath,
    tenant: TenantName,
    table: TableName,
    key: Key,
    value: Value,
    keys: Keys = None,
    values: Values = None,
    ttl: Ttl = None,
    compress: Compress = False,
    expires: Expires = None,
    as_hex: Hex = False,
    as_json: Json = False,
) -> None:
    """Store one value, creating the store and the table if need be."""
    lifetime = parse_expires(expires)
    with table_to_fill(store, tenant, table, Wanted(keys, values, ttl, compress), expires=lifetime) as (_, opened):
        notation = Notation(opened, as_hex)
        try:
            opened.put(notation.key(key), notation.value(value), lifetime)
        except TypeError as error:
            raise InvalidInputError(str(error)) from None
    if as_json:
        print_json({"ok": True})
