from keyrange.keyfile.bytes cimport Slice, u32, u64
from keyrange.layers.memtable cimport Memtable
from keyrange.log.logreader cimport LogReader


cdef class LogIndex:
    cdef readonly LogReader log
    cdef readonly u64 number
    cdef readonly u64 end  # The offset up to which the log has been followed.
    # A hash table of the `count` memtables, by tag and table id. It moves when it grows; a Memtable never does, and
    # lasts as long as the index.
    cdef Memtable** slots
    cdef size_t slot_mask
    cdef size_t count
    cdef list batches  # Keeps alive the batches from `add`, which the memtables point into.

    cpdef bint mentions(self, u64 tag, u64 table) except -1
    cpdef bint quiet_since(self, u64 tag, u64 offset) noexcept
    cdef bint lists(self, u64 tag, Slice key, u64 offset, Slice* identity) except -1
    cdef Memtable* existing(self, u64 tag, u64 table) noexcept nogil
    cdef Memtable* obtain(self, u64 tag, u64 table) except NULL nogil
    cdef int walk(self, u64 end) except -1 nogil
    cdef int apply_payload(self, u64 tag, Slice payload, Memtable* directory, u32 offset) except -1 nogil
    cdef int apply_pending(self, Memtable* directory) except -1 nogil
    cdef int memtable(self, u64 tag, u64 table, Memtable** found) except -1 nogil
    cdef u32 bound(self, Memtable* memtable, u64 offset) noexcept nogil
    cdef int list_changes(self, Memtable* directory, u64 offset, dict changes) except -1
