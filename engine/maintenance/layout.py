"""Where each table's bytes are, and how many of them still count."""

from typing import Literal, NamedTuple

from keyrange.encoding.expiry import wall_clock
from keyrange.instance.engine import Engine
from keyrange.instance.fileset import FileSet, tenant_tag
from keyrange.keyfile import Extent
from keyrange.layers.expired import live_totals
from keyrange.log.logfiles import split_position
from keyrange.meta.generation import Generation
from keyrange.meta.names import (
    CATALOG,
    DICTIONARIES,
    HIDDEN,
    HISTORY,
    LAST_KEY,
    STORE_PREFIX,
    SYSTEM,
    describe,
    prefix_of,
    split_key,
)
from keyrange.meta.rows import KEY_TYPES, VALUE_TYPES, Identity
from keyrange.meta.storefile import table_damage

# What a range adds to its keys and values: a slot and a head for each row, a fence for each block, a footer.
ROW_OVERHEAD, BLOCK_OVERHEAD, RANGE_OVERHEAD = 8, 56, 160

Role = Literal["table", "collection", "history", "dictionaries", "appended", "system"]
# By what the table's name starts with. The first that fits counts.
ROLES: dict[bytes, Role] = {
    HISTORY: "history",
    DICTIONARIES: "dictionaries",
    LAST_KEY: "appended",
    SYSTEM: "system",
    HIDDEN: "collection",
    b"": "table",
}


class LayoutFields(NamedTuple):
    tenant: str
    table: str
    keys: str
    values: str
    rows: int
    live_bytes: int
    dead_bytes: int
    compacted_size: int
    extents: list[Extent]


class TableLayout(LayoutFields):
    """`dead_bytes` are keys and values since overwritten, deleted or expired. `compacted_size` is an estimate.

    Programs unpack it, so these are attributes and not fields: the table's `ttl` and `compress`; its `expired_rows`,
    which are yet to be deleted and are not among the `rows`; and its `role`, which is "table" for a user's own. The
    name cannot tell that, since users may call a table what a hidden one is shown as.
    """

    ttl: float | None = None
    compress: bool = False
    expired_rows: int = 0
    role: Role = "table"


def layout(engine: Engine, prefix: bytes) -> list[TableLayout]:
    fileset, position, _pin = engine.follower.pinned(prefix)
    offset = split_position(position)[1]
    keys = (key for key in fileset.table_keys(prefix, offset) if not key.startswith(STORE_PREFIX))
    return sorted(table_layout(engine, fileset, offset, key) for key in keys)


def table_layout(engine: Engine, fileset: FileSet, offset: int, key: bytes) -> TableLayout:
    tag = tenant_tag(prefix_of(key))
    identity = fileset.identity(key, tag, offset)
    if identity is None:
        raise table_damage(f"{CATALOG} has lost the row of {describe(key)}")
    clock = 0 if identity.ttl is None else wall_clock()
    layer = fileset.logged_table(key, tag, identity.id).at(offset)
    rows, live = live_totals(layer, clock)
    extents = fileset.extents(key, identity.id)
    stored = _stored_bytes(fileset.generation, key, identity) if extents else 0
    logged = sum(log.puts(tag, identity.id)[1] for log in fileset.logs)
    if extents and not logged and stored == live and len(extents) <= len(fileset.generation.manifest.span(key)):
        size = sum(extent.length for extent in extents)
    else:
        size = live + rows * ROW_OVERHEAD
        size += min(rows, size // engine.settings.block_size) * BLOCK_OVERHEAD + RANGE_OVERHEAD
    types = KEY_TYPES[identity.keys], VALUE_TYPES[identity.values]
    dead = max(0, stored + logged - live)
    table = TableLayout(*split_key(key), *types, rows, live, dead, size, engine.located(extents))
    table.ttl, table.compress = identity.ttl, identity.compress
    table.expired_rows = live_totals(layer, 0)[0] - rows if clock else 0
    table.role = next(role for start, role in ROLES.items() if key.startswith(start, len(prefix_of(key))))
    return table


def _stored_bytes(generation: Generation, key: bytes, identity: Identity) -> int:
    return sum(file.range(entry).live_bytes for file, entry in generation.all_entries(key, identity))
