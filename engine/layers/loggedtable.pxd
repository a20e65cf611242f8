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
    cdef Intervals masks  # The newest masks built so far, which cover the first `masks_used` range deletes.
    cdef size_t masks_used
    cdef Totals totals  # The whole table's, as of the memtable's first `totals_bound` entries; unknown while that is 0.
    cdef u32 totals_bound
    cdef dict measured  # Costly counts: (start, stop) to (the bound at which it was made, rows, bytes).
    cdef dict dead_spans  # Runs of deleted rows that scans may skip; see `note_dead_span` in scan.pyx.

    cpdef MemtableLayer at(self, u64 offset)
    cdef Intervals masks_at(self, Memtable* memtable, u32 bound)


cdef class MemtableLayer(Layer):
    # Owned by `logged.index`. NULL if the log had nothing for the table, and then `bound` is 0.
    cdef Memtable* memtable
    cdef u32 bound
    cdef LoggedTable logged

    cpdef Layer first(self)
    cdef int resolve(self, u32 entry, Probe* probe) noexcept nogil
    cdef int tally(self, u32 first, Slice start, Slice stop, Totals* totals) except -1
