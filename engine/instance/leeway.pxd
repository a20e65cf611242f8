from keyrange.keyfile.bytes cimport u64
from keyrange.layers.finder cimport TableFinder
from keyrange.log.batch cimport Batch
from keyrange.log.frame cimport Puts


cdef class Leeway:
    cdef object follower
    cdef readonly object quota
    cdef long long largest_batch
    cdef bint limits_size
    cdef Puts left  # What the tenant may still put, for all that is known, beyond `seen`.
    cdef u64 log  # The number of the log that `seen` is of; 0 while nothing has been granted.
    cdef Puts seen  # The tenant's puts in that log that have been taken off `left`.

    cpdef bint clears(self, Batch batch) except -1
    cdef bint catch_up(self, TableFinder files, u64 tag) except -1
