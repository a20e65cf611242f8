from keyrange.geo.sphere cimport Degrees
from keyrange.records.fields cimport Field

cdef enum:
    MAX_BOXES = 8


cdef class Place:
    cdef int number
    cdef bint shapes
    cdef readonly bint has_origin
    cdef double lat, lon, radius
    cdef Degrees boxes[MAX_BOXES]
    cdef int box_count
    cdef object exact

    cdef bint holds(self, Field* field, double* metres) except -1 nogil
    cdef bint ask(self, Field* field, double lat, double lon, double* metres) except -1 with gil
