from keyrange.geo.sphere cimport Degrees
from keyrange.keyfile.bytes cimport Slice
from keyrange.records.fields cimport Field
from keyrange.search.ranking.criterion cimport Criterion
from keyrange.search.tuning cimport MAX_BOXES


cdef class Place(Criterion):
    cdef int number
    cdef bytes owned_fills
    cdef Slice fills
    cdef bint shapes
    cdef readonly bint has_origin
    cdef double lat, lon, radius
    cdef Degrees boxes[MAX_BOXES]
    cdef int box_count
    cdef object exact

    cdef bint ask(self, Field* field, double lat, double lon, double* metres) except -1 with gil
