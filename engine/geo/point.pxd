"""The declarations of point.pyx, for compiled code that makes or reads points."""

cdef class Point:
    cdef readonly double lat
    cdef readonly double lon


cdef Point new_point(double lat, double lon)
cpdef double coordinate(object value, str name, double limit) except? -1000
