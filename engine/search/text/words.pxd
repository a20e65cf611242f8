from keyrange.keyfile.bytes cimport Slice
from keyrange.search.text.tokens cimport Tokenizer

cdef enum:
    MAX_TERMS = 256

ctypedef struct Term:
    Slice text
    double weight
    size_t frequency


cdef class Words:
    cdef list owned
    cdef Term* terms
    cdef size_t count
    cdef bint match_all
    cdef double average
    cdef bytes columns
    cdef Slice searched
    cdef Tokenizer tokenizer

    cdef double score(self, size_t length) noexcept nogil
    cdef bint matches(self, Slice record, Slice fills, double* score) except -1 nogil
