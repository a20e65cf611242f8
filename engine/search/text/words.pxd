from keyrange.keyfile.bytes cimport Slice
from keyrange.search.ranking.criterion cimport Criterion
from keyrange.search.text.tokens cimport Tokenizer

ctypedef struct Term:
    Slice text
    double weight
    size_t frequency


cdef class Words(Criterion):
    cdef list owned
    cdef Term* terms
    cdef size_t count
    cdef bint match_all
    cdef double average
    cdef bytes columns, owned_fills
    cdef Slice searched, fills
    cdef Tokenizer tokenizer

    cdef double score(self, size_t length) noexcept nogil
