from keyrange.keyfile.bytes cimport Buffer, Slice, u32
from keyrange.keyfile.cursor cimport Cursor
from keyrange.keyfile.reader cimport Block
from keyrange.layers.memtable cimport Leaf, Memtable, MemtableEntry


cdef class MemtableCursor(Cursor):
    cdef Memtable* memtable
    cdef object owner  # Keeps the memtable alive.
    cdef u32 bound
    cdef u32 ordered  # The memtable's `ordered` when `leaf` and `place` were found. They are stale once it differs.
    cdef size_t leaf
    cdef size_t place  # The index within the leaf.
    cdef Buffer copied_key
    cdef size_t tombstones_met

    cdef inline const MemtableEntry* entry_ahead(self, size_t distance) noexcept nogil
    cdef inline void expect_row(self, size_t distance) noexcept nogil
    cdef inline const Block* copy_of(self, const Leaf* leaf) noexcept nogil
    cdef inline bint find_leaf(self) noexcept nogil
    cdef int settle(self) except -1 nogil


cdef ssize_t keys_between(Memtable* memtable, u32 bound, Slice start, Slice stop) except -1
