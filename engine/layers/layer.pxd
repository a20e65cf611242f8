from keyrange.keyfile.bytes cimport Slice, u64
from keyrange.keyfile.cursor cimport Cursor
from keyrange.keyfile.intervals cimport Intervals
from keyrange.keyfile.reader cimport ABSENT, Range, Totals

cdef enum:
    # A fourth outcome of a lookup: the key is in a part of a large table whose files have not been opened yet.
    UNOPENED = 3

# One key being looked up.
ctypedef struct Probe:
    Slice key
    Slice value  # Set if the key is FOUND. It points into the layer's memory.
    u64 hash  # For filters; 0 until one has needed it.
    int outcome  # For `lookup_many`: the caller sets ABSENT, and the first layer that knows the key replaces that.


cdef class Layer:
    cdef readonly Layer below  # The next older layer, or None.
    cdef readonly Intervals masks  # What this layer's range deletes hide of the layers below; None if it has none.
    cdef bint is_stored  # Whether its rows are in files, and not in a memtable.
    cdef bint over_memtable  # For a stored layer: whether some layer below is a memtable.
    cdef Totals counted  # The whole table's totals from this layer down, once `counted_yet`.
    cdef bint counted_yet
    cdef Cursor spare  # The last merge of the layers from here down. Making one takes a tenth of a short scan.
    cdef object expiries  # Kept by expired.pyx, for a stored layer.
    cdef object chunks  # Kept by chunks/chunkset.pyx, for a layer of an index.
    cdef dict stretches  # For `reconcile_by_stretches`; None until this layer's second long count.
    cdef bint has_counted_long

    cdef int look(self, Probe* probe) except -1 nogil
    cdef int look_many(self, Probe* probes, size_t count) except -1 nogil
    cdef ssize_t foresee(self, Probe* probe) except -1 nogil
    cdef int look_foreseen(self, Probe* probe, size_t foreseen) except -1 nogil
    cdef Cursor cursor(self, bint reverse)
    cdef Cursor merged(self, bint reverse)
    cdef Cursor merge_layers(self, bint reverse, bint may_drop)
    cdef Cursor cursor_without_gil(self)
    cdef ssize_t own_rows(self, Slice start, Slice stop) except -1
    cdef ssize_t rows_between(self, Slice start, Slice stop) except -1
    cdef int total(self, Totals* totals) except -1
    cdef int measure(self, Slice start, Slice stop, Totals* totals) except -1
    cdef int measure_below(self, Slice start, Slice stop, Totals* totals) except -1
    cdef int reconcile_own(self, Slice start, Slice stop, Totals* totals) except -1
    cdef int reconcile(self, Cursor own, Slice start, Slice stop, Totals* totals) except -1 nogil
    cdef int reconcile_row(self, Cursor own, Probe* older, Totals* totals) except -1 nogil
    cdef int reconcile_by_stretches(self, Cursor own, Slice start, Slice stop, Totals* totals) except -1
    cdef bint counts_without_gil(self) noexcept
    cdef u64 earliest_expiry(self, Slice start, Slice stop) except? 0
    cdef Slice part_stop(self, Slice key) noexcept


cdef class ExtentLayer(Layer):
    cdef Range range
    cdef const u64* filter  # The range's Bloom filter; NULL if it has none, or no layer lies below.
    cdef u64 filter_words

    cdef inline void lay(self, Range range, Layer below) noexcept
    cdef inline bint admits(self, Probe* probe) noexcept nogil


cdef ExtentLayer new_extent_layer(Range range, Layer below)
cdef int lookup_deep(void* layer, Probe* probe) except -1 nogil
cdef int lookup_many(void* layer, Probe* probes, size_t count) except -1 nogil
cdef int look_in_extents(void** layers, Probe* probes, size_t count) except -1 nogil


cdef inline int lookup(void* layer, Probe* probe) except -1 nogil:
    """FOUND, GONE or ABSENT for the key, from `layer` down.

    `layer` is a Layer or None that the caller keeps alive; as a void* it needs no reference counting.
    """
    cdef int outcome = ABSENT
    if <Layer>layer is not None and (<Layer>layer).below is not None and (<Layer>layer).below.below is not None:
        return lookup_deep(layer, probe)
    while outcome == ABSENT and <Layer>layer is not None:
        outcome = (<Layer>layer).look(probe)
        layer = <void*>(<Layer>layer).below
    return outcome
