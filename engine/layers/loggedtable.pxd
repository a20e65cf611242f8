from keyrange.keyfile.bytes cimport Slice, u32, u64
from keyrange.keyfile.intervals cimport Intervals
from keyrange.keyfile.reader cimport Totals
from keyrange.layers.layer cimport Layer, Probe
from keyrange.layers.logindex cimport LogIndex
from keyrange.layers.memtable cimport Memtable


cdef class LoggedTable:
    cdef readonly LogIndex index
    cdef u64 tag
    cdef u64 table
    cdef Layer below
    cdef Intervals masks
    cdef size_t masks_used
    cdef Totals totals
    cdef u32 totals_bound
    cdef dict measured
    cdef dict dead_spans

    cpdef MemtableLayer at(self, u64 offset)
    cdef Intervals masks_at(self, Memtable* memtable, u32 bound)


cdef class MemtableLayer(Layer):
    cdef Memtable* memtable
    cdef u32 bound
    cdef LoggedTable logged

    cpdef Layer first(self)
    cdef int resolve(self, u32 entry, Probe* probe) noexcept nogil
    cdef int tally(self, u32 first, Slice start, Slice stop, Totals* totals) except -1
