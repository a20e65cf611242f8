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
    cdef Intervals masks  # The newest masks built so far.
    cdef Totals totals  # The whole table's, as of the memtable's first `totals_bound` entries; unknown while that is 0.
    cdef u32 totals_bound
    cdef Intervals totals_masks  # The masks at that bound.
    # Costly counts by (start, stop), and the last of them. Each is (start, stop, bound, masks, rows, bytes).
    cdef dict measured
    cdef tuple last_measured
    cdef Intervals dead_spans  # Kept by deadspans.pyx, as is the next.
    cdef u32 dead_bound
    cdef u32 earliest_bound  # None of this many first entries expires before `earliest`.
    cdef u64 earliest
    cdef object expiries  # Kept by expired.pyx.
    cdef object chunks  # Kept by chunks/chunkset.pyx, as of the next bound.
    cdef u32 chunks_bound
    cdef long long loose_bytes  # Kept by chunks/unsorted.pyx, likewise.
    cdef u32 loose_bound
    cdef object facets  # Kept by search/facets/recall.pyx, for the records of a collection.

    cpdef MemtableLayer at(self, u64 offset)
    cdef Intervals masks_at(self, Memtable* memtable, u32 bound)


cdef class MemtableLayer(Layer):
    # Owned by `logged.index`. NULL if the log had nothing for the table, and then `bound` is 0.
    cdef Memtable* memtable
    cdef u32 bound
    cdef LoggedTable logged

    cpdef Layer first(self)
    cdef int resolve(self, u32 entry, Probe* probe) noexcept nogil
    cdef ssize_t work_between(self, Slice start, Slice stop) except -1
    cdef bint count_from(self, tuple known, size_t work, Slice start, Slice stop, Totals* totals) except -1
    cdef MemtableLayer at_bound(self, u32 bound, Intervals masks)
    cdef int count_afresh(self, Slice start, Slice stop, Totals* totals) except -1
    cdef int recount(self, u32 known, Intervals known_masks, Slice start, Slice stop, Totals* totals) except -1
    cdef int add_if_newest_put(self, u32 entry, Totals* totals) noexcept
    cdef int tally(self, u32 first, Slice start, Slice stop, Totals* totals) except -1


cdef LoggedTable new_logged_table(LogIndex index, u64 tag, u64 table, Layer below)
