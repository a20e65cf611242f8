from keyrange.keyfile.bytes cimport Slice, u32
from keyrange.keyfile.cursor cimport Cursor
from keyrange.layers.memtable cimport Memtable


cdef class MemtableCursor(Cursor):
    cdef Memtable* memtable
    cdef object owner
    cdef u32 bound
    cdef u32 ordered
    cdef size_t leaf
    cdef size_t place

    cdef int settle(self) except -1 nogil


cdef ssize_t keys_between(Memtable* memtable, u32 bound, Slice start, Slice stop) except -1
