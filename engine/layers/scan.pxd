from keyrange.keyfile.bytes cimport Slice
from keyrange.keyfile.cursor cimport Cursor
from keyrange.layers.loggedtable cimport MemtableLayer


cdef class Scan:
    cdef Cursor cursor
    cdef Slice end
    cdef Py_ssize_t remaining
    cdef bint moved
    cdef bint reverse
    cdef int key_kind
    cdef int value_kind
    cdef int parts
    cdef tuple pair
    cdef MemtableLayer top
    cdef bytes start
    cdef bytes stop

    cdef inline bint within(self) noexcept
    cdef int begin(self) except -1
    cdef inline bint advance(self) except -1


cdef enum:
    KEYS = 1
    VALUES = 2
    PAIRS = 3

cdef Scan open_scan(MemtableLayer top, bytes start, bytes stop, bint reverse, Py_ssize_t limit)
