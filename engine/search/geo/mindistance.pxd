"""How near a cell of the grid can be to a point, at the least.

Distances here are haversines, sin²(angle / 2), which order as metres do and need no inverse function.
"""

from libc.math cimport INFINITY, M_PI, fabs, sin

from keyrange.geo.sphere cimport EARTH_RADIUS, Rectangle

ctypedef struct Origin:
    double lat  # Radians.
    double lon
    double cos_lat


cdef inline double sine_at_least(double angle) noexcept nogil:
    """A lower bound on the sine of 0 to a right angle, within 1e-7: a Taylor series cut after a negative term."""
    cdef double square = angle * angle
    return angle * (1 - square * (1 / 6.0) * (1 - square * (1 / 20.0) * (
        1 - square * (1 / 42.0) * (1 - square * (1 / 72.0) * (1 - square * (1 / 110.0))))))


cdef inline double half_sine_squared(double angle) noexcept nogil:
    # The margin covers the rounding of coordinates to the grid.
    cdef double sine = sine_at_least(max(0.0, angle - 1e-13) / 2)
    return sine * sine


cdef inline double lat_at(double y) noexcept nogil:
    return (y / 4294967296.0 - 0.5) * M_PI


cdef inline double lon_at(double x) noexcept nogil:
    return (x / 4294967296.0 - 0.5) * (2 * M_PI)


cdef inline double least_to(Origin* origin, Rectangle cell) noexcept nogil:
    cdef double south = lat_at(cell.bottom), north = lat_at(cell.top + 1.0)
    cdef double west = lon_at(cell.left), east = lon_at(cell.right + 1.0), across = 0
    if origin.lon < west:
        across = min(west - origin.lon, origin.lon + 2 * M_PI - east)
    elif origin.lon > east:
        across = min(origin.lon - east, west + 2 * M_PI - origin.lon)
    cdef double narrowest = sine_at_least(max(0.0, M_PI / 2 - max(fabs(south), fabs(north)) - 1e-13))
    return (
        half_sine_squared(max(south - origin.lat, origin.lat - north))
        + origin.cos_lat * narrowest * half_sine_squared(across)
    )


cdef inline double least_beyond(Origin* origin, Rectangle cell) noexcept nogil:
    """A lower bound on the distance from the origin to anything outside `cell`, which contains it."""
    cdef double across = min(origin.lon - lon_at(cell.left), lon_at(cell.right + 1.0) - origin.lon)
    # The sine of the angle to a meridian, which is less than the angle.
    cdef double angle = origin.cos_lat * sine_at_least(max(0.0, min(across, M_PI / 2)))
    return half_sine_squared(min(angle, origin.lat - lat_at(cell.bottom), lat_at(cell.top + 1.0) - origin.lat))


cdef inline double at_most(double metres) noexcept nogil:
    """The haversine of `metres`, made slightly larger so that rounding cannot cut off a match."""
    if metres >= M_PI * EARTH_RADIUS:
        return INFINITY
    cdef double sine = sin(metres / (2 * EARTH_RADIUS))
    return sine * sine * (1 + 1e-9)
