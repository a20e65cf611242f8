from keyrange.search.sieve cimport Sieve
from keyrange.tables.layer cimport Layer


cdef int walk_box(Sieve sieve, Layer entries) except -1
