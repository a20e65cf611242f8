"""Comparing what a transaction read at one moment with what it would read at another."""

from collections.abc import Callable, Iterator
from itertools import zip_longest
from typing import NamedTuple

from keyrange.instance.fileset import FileSet, tenant_tag
from keyrange.layers.loggedtable import MemtableLayer
from keyrange.layers.scan import scan_rows
from keyrange.log.batch import DIRECTORY_ID
from keyrange.log.readset import ANY_TABLE
from keyrange.meta.names import prefix_of
from keyrange.meta.rows import Identity

Bounds = list[tuple[bytes, bytes | None]]


class Moment(NamedTuple):
    """The store at one position: a file set, and an offset in its active log."""

    fileset: FileSet
    offset: int

    def identity(self, key: bytes) -> Identity | None:
        return self.fileset.identity(key, tenant_tag(prefix_of(key)), self.offset)

    def layer(self, key: bytes, table_id: int) -> MemtableLayer:
        return self.fileset.logged_table(key, tenant_tag(prefix_of(key)), table_id).at(self.offset)

    def table_keys(self, prefix: bytes) -> set[bytes]:
        return self.fileset.table_keys(prefix, self.offset)


# For a table at a moment: a function from a stored value to what a read makes of it, or to None if it shows no row.
# Or None for a table whose values are read as they are stored.
AsRead = Callable[[Moment, bytes, Identity], Callable[[bytes], bytes | None] | None]


def compare_reads(reads: dict[int, Bounds], then: Moment, now: Moment, as_read: AsRead | None) -> Iterator[bool]:
    """Yields, for each table and each row within `reads`, whether it is the same at both moments."""
    yield ANY_TABLE not in reads
    listed = reads.get(DIRECTORY_ID, [])
    for start, stop in listed:
        for key in _tables_within(start, stop, then, now):
            yield then.identity(key) == now.identity(key)
    unfound = reads.keys() - {DIRECTORY_ID}
    for key in _tables_to_search(listed, then):
        if not unfound:
            return
        if (identity := then.identity(key)) is None or identity.id not in unfound:
            yield True
            continue
        unfound.remove(identity.id)
        yield now.identity(key) == identity
        layers = then.layer(key, identity.id), now.layer(key, identity.id)
        if as_read and (old := as_read(then, key, identity)) and (new := as_read(now, key, identity)):
            for start, stop in reads[identity.id]:
                rows = zip_longest(_shown(layers[0], start, stop, old), _shown(layers[1], start, stop, new))
                yield from (one == other for one, other in rows)
                yield True
        else:
            yield from _compare_rows(reads[identity.id], *layers)


def _shown(
    layer: MemtableLayer, start: bytes, stop: bytes | None, read: Callable[[bytes], bytes | None]
) -> Iterator[tuple[bytes, bytes]]:
    return ((key, value) for key, stored in scan_rows(layer, start, stop) if (value := read(stored)) is not None)


def _is_one_key(start: bytes, stop: bytes | None) -> bool:
    return stop == start + b"\0"


def _tables_within(start: bytes, stop: bytes | None, then: Moment, now: Moment) -> list[bytes]:
    if _is_one_key(start, stop):
        return [start]
    keys = then.table_keys(prefix_of(start)) | now.table_keys(prefix_of(start))
    return [key for key in keys if start <= key and (stop is None or key < stop)]


def _tables_to_search(listed: Bounds, then: Moment) -> Iterator[bytes]:
    """Reads name their tables by id. These are the keys that they may have, the likeliest first."""
    yield from (start for start, stop in listed if _is_one_key(start, stop))
    for prefix in {prefix_of(start) for start, _ in listed} or {b""}:
        yield from then.table_keys(prefix)


def _compare_rows(bounds: Bounds, then: MemtableLayer, now: MemtableLayer) -> Iterator[bool]:
    for start, stop in bounds:
        if _is_one_key(start, stop):
            yield then.get(start) == now.get(start)
        else:
            for old, new in zip_longest(scan_rows(then, start, stop), scan_rows(now, start, stop)):
                yield old == new
            yield True  # Even an empty interval takes time, in which the caller may want to look at the log.
