"""The iterator over a table's live rows.

Its cursor reads memtables that other threads change, so it is only ever moved with the GIL, and moving it runs no
Python code but to raise. The GIL can be lost in allocating, in decoding and in freeing the cursor. Another thread may
then use the same Scan, so its fields are read afresh after each of those.
"""

cimport cython
from cpython.ref cimport Py_DECREF, Py_INCREF, PyObject
from cpython.tuple cimport PyTuple_GET_ITEM, PyTuple_SET_ITEM
from cpython.version cimport PY_VERSION_HEX

from keyrange.encoding.codec cimport RAW, decode_key, decode_value
from keyrange.keyfile.bytes cimport before, bytes_of, compare, slice_of, u8, u32
from keyrange.layers.layer cimport Layer
from keyrange.layers.tuning cimport LONG_SPAN, MAX_SPANS
from keyrange.log.frame cimport PUT, key_of, kind_of

from keyrange.caches import remember

cdef extern from "Python.h":
    Py_ssize_t reference_count "Py_REFCNT"(PyObject*)
    void PyObject_GC_UnTrack(void*)


# What a scan yields, for Python.
ONLY_KEYS, ONLY_VALUES = KEYS, VALUES


cdef Scan open_scan(MemtableLayer top, bytes start, bytes stop, bint reverse, Py_ssize_t limit):
    """A scan of [start, stop), which reads nothing yet. `start` is never None, and a negative `limit` means none."""
    cdef Scan scan = Scan.__new__(Scan)
    scan.top, scan.start, scan.stop, scan.reverse, scan.remaining = top, start, stop, reverse, limit
    scan.end = slice_of((start or None) if reverse else stop)
    scan.yields = PAIRS
    return scan


def scan_rows(MemtableLayer top not None, bytes start=b"", bytes stop=None):
    """The encoded (key, value) of each live row."""
    return open_scan(top, start or b"", stop, False, -1)


cdef bytes past_dead_span(MemtableLayer top, bytes origin, bint reverse):
    """Where a scan from `origin` may start instead: past the deleted rows that an earlier one crossed, but not past any
    key that has been put since.

    A queue deletes at the end where it reads. Without this, each read would cross every earlier tombstone.
    """
    cdef const u8* operation
    cdef bytes edge
    cdef u32 known, entry
    cdef Slice key
    edge, known = top.logged.dead_spans.get((origin, reverse), (origin, top.bound))
    if known > top.bound:
        return origin
    for entry in range(known, top.bound):
        operation = top.memtable.entries[entry].operation
        key = key_of(operation)
        if kind_of(operation) != PUT:
            continue
        if reverse and compare(slice_of(edge), key) <= 0 and before(key, slice_of(origin)):
            edge = bytes_of(key) + b"\0"
        elif not reverse and compare(slice_of(origin), key) <= 0 and before(key, slice_of(edge)):
            edge = bytes_of(key)
    return edge


cdef int note_dead_span(MemtableLayer top, bytes origin, bint reverse, bytes edge) except -1:
    """Remembers that, as of `top.bound`, no row between `origin` and `edge` is live."""
    if top.logged.dead_spans is None:
        top.logged.dead_spans = {}
    remember(top.logged.dead_spans, (origin, reverse), (edge, top.bound), MAX_SPANS)
    return 0


@cython.final
@cython.no_gc
cdef class Scan:
    """Holds the layers it started with, so later writes and compactions do not touch it."""

    def __iter__(self):
        return self

    def __next__(self):
        cdef PyObject* old_key
        cdef PyObject* old_value
        if not self.advance():
            raise StopIteration
        # Decoding can lose the GIL to a thread that moves or drops the cursor. The local variable keeps the value's
        # bytes mapped, and the key's are copied before any Python code runs.
        cdef Cursor cursor = self.cursor
        cdef Slice stored = cursor.value
        if self.yields == VALUES:
            return decode_value(self.value_kind, stored)
        key = decode_key(self.key_kind, cursor.key)
        if self.yields == KEYS:
            return key
        value = decode_value(self.value_kind, stored)
        if self.value_kind != RAW:
            return key, value
        if self.pair is not None and reference_count(<PyObject*>self.pair) == 1:
            # The caller has unpacked the last pair and let it go, so it can serve again, as a dict's does.
            old_key, old_value = PyTuple_GET_ITEM(self.pair, 0), PyTuple_GET_ITEM(self.pair, 1)
            Py_INCREF(key)
            Py_INCREF(value)
            PyTuple_SET_ITEM(self.pair, 0, key)
            PyTuple_SET_ITEM(self.pair, 1, value)
            pair = self.pair
            Py_DECREF(<object>old_key)
            Py_DECREF(<object>old_value)
            return pair
        pair = key, value
        # Neither part can refer back to it, so the collector need never look at it.
        PyObject_GC_UnTrack(<PyObject*>pair)
        # From Python 3.14 a tuple remembers its hash, and so cannot be refilled.
        if self.pair is None and PY_VERSION_HEX < 0x030E0000:
            self.pair = pair
        return pair

    def covered(self):
        """The (start, stop) that the scan has read so far, for a transaction's read set.

        It is empty before the start.
        """
        if self.top is not None:
            return self.start, self.start
        if self.cursor is not None and self.cursor.valid:
            if self.reverse:
                return bytes_of(self.cursor.key), self.stop
            return self.start, bytes_of(self.cursor.key) + b"\0"
        return self.start, self.stop

    cdef inline bint within(self) noexcept:
        """Whether the cursor is on a row that is not beyond `end`."""
        if not self.cursor.valid:
            return False
        return self.end.data == NULL or (compare(self.cursor.key, self.end) < 0) != self.reverse

    cdef int begin(self) except -1:
        """Makes the cursor, and moves it to the first live row.

        The GIL may be lost before `self.cursor` is set and in `note_dead_span`, but not in between.
        """
        cdef MemtableLayer top = self.top
        cdef Layer layer = top.first()
        cdef bytes origin = self.stop if self.reverse else self.start
        cdef bytes target = origin, edge
        cdef size_t skipped = 0
        cdef Cursor cursor = Cursor() if layer is None else layer.merged(self.reverse)
        if top.logged.dead_spans is not None:
            target = past_dead_span(top, origin, self.reverse)
        if self.top is None:
            return 0  # Another thread got here first, while this one was allocating.
        self.cursor, self.top = cursor, None
        if self.reverse or target is not None:
            cursor.seek(slice_of(target))
        while self.within() and cursor.deleted:
            cursor.step()
            skipped += 1
        if skipped >= LONG_SPAN or target is not origin:
            if self.reverse:
                edge = bytes_of(cursor.key) + b"\0" if cursor.valid else b""
            else:
                edge = bytes_of(cursor.key) if cursor.valid else None
            note_dead_span(top, origin, self.reverse, edge)
        return 0

    cdef bint let_go(self) except -1:
        """For a scan that has reached its limit: frees its cursor, and with that its files. Returns False."""
        if self.cursor is not None:
            # The bounds become those that `covered` would have taken from the cursor.
            if self.cursor.valid and self.reverse:
                self.start = bytes_of(self.cursor.key)
            elif self.cursor.valid:
                self.stop = bytes_of(self.cursor.key) + b"\0"
            finished, self.cursor = self.cursor, None
            del finished
        return False

    cdef inline bint advance(self) except -1:
        """Moves to the next live row; False if there is none.

        When it returns True, it has kept the GIL since the move.
        """
        if self.remaining == 0:
            return self.let_go()
        if self.top is not None:
            self.begin()
        # The rows have run out, perhaps on another thread while `begin` had lost the GIL.
        if self.cursor is None:
            return False
        if self.has_yielded and self.cursor.valid:
            self.cursor.step()
        self.has_yielded = True
        while self.within():
            if not self.cursor.deleted:
                self.remaining -= 1
                return True
            self.cursor.step()
        # Freeing the cursor can unmap a file, which gives up the GIL, so by then the field must have its new value.
        finished, self.cursor = self.cursor, None
        del finished
        return False
