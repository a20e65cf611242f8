"""The fields of Words, and the two halves of BM25, which the walks use too."""

from keyrange.keyfile.bytes cimport Slice
from keyrange.search.ranking.criterion cimport Criterion
from keyrange.search.text.analysis.tokens cimport Tokenizer
from keyrange.search.tuning cimport BM25_B, BM25_K1

ctypedef struct Term:
    Slice text
    double weight  # The term's rarity.
    size_t frequency  # In the record being scored. The walk puts upper bounds here.

ctypedef struct Damping:
    double scale  # BM25_K1, in the units that the index counts frequencies in.
    double average  # The average length of a text, in terms.


cdef class Words(Criterion):
    cdef list owned  # Keeps the terms' bytes alive.
    cdef Term* terms
    cdef size_t count
    cdef bint match_all
    cdef Damping damping
    cdef Tokenizer tokenizer

    cdef double score(self, size_t length) noexcept nogil


cdef inline double damping_for(Damping damping, size_t length) noexcept nogil:
    return damping.scale * (1 - BM25_B + BM25_B * length / damping.average)


cdef inline double share_of(double weight, double damping, size_t frequency) noexcept nogil:
    """What one term adds to a score."""
    return weight * (BM25_K1 + 1) / (1 + damping / frequency)
