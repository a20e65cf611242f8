"""The great-circle distance to a line whose edges are straight in longitude and latitude."""

from libc.math cimport fabs, hypot
from libc.string cimport memcpy

from keyrange.geo.sphere cimport EARTH_RADIUS, distance, radians
from keyrange.geo.tuning cimport GOLDEN_STEPS


cdef double GOLDEN = 0.6180339887498949

ctypedef struct Edge:
    double lon
    double lat
    double end_lon
    double end_lat


cdef inline double along(double lat, double lon, Edge* edge, double share) noexcept nogil:
    """Metres from (lat, lon) to the point that is `share`, from 0 to 1, of the way along the edge."""
    return distance(
        lat, lon, edge.lat + share * (edge.end_lat - edge.lat), edge.lon + share * (edge.end_lon - edge.lon)
    )


cdef double nearest_on(double lat, double lon, Edge* edge, double low, double high, double best) noexcept nogil:
    """The least distance to the edge between the shares `low` and `high`, or `best` if that is less.

    The stretch is halved down to about a degree, on which the distance has at most one minimum for a golden-section
    search to find.
    """
    cdef double degrees = hypot(edge.end_lat - edge.lat, edge.end_lon - edge.lon) * (high - low)
    cdef double middle = (low + high) / 2, there = along(lat, lon, edge, middle), first, second
    cdef int _
    if there - EARTH_RADIUS * radians(degrees) / 2 >= best:
        return best
    best = min(best, there)
    if degrees > 1:
        return nearest_on(lat, lon, edge, middle, high, nearest_on(lat, lon, edge, low, middle, best))
    for _ in range(GOLDEN_STEPS):
        first, second = high - GOLDEN * (high - low), low + GOLDEN * (high - low)
        if along(lat, lon, edge, first) < along(lat, lon, edge, second):
            high = second
        else:
            low = first
    return min(best, along(lat, lon, edge, (low + high) / 2))


def distance_to_line(double lat, double lon, bytes line not None, double best):
    """Metres to the line, or `best` if that is less. `line` is longitudes and latitudes in turn, as doubles."""
    cdef const char* data = line
    cdef Py_ssize_t index, count = len(line) // 16
    cdef Edge edge
    for index in range(count):
        memcpy(&edge, data + 16 * index, 16)
        best = min(best, distance(lat, lon, edge.lat, edge.lon))
    for index in range(count - 1):
        memcpy(&edge, data + 16 * index, 32)
        if fabs(edge.end_lat - edge.lat) + fabs(edge.end_lon - edge.lon):
            best = nearest_on(lat, lon, &edge, 0, 1, best)
    return best
