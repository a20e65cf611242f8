"""The fields of Words, which the walk of postings.pyx also uses."""

from keyrange.keyfile.bytes cimport Slice
from keyrange.search.ranking.criterion cimport Criterion
from keyrange.search.text.tokens cimport Tokenizer

ctypedef struct Term:
    Slice text
    double weight  # The term's rarity.
    size_t frequency  # In the record being scored. The walk puts upper bounds here.


cdef class Words(Criterion):
    cdef list owned  # Keeps the terms' bytes alive.
    cdef Term* terms
    cdef size_t count
    cdef bint match_all
    cdef double average  # The average length of a text, in terms.
    cdef bytes columns, owned_fills  # Keep the bytes of `searched` and `fills` alive.
    cdef Slice searched, fills
    cdef Tokenizer tokenizer

    cdef double score(self, size_t length) noexcept nogil
