"""Where each table's bytes are, and how many of them still count."""

from typing import NamedTuple

from keyrange.instance.engine import Engine
from keyrange.instance.fileset import tenant_tag
from keyrange.keyfile import Extent
from keyrange.log.logfiles import split_position
from keyrange.meta.names import STORE_PREFIX, prefix_of, split_key
from keyrange.meta.rows import KEY_TYPES, VALUE_TYPES

# What a range adds to its keys and values: a slot and a head for each row, a fence for each block, a footer.
ROW_OVERHEAD, BLOCK_OVERHEAD, RANGE_OVERHEAD = 8, 56, 160


class TableLayout(NamedTuple):
    """`dead_bytes` are keys and values since overwritten or deleted. `compacted_size` is an estimate."""

    tenant: str
    table: str
    keys: str
    values: str
    rows: int
    live_bytes: int
    dead_bytes: int
    compacted_size: int
    extents: list[Extent]


def layout(engine: Engine, prefix: bytes) -> list[TableLayout]:
    fileset, position = engine.follower.now()
    offset = split_position(position)[1]
    tables = []
    for key in fileset.table_keys(prefix, offset):
        tag = tenant_tag(prefix_of(key))
        identity = fileset.identity(key, tag, offset)
        if identity is None or key.startswith(STORE_PREFIX):
            continue
        rows, live = fileset.logged_table(key, tag, identity.id).at(offset).totals()
        row = fileset.row_with_id(key, identity.id)
        extents = list(row.extents) if row else []
        stored = sum(fileset.generation.range(key, extent).live_bytes for extent in extents)
        logged = sum(log.puts(tag, identity.id)[1] for log in fileset.logs)
        if len(extents) == 1 and not logged and stored == live:
            size = extents[0].length
        else:
            size = live + rows * ROW_OVERHEAD
            size += min(rows, size // engine.settings.block_size) * BLOCK_OVERHEAD + RANGE_OVERHEAD
        types = KEY_TYPES[identity.keys], VALUE_TYPES[identity.values]
        tables.append(
            TableLayout(*split_key(key), *types, rows, live, stored + logged - live, size, engine.located(row))
        )
    return sorted(tables)
