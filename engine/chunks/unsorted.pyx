"""Reading an index's marks and the names of its chunks, and weighing its loose entries, without a cursor on a memtable.

A cursor would sort the memtable, which can have a million loose entries, and would keep the GIL meanwhile. Other
tenants would stall for an index that nobody is searching. So memtables are gone through in the order of their writes.
"""

from keyrange.keyfile.bytes cimport Slice, before, bytes_of, compare, slice_of, u8, u32
from keyrange.keyfile.intervals cimport Interval
from keyrange.keyfile.reader cimport FOUND, Totals
from keyrange.layers.layer cimport Probe, lookup
from keyrange.layers.loggedtable cimport MemtableLayer
from keyrange.log.frame cimport DELETE_RANGE, PUT, key_of, kind_of, value_of

from heapq import merge

from keyrange.chunks.keys import CHUNKS, LOOSE, NAME_SIZE, PAST_CHUNKS, PAST_PARTS
from keyrange.host.patience import let_others_run

cdef enum:
    ENTRIES_PER_TURN = 1 << 15


cdef ssize_t after_deletion(MemtableLayer layer, Slice start, Slice stop) noexcept:
    """The first entry that follows the memtable's last range delete of all of [start, stop); or -1 if it has none."""
    cdef Interval* mask = NULL if layer.masks is None else layer.masks.covering(start)
    return -1 if mask == NULL or (mask.stop.data != NULL and before(mask.stop, stop)) else mask.stamp + 1


cdef tuple split_rows(Layer entries, bytes start, bytes stop):
    """What the memtables have in [start, stop), by key, with None for a tombstone; and the layers below, if they count.

    A range delete of only a part of the interval is overlooked.
    """
    cdef dict rows = {}
    cdef MemtableLayer layer
    cdef const u8* operation
    cdef ssize_t first = -1, entry
    while first < 0 and type(entries) is MemtableLayer:
        layer, entries = <MemtableLayer>entries, entries.below
        first = after_deletion(layer, slice_of(start), slice_of(stop))
        for entry in range(<ssize_t>layer.bound - 1, max(first, 0) - 1, -1):
            operation = layer.memtable.entries[entry].operation
            if kind_of(operation) < DELETE_RANGE and compare(key_of(operation), slice_of(start)) >= 0:
                if before(key_of(operation), slice_of(stop)):
                    value = bytes_of(value_of(operation)) if kind_of(operation) == PUT else None
                    rows.setdefault(bytes_of(key_of(operation)), value)
            if entry % ENTRIES_PER_TURN == ENTRIES_PER_TURN - 1:
                let_others_run()
    return rows, entries if first < 0 else None


def _stored_rows(Layer stored, bytes start, bytes stop, dict replaced):
    for row in () if stored is None else stored.all_rows().rows(start):
        if row[0] >= stop:
            return
        if row[1] is not None and row[0] not in replaced:
            yield row


def live_rows(Layer entries not None, bytes start not None, bytes stop not None):
    """The (key, value) in [start, stop), in order. Range deletes there must be of the whole interval."""
    recent, stored = split_rows(entries, start, stop)
    rows = sorted([row for row in recent.items() if row[1] is not None])
    return iter(rows) if stored is None else merge(rows, _stored_rows(stored, start, stop, recent))


cdef bint is_live(Layer entries, bytes key) except -1:
    cdef Probe probe
    probe.key, probe.hash = slice_of(key), 0
    return lookup(<void*>entries, &probe) == FOUND


def stored_names(Layer entries not None):
    """Those of all the chunks that have rows. A kill can leave some that were never listed."""
    recent, stored = split_rows(entries, CHUNKS, PAST_CHUNKS)
    keys, start, size = list(recent), CHUNKS, len(CHUNKS) + NAME_SIZE
    while (row := next(_stored_rows(stored, start, PAST_CHUNKS, {}), None)) is not None:
        keys.append(row[0])
        start = max(row[0][:size] + PAST_PARTS, row[0] + b"\0")
    return {key[len(CHUNKS) : size] for key in keys if is_live(entries, key)}


def loose_bytes(Layer entries):
    """The size of the loose entries. A memtable's is remembered, and brought up to date from its newer entries."""
    if type(entries) is not MemtableLayer:
        return 0 if entries is None else entries.totals(*LOOSE)[1]
    cdef MemtableLayer layer = <MemtableLayer>entries
    cdef Slice start = slice_of(<bytes>LOOSE[0]), stop = slice_of(<bytes>LOOSE[1])
    cdef ssize_t first = after_deletion(layer, start, stop)
    cdef u32 known = layer.logged.loose_bound
    cdef Totals totals = Totals(0, layer.logged.loose_bytes)
    if not 0 < known <= layer.bound or first > known:
        # The range delete itself is among the entries from `known` on, so `tally` looks no entry up below it.
        known, totals.bytes = max(first, 1) - 1, loose_bytes(layer.below) if first < 0 else 0
    layer.tally(known, start, stop, &totals)
    if layer.bound >= layer.logged.loose_bound:
        layer.logged.loose_bound, layer.logged.loose_bytes = layer.bound, totals.bytes
    return totals.bytes
