"""The iterator over a table's live rows.

Its cursor reads memtables that other threads change, so it is only ever moved with the GIL, and moving it runs no
Python code but to raise. The GIL can be lost in allocating, in decoding and in freeing the cursor. Another thread may
then use the same Scan, so its fields are read afresh after each of those.
"""

cimport cython
from cpython.ref cimport Py_DECREF, Py_INCREF, PyObject
from cpython.tuple cimport PyTuple_GET_ITEM, PyTuple_SET_ITEM
from cpython.version cimport PY_VERSION_HEX

from keyrange.encoding.codec cimport RAW, decode_key, decode_value, restore_value
from keyrange.keyfile.bytes cimport bytes_of, slice_of
from keyrange.keyfile.rangeformat cimport expiry_of
from keyrange.layers.deadspans cimport is_within, step_on
from keyrange.layers.layer cimport Layer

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


def last_key(MemtableLayer top not None):
    """The highest key that has a row, or None."""
    cdef Scan scan = open_scan(top, b"", None, True, 1)
    scan.yields = KEYS
    return next(scan, None)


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
            return decode_value(self.value_kind, stored, self.dictionaries)
        key = decode_key(self.key_kind, cursor.key)
        if self.yields == KEYS:
            return key
        if self.value_kind != RAW:
            return key, restore_value(self.value_kind, stored, self.dictionaries)
        value = bytes_of(stored)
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
        if not self.has_begun:
            return self.start, self.start
        last = bytes_of(self.cursor.key) if self.cursor is not None and self.cursor.valid else self.last
        if last is None:
            return self.start, self.stop
        return (last, self.stop) if self.reverse else (self.start, last + b"\0")

    cdef int begin(self) except -1:
        """Makes the cursor, and moves it to the first row. The GIL may be lost before `self.cursor` is set."""
        cdef MemtableLayer top = self.top
        cdef Layer layer = top.first()
        cdef Cursor cursor = Cursor() if layer is None else layer.merged(self.reverse)
        if self.has_begun:
            return 0  # Another thread got here first, while this one was allocating.
        self.cursor, self.has_begun = cursor, True
        return cursor.seek(slice_of(self.stop if self.reverse else self.start))

    cdef inline int drop_layers(self) except -1:
        # Freeing them can unmap a file, which gives up the GIL, so by then both fields must have their new values.
        cursor, top = self.cursor, self.top
        self.cursor = self.top = None
        del cursor, top
        return 0

    cdef bint let_go(self) except -1:
        """For a scan that has reached its limit: frees its cursor, and with that its files. Returns False."""
        if self.cursor is not None:
            if self.cursor.valid:
                self.last = bytes_of(self.cursor.key)
            self.drop_layers()
        return False

    cdef inline bint advance(self) except -1:
        """Moves to the next live row; False if there is none.

        When it returns True, it has kept the GIL since the move.
        """
        if self.remaining == 0:
            return self.let_go()
        if not self.has_begun:
            self.begin()
        # The rows have run out, perhaps on another thread while `begin` had lost the GIL.
        if self.cursor is None:
            return False
        if self.has_yielded and self.cursor.valid:
            self.cursor.step()
        self.has_yielded = True
        while is_within(self.cursor, self.end):
            if not (self.cursor.deleted or (self.clock and expiry_of(self.cursor.value) <= self.clock)):
                self.remaining -= 1
                return True
            step_on(self.top, self.cursor, self.end)
        self.drop_layers()
        return False
