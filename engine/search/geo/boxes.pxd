from keyrange.search.ranking.sieve cimport Sieve
from keyrange.layers.layer cimport Layer


cdef int walk_box(Sieve sieve, Layer entries) except -1
