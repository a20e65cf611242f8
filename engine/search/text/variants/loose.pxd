"""The declaration of loose.pyx."""

from keyrange.layers.layer cimport Layer
from keyrange.search.ranking.sieve cimport Sieve
from keyrange.search.text.variants.wording cimport Wording


cdef bint offer_loose(Sieve sieve, Wording wording, Layer entries, list order, size_t least_points) except -1
