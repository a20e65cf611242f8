from keyrange import NotFoundError
from keyrange.tools.arguments import Json, StorePath, TenantName
from keyrange.tools.commands.tables.opening import Expires, Hex, Key, TableName, require_ttl, table_to_change
from keyrange.tools.notation import Notation
from keyrange.tools.terminal import print_json
from keyrange.tools.times import parse_expires


def touch(
    store: StorePath,
    tenant: TenantName,
    table: TableName,
    key: Key,
    expires: Expires = None,
    as_hex: Hex = False,
    as_json: Json = False,
) -> None:
    """Start a row's time to live anew, and keep its value."""
    lifetime = parse_expires(expires)
    with table_to_change(store, tenant, table) as opened:
        require_ttl(opened, "`engine touch`")
        if not opened.touch(Notation(opened, as_hex).key(key), lifetime):
            raise NotFoundError(f"there is no key {key}")
    if as_json:
        print_json({"ok": True})
