from keyrange.keyfile.bytes cimport Buffer
from keyrange.keyfile.intervals cimport Intervals

cdef int add_in_any_order(Intervals target, const Buffer* intervals) except -1
