"""The declarations of boxes.pyx."""

from keyrange.layers.layer cimport Layer
from keyrange.search.geo.place cimport Place
from keyrange.search.ranking.sieve cimport Sieve


cdef int walk_box(Sieve sieve, Place place, Layer entries) except -1
cdef int walk_spot(Sieve sieve, Place place, Layer entries, bint boxed) except -1
