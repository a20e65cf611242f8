from keyrange.keyfile.bytes cimport Slice


cdef class Similarity:
    cdef int number
    cdef int metric
    cdef bytes owned
    cdef Slice query
    cdef double norm

    cdef int score(self, Slice vector, double* score) except -1 nogil
