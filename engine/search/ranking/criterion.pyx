"""One condition of one search, as a test of a stored record. Each kind of index has its own subclasses."""

from libc.math cimport INFINITY

from keyrange.keyfile.bytes cimport slice_of


cdef class Criterion:
    def accepts(self, bytes stored not None):
        cdef Measures measures = Measures(0, 0, False, -INFINITY)
        return self.passes(slice_of(stored), &measures)

    cdef bint passes(self, Slice record, Measures* measures) except -1 nogil:
        """Whether the stored record meets the condition. It may fill in `measures`, and may run without the GIL."""
        return True

    cdef ssize_t skim(self, Cursor records, double lowest_score, size_t most) except -1 nogil:
        """Moves a scan past up to `most` records that would fail, if it can tell that faster. Returns how many."""
        return 0
