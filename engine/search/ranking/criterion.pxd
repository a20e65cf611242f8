"""The fields of Criterion, and what a test reports besides its verdict."""

from keyrange.keyfile.bytes cimport Slice

# What testing a record finds out on the way. `ranked` is false in a count, which needs neither number.
ctypedef struct Measures:
    double distance
    double score
    bint ranked

cdef class Criterion:
    # Its place in the order of testing: one of the ranks in search/tuning.py.
    cdef int rank
    cdef bint gives_distance, gives_score
    # Whether one test can take so long that the clock must be looked at before each.
    cdef bint is_slow

    cdef bint passes(self, Slice record, Measures* measures) except -1 nogil
