"""Where each table's bytes are, and how many of them still count."""

from typing import NamedTuple

from keyrange.keyfile import Extent
from keyrange.meta.names import STORE_PREFIX, prefix_of, split_key
from keyrange.meta.rows import KEY_TYPES, VALUE_TYPES
from keyrange.tables.engine import Engine
from keyrange.tables.logfiles import split_position
from keyrange.tables.view import tenant_tag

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
    view, position = engine.follower.now()
    offset = split_position(position)[1]
    tables = []
    for key in view.table_keys(prefix, offset):
        tag = tenant_tag(prefix_of(key))
        identity = view.identity(key, tag, offset)
        if identity is None or key.startswith(STORE_PREFIX):
            continue
        rows, live = view.stack(key, tag, identity.id).top(offset).totals()
        row = view.extents(key, identity.id)
        extents = list(row.extents) if row else []
        stored = sum(view.generation.range(key, extent).live_bytes for extent in extents)
        logged = sum(log.puts(tag, identity.id)[1] for log in view.logs)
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
