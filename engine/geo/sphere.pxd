"""Great-circle distances, and the grid of 64-bit geohashes: 32 bits of longitude and latitude, interleaved."""

from libc.math cimport M_PI, asin, cos, floor, sin, sqrt

from keyrange.keyfile.bytes cimport leading_zeros, u32, u64

cdef extern from *:
    """
    #define EARTH_RADIUS 6371008.8
    """
    const double EARTH_RADIUS

cdef enum:
    # A cell of level n has n bits of each coordinate.
    FINEST = 32

ctypedef struct Degrees:
    double south
    double west
    double north
    double east

# An area in grid coordinates, its edges included.
ctypedef struct Rectangle:
    u32 left
    u32 right
    u32 bottom
    u32 top


cdef inline double radians(double degrees) noexcept nogil:
    return degrees * (M_PI / 180)


cdef inline double distance(double lat, double lon, double other_lat, double other_lon) noexcept nogil:
    cdef double up = sin(radians(other_lat - lat) / 2), across = sin(radians(other_lon - lon) / 2)
    cdef double haversine = up * up + cos(radians(lat)) * cos(radians(other_lat)) * across * across
    return 2 * EARTH_RADIUS * asin(min(1.0, sqrt(haversine)))


cdef inline u32 on_grid(double degrees, double limit) noexcept nogil:
    """The grid coordinate of `degrees`, from -`limit` to `limit`. The upper limit falls into the last cell."""
    cdef double step = floor(degrees / limit * 2147483648.0) + 2147483648.0
    return 0 if not step > 0 else 0xFFFFFFFFU if step > 4294967295.0 else <u32>step


cdef inline Rectangle rectangle_of(Degrees box) noexcept nogil:
    return Rectangle(on_grid(box.west, 180), on_grid(box.east, 180), on_grid(box.south, 90), on_grid(box.north, 90))


cdef inline u64 spread_bits(u64 bits) noexcept nogil:
    bits = (bits | bits << 16) & 0x0000FFFF0000FFFFULL
    bits = (bits | bits << 8) & 0x00FF00FF00FF00FFULL
    bits = (bits | bits << 4) & 0x0F0F0F0F0F0F0F0FULL
    bits = (bits | bits << 2) & 0x3333333333333333ULL
    return (bits | bits << 1) & 0x5555555555555555ULL


cdef inline u32 gather_bits(u64 bits) noexcept nogil:
    bits &= 0x5555555555555555ULL
    bits = (bits | bits >> 1) & 0x3333333333333333ULL
    bits = (bits | bits >> 2) & 0x0F0F0F0F0F0F0F0FULL
    bits = (bits | bits >> 4) & 0x00FF00FF00FF00FFULL
    bits = (bits | bits >> 8) & 0x0000FFFF0000FFFFULL
    return <u32>(bits | bits >> 16)


cdef inline u64 interleave(u32 x, u32 y) noexcept nogil:
    return spread_bits(x) << 1 | spread_bits(y)


cdef inline u64 code_of(double lat, double lon) noexcept nogil:
    return interleave(on_grid(lon, 180), on_grid(lat, 90))


cdef inline u32 inner_bits(int level) noexcept nogil:
    """The bits of a coordinate that vary within a cell."""
    return <u32>((<u64>1 << (FINEST - level)) - 1)


cdef inline Rectangle cell_at(u32 x, u32 y, int level) noexcept nogil:
    cdef u32 inner = inner_bits(level)
    return Rectangle(x & ~inner, x | inner, y & ~inner, y | inner)


cdef inline int cover(Rectangle area, Rectangle* cells, int* level) noexcept nogil:
    """Fills `cells` with one to four cells that cover `area`, and sets their `level`.

    Returns how many. The level is the finest whose cells are wider than the area.
    """
    cdef u64 size = max(area.right - area.left, area.top - area.bottom)
    cdef int count = 0, corner
    level[0] = leading_zeros(size) - 32 if size else FINEST
    for corner in range(4):
        cells[count] = cell_at(
            area.right if corner & 2 else area.left, area.top if corner & 1 else area.bottom, level[0]
        )
        if (not corner & 2 or cells[count].left > area.left) and (not corner & 1 or cells[count].bottom > area.bottom):
            count += 1
    return count


cdef inline void on_unit_sphere(double lat, double lon, double* axes) noexcept nogil:
    """Fills in three coordinates. The straight line between two such points orders as their distance does."""
    axes[0] = cos(radians(lat)) * cos(radians(lon))
    axes[1] = cos(radians(lat)) * sin(radians(lon))
    axes[2] = sin(radians(lat))


cdef inline double chord_of(double metres) noexcept nogil:
    """The length of that line, for points this far apart."""
    return 2 * sin(min(metres / (2 * EARTH_RADIUS), M_PI / 2))
