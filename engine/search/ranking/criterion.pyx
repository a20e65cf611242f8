"""One condition of one search, as a test of a stored record. Each kind of index has its own subclasses."""

from libc.math cimport INFINITY

from keyrange.keyfile.bytes cimport slice_of

from keyrange.search.deadline import check_in


cdef class Criterion:
    def accepts(self, bytes stored not None):
        cdef Measures measures = Measures(0, 0, False, -INFINITY)
        return self.passes(slice_of(stored), &measures)

    def set_timeout(self, double seconds):
        """For a use outside a sieve, which gives its criteria its own deadline."""
        self.deadline = seconds_now() + seconds

    cdef int pause(self) except -1 with gil:
        """A long test calls this now and then."""
        check_in(self.deadline - seconds_now() if self.deadline else INFINITY)
        return 0

    cdef bint passes(self, Slice record, Measures* measures) except -1 nogil:
        """Whether the stored record meets the condition. It may fill in `measures`, and may run without the GIL."""
        return True

    cdef ssize_t skim(self, Cursor records, double lowest_score, size_t most) except -1 nogil:
        """Moves a scan past up to `most` records that would fail, if it can tell that faster. Returns how many."""
        return 0
