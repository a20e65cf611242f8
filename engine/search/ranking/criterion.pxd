"""The fields of Criterion, and what a test reports besides its verdict."""

from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec

from keyrange.keyfile.bytes cimport Slice
from keyrange.keyfile.cursor cimport Cursor

# What testing a record finds out on the way. `ranked` is false in a count, which needs neither number.
ctypedef struct Measures:
    double distance
    double score
    bint ranked
    double lowest_score  # A final score below this cannot make the page, so a test may fail the record for it.

cdef class Criterion:
    # Its place in the order of testing: one of the ranks in search/tuning.py.
    cdef int rank
    cdef bint gives_distance, gives_score
    # Whether one test can take so long that the clock must be looked at before each.
    cdef bint is_slow
    cdef double deadline  # In seconds of the monotonic clock; 0 if there is none.

    cdef int pause(self) except -1 with gil
    cdef bint passes(self, Slice record, Measures* measures) except -1 nogil
    cdef ssize_t skim(self, Cursor records, double lowest_score, size_t most) except -1 nogil


cdef inline double seconds_now() noexcept nogil:
    cdef timespec now
    clock_gettime(CLOCK_MONOTONIC, &now)
    return now.tv_sec + now.tv_nsec * 1e-9
