"""The fields of Place, which the walks of cells.pyx and boxes.pyx read."""

from keyrange.geo.sphere cimport Degrees
from keyrange.keyfile.bytes cimport Slice
from keyrange.records.fields cimport Field
from keyrange.search.geo.outlines cimport Outline
from keyrange.search.ranking.criterion cimport Criterion
from keyrange.search.tuning cimport MAX_BOXES


cdef class Place(Criterion):
    cdef int number  # The column's number.
    cdef bytes owned_fills  # Keeps the bytes of `fills` alive.
    cdef Slice fills
    cdef bint shapes  # Whether the column holds shapes, not points.
    cdef readonly bint has_origin
    cdef double lat, lon, radius  # The origin in degrees, and metres from it; the radius is infinite if none was given.
    cdef Degrees boxes[MAX_BOXES]
    cdef int box_count
    cdef object exact  # The Python function for a test that involves a shape, or None.
    cdef public Outline outline  # For points within a geometry: it settles most of them without `exact`.
    # For shapes: the only condition is that they hold (lat, lon), or are near it. With the second, they must hold it.
    cdef bint has_spot, is_spot

    cdef int locate_spot(self, Slice shape) noexcept nogil
    cdef bint ask(self, Field* field, double lat, double lon, double* metres) except -1 with gil
