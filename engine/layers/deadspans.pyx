"""Remembering where a table has long runs of deleted rows, so that later reads leap over them.

A queue deletes at the end where it reads. Without this, each read would cross every earlier tombstone.

The spans belong to a LoggedTable. None of them has a live row at any bound from the span's stamp up to the table's
`dead_bound`. The GIL guards them, and is never given up here.
"""

from keyrange.keyfile.bytes cimport bytes_of, slice_of, span, u8, u32, u64
from keyrange.keyfile.intervals cimport Interval, Intervals
from keyrange.layers.loggedtable cimport LoggedTable, MemtableLayer
from keyrange.layers.tuning cimport LONG_SPAN, LONGEST_CROSSING, MAX_SPANS
from keyrange.log.frame cimport PUT, key_of, kind_of

cdef extern from "Python.h":
    int PyGC_Disable()
    int PyGC_Enable()

# The stamp that takes a key out of a span: no bound is ever this high.
cdef u64 NEVER = <u64>-1


cdef int leap(Layer top, Cursor cursor, Slice end) except -1 with gil:
    """Moves on from a deleted row, towards the next live one. It may stop short, so that callers can mind the time."""
    if type(top) is not MemtableLayer:
        return cursor.step()
    # A collection's finalizers could give the GIL up.
    cdef int collecting = PyGC_Disable()
    try:
        return cross(<MemtableLayer>top, cursor, end)
    finally:
        if collecting:
            PyGC_Enable()


cdef int cross(MemtableLayer top, Cursor cursor, Slice end) except -1:
    cdef bytes first = bytes_of(cursor.key)
    cdef size_t steps = 0, worth_noting = LONG_SPAN
    take_out_new_puts(top)
    if top.logged.index.log is None and type(top.below) is MemtableLayer and span_at(top, cursor.key) == NULL:
        cross_below_transaction(top, cursor, end)
    while steps < LONGEST_CROSSING and is_within(cursor, end) and cursor.deleted:
        known = span_at(top, cursor.key)
        if known == NULL:
            steps += weighed_step(cursor)
        else:
            go_to(cursor, known.start if cursor.reverse else known.stop)
            steps, worth_noting = steps + 1, SHORT_SPAN
    if steps >= worth_noting and top.bound == top.logged.dead_bound:
        if cursor.reverse:
            note(top.logged, bytes_of(cursor.key) + b"\0" if cursor.valid else b"", first + b"\0", top.bound)
        else:
            note(top.logged, first, bytes_of(cursor.key) if cursor.valid else None, top.bound)
    return 0


cdef inline Interval* span_at(MemtableLayer top, Slice key) noexcept:
    cdef Interval* found = NULL if top.logged.dead_spans is None else top.logged.dead_spans.covering(key)
    return found if found != NULL and found.stamp <= top.bound else NULL


cdef inline int go_to(Cursor cursor, Slice target) except -1:
    """A seek, in which no bound stands for the far end of the table and not the near one."""
    if target.data == NULL:
        cursor.valid = False
        return 0
    return cursor.seek(target)


cdef int note(LoggedTable logged, bytes start, bytes stop, u64 stamp) except -1:
    if logged.dead_spans is None or logged.dead_spans.count >= MAX_SPANS:
        logged.dead_spans = Intervals()
    logged.dead_spans.owners += [start, stop]
    return logged.dead_spans.add(slice_of(start), slice_of(stop), stamp)


cdef int take_out_new_puts(MemtableLayer top) except -1:
    """Brings the spans up to the layer's bound."""
    cdef LoggedTable logged = top.logged
    cdef const u8* operation
    cdef u32 entry
    for entry in range(logged.dead_bound, top.bound if logged.dead_spans is not None else 0):
        operation = top.memtable.entries[entry].operation
        if kind_of(operation) == PUT and span_at(top, key_of(operation)) != NULL:
            key = bytes_of(key_of(operation))
            note(logged, key, key + b"\0", NEVER)
    logged.dead_bound = max(logged.dead_bound, top.bound)
    return 0


cdef int cross_below_transaction(MemtableLayer top, Cursor cursor, Slice end) except -1:
    """Goes to the next key that a transaction has written, or that is live below it.

    A transaction's own spans end with it, while those of the table below serve every later one.
    """
    cdef bytes target = bytes_of(cursor.key) + (b"" if cursor.reverse else b"\0")
    cdef Cursor own = top.cursor(cursor.reverse), nearest = top.below.merged(cursor.reverse)
    own.seek(slice_of(target))
    nearest.seek(slice_of(target))
    while is_within(nearest, end) and nearest.deleted and not (own.valid and not is_within(nearest, own.key)):
        step_on(top.below, nearest, end)
    if own.valid and not is_within(nearest, own.key):
        nearest = own
    if not nearest.valid:
        return go_to(cursor, span(NULL, 0))
    target = bytes_of(nearest.key) + (b"\0" if cursor.reverse else b"")
    return cursor.seek(slice_of(target))
