from keyrange import InvalidInputError
from keyrange.tools.arguments import Json, StorePath, TenantName
from keyrange.tools.commands.tables.opening import (
    Compress,
    Expires,
    Hex,
    KeyType,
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


def append(
    store: StorePath,
    tenant: TenantName,
    table: TableName,
    value: Value,
    values: Values = None,
    ttl: Ttl = None,
    compress: Compress = False,
    expires: Expires = None,
    as_hex: Hex = False,
    as_json: Json = False,
) -> None:
    """Store a value under the next int key, and print that key. It creates the table if need be."""
    wanted, lifetime = Wanted(KeyType.INT, values, ttl, compress), parse_expires(expires)
    with table_to_fill(store, tenant, table, wanted, expires=lifetime) as (_, opened):
        try:
            key = opened.append(Notation(opened, as_hex).value(value), lifetime)
        except TypeError as error:
            raise InvalidInputError(str(error)) from None
    print_json({"key": key} if as_json else key)
