from keyrange.encoding.compression cimport Dictionaries
from keyrange.keyfile.bytes cimport Slice, u64
from keyrange.keyfile.cursor cimport Cursor
from keyrange.layers.loggedtable cimport MemtableLayer


cdef class Scan:
    cdef Cursor cursor  # None before the first row is asked for, and again once the rows have run out.
    cdef Slice end  # The bound that the scan moves towards: `stop`, or `start` in reverse.
    cdef Py_ssize_t remaining  # How many more rows the limit allows; negative if there is no limit.
    cdef bint has_yielded  # Whether the cursor's row has been yielded, so that the next row takes a step.
    cdef bint has_begun
    cdef bint reverse
    cdef int key_kind
    cdef int value_kind
    cdef u64 clock  # Rows that have expired by this time are passed over. It is 0 in a table without a ttl.
    cdef Dictionaries dictionaries
    cdef int yields  # What to yield: KEYS, VALUES or PAIRS.
    cdef tuple pair  # The first pair of a table with bytes values, refilled whenever nothing else refers to it.
    cdef MemtableLayer top  # The layers to scan; None once the rows have run out.
    cdef bytes start
    cdef bytes stop
    cdef bytes last  # The key at which the limit was reached, once the cursor is gone.

    cdef int begin(self) except -1
    cdef inline int drop_layers(self) except -1
    cdef bint let_go(self) except -1
    cdef inline bint advance(self) except -1


cdef enum:
    KEYS = 1
    VALUES = 2
    PAIRS = 3

cdef Scan open_scan(MemtableLayer top, bytes start, bytes stop, bint reverse, Py_ssize_t limit)
