from keyrange.keyfile.bytes cimport Slice


cdef class Filter:
    cdef bint passes(self, Slice record) except -1 nogil
