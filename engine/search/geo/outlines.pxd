"""The fields of Outline, and the declarations of outlines.pyx."""

from keyrange.keyfile.bytes cimport Buffer, Slice

# Where a point is.
cdef enum:
    OUTSIDE = 0
    INSIDE = 1
    UNDECIDED = 2


cdef class Outline:
    cdef Buffer components, edges
    cdef Buffer band_starts, band_edges  # Both of size_t. For each band, where the numbers of its edges start.
    cdef object check_validity
    cdef int validity  # 0 until `check_validity` has been asked; then 1, or -1.

    cdef int add_bands(self, void* last_component, size_t first_edge) except -1
    cdef bint is_valid(self) except -1 with gil
    cdef int locate(self, double lat, double lon) except -1 nogil


cdef int locate_in_stored(Slice shape, double lat, double lon) noexcept nogil
