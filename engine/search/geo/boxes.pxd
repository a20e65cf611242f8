from keyrange.layers.layer cimport Layer
from keyrange.search.ranking.sieve cimport Sieve


cdef int walk_box(Sieve sieve, Layer entries) except -1
