"""Whether a polygon holds a point, for the plain cases. The others are left to shapely, and so the answers are its own.

A point near an edge is no plain case. Nor is one that every ray leaves through several edges, unless the polygon is
known to be valid: shapely repairs an invalid one, and not always as counting crossings would. One crossing or none
means the same however it is repaired.
"""

cimport cython
from libc.math cimport INFINITY, fabs
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from keyrange.geo.sphere cimport Degrees
from keyrange.keyfile.bytes cimport after, compare_prefix, extend, head_of, load64, slice_of, span, swap64, u8, u64
from keyrange.search.tuning cimport BANDS_PER_EDGE, EDGE_MARGIN, EDGES_PER_BAND

ctypedef struct Side:
    double x
    double y
    double end_x
    double end_y

# How many edges the rays from a point cross, and whether it is near any.
ctypedef struct Crossings:
    size_t west
    size_t east
    size_t south
    size_t north
    bint is_near

ctypedef struct Component:
    Degrees box
    bint is_polygon
    size_t first_band
    size_t bands
    double bands_per_degree

cdef bytes POLYGON = b"\x82\xa4type\xa7Polygon\xabcoordinates"
cdef bytes MULTIPOLYGON = b"\x82\xa4type\xacMultiPolygon\xabcoordinates"
cdef Slice polygon_start = slice_of(POLYGON), multipolygon_start = slice_of(MULTIPOLYGON)


cdef inline void cross(Crossings* crossings, Side side, double x, double y) noexcept nogil:
    cdef double dx = side.end_x - side.x, dy = side.end_y - side.y
    cdef double leftwards = dx * (y - side.y) - dy * (x - side.x)
    if min(side.x, side.end_x) - EDGE_MARGIN <= x <= max(side.x, side.end_x) + EDGE_MARGIN:
        if min(side.y, side.end_y) - EDGE_MARGIN <= y <= max(side.y, side.end_y) + EDGE_MARGIN:
            crossings.is_near |= fabs(leftwards) <= EDGE_MARGIN * (fabs(dx) + fabs(dy))
    if (side.y > y) != (side.end_y > y):
        if (leftwards > 0) == (dy > 0):
            crossings.east += 1
        else:
            crossings.west += 1
    if (side.x > x) != (side.end_x > x):
        if (leftwards > 0) == (dx > 0):
            crossings.south += 1
        else:
            crossings.north += 1


cdef inline ssize_t take_length(Slice* rest) noexcept nogil:
    """That of the msgpack list at the front of `rest`, whose header it takes; or -1."""
    cdef u8 tag = rest.data[0] if rest.size else 0
    cdef size_t size = 0 if tag >> 4 == 9 else 2 if tag == 0xDC else 4 if tag == 0xDD else rest.size
    if size >= rest.size:
        return -1
    cdef ssize_t length = head_of(span(rest.data + 1, size)) >> (64 - 8 * size) if size else tag & 15
    rest[0] = after(rest[0], 1 + size)
    return length


cdef inline bint take_position(Slice* rest, double* x, double* y) noexcept nogil:
    cdef ssize_t length = take_length(rest)
    if length < 2 or 9 * <size_t>length > rest.size or rest.data[0] != 0xCB or rest.data[9] != 0xCB:
        return False
    cdef u64[2] bits = [swap64(load64(rest.data + 1)), swap64(load64(rest.data + 10))]
    memcpy(x, bits, 8)
    memcpy(y, bits + 1, 8)
    rest[0] = after(rest[0], 9 * length)
    return True


cdef int locate_in_polygon(Slice* rest, double x, double y) noexcept nogil:
    cdef Crossings crossings = Crossings(0, 0, 0, 0, False)
    cdef Side side = Side(0, 0, 0, 0)
    cdef ssize_t rings = take_length(rest), positions, position, _
    cdef bint has_moved = False
    for _ in range(rings):
        positions = take_length(rest)
        if positions < 0:
            return UNDECIDED
        for position in range(positions):
            side.x, side.y = side.end_x, side.end_y
            if not take_position(rest, &side.end_x, &side.end_y):
                return UNDECIDED
            if position:
                cross(&crossings, side, x, y)
                has_moved |= side.x != side.end_x or side.y != side.end_y
        if not has_moved:
            return UNDECIDED
    cdef size_t fewest = min(crossings.west, crossings.east, crossings.south, crossings.north)
    return UNDECIDED if rings < 0 or crossings.is_near or fewest > 1 else fewest


cdef int locate_in_stored(Slice shape, double lat, double lon) noexcept nogil:
    """For a shape column's value, which is read in place."""
    cdef ssize_t polygons = 1, _
    cdef int found
    if compare_prefix(shape, polygon_start) == 0:
        shape = after(shape, polygon_start.size)
    elif compare_prefix(shape, multipolygon_start) == 0:
        shape = after(shape, multipolygon_start.size)
        polygons = take_length(&shape)
    else:
        return UNDECIDED
    for _ in range(polygons):
        found = locate_in_polygon(&shape, lon, lat)
        if found != OUTSIDE:
            return found
    return OUTSIDE if polygons > 0 else UNDECIDED


cdef bint has_extent(list ring) except -1:
    for position in ring:
        if position[:2] != ring[0][:2]:
            return True
    return False


cdef inline size_t band_at(const Component* component, double lat) noexcept nogil:
    cdef double band = (lat - component.box.south) * component.bands_per_degree
    return <size_t>min(band, <double>(component.bands - 1)) if band > 0 else 0


@cython.final
cdef class Outline:
    """A search's geometry, for testing many points: its edges, listed by the bands of latitude that they reach into.

    `components` are as geojson.py gives them. `check_validity()` tells whether shapely takes them all as they are.
    """

    def __init__(self, components, check_validity):
        cdef Component* component
        cdef Side side = Side(0, 0, 0, 0)
        cdef size_t first_edge, at
        self.check_validity = check_validity
        for kind, lines in components:
            component = <Component*>extend(&self.components, sizeof(Component))
            component.box = Degrees(INFINITY, INFINITY, -INFINITY, -INFINITY)
            # An outer ring that is one point is taken for that point, whatever holes it has.
            component.is_polygon = kind == "Polygon" and has_extent(lines[0])
            first_edge = self.edges.size // sizeof(Side)
            for line in lines:
                for at, position in enumerate(line):
                    side = Side(side.end_x, side.end_y, position[0], position[1])
                    if at == 0:
                        side.x, side.y = side.end_x, side.end_y
                    (<Side*>extend(&self.edges, sizeof(Side)))[0] = side
                    component.box = Degrees(
                        min(component.box.south, side.end_y - EDGE_MARGIN),
                        min(component.box.west, side.end_x - EDGE_MARGIN),
                        max(component.box.north, side.end_y + EDGE_MARGIN),
                        max(component.box.east, side.end_x + EDGE_MARGIN),
                    )
            self.add_bands(component, first_edge)

    def __dealloc__(self):
        free(self.components.data)
        free(self.edges.data)
        free(self.band_starts.data)
        free(self.band_edges.data)

    cdef int add_bands(self, void* last_component, size_t first_edge) except -1:
        cdef Component* component = <Component*>last_component
        cdef Side* edges = <Side*>self.edges.data
        cdef size_t end = self.edges.size // sizeof(Side), edge, band, low, high, pass_number
        cdef double height = component.box.north - component.box.south, climbed = 0
        for edge in range(first_edge, end):
            climbed += (fabs(edges[edge].end_y - edges[edge].y) + 2 * EDGE_MARGIN) / height
        # An edge is in about as many bands as the share of the height that it climbs, times their number.
        cdef double most = (end - first_edge) * min(1.0 / EDGES_PER_BAND, BANDS_PER_EDGE / max(climbed, 1.0))
        component.bands, component.first_band = 1 + <size_t>most, self.band_starts.size // sizeof(size_t)
        component.bands_per_degree = component.bands / height
        cdef size_t* starts = <size_t*>extend(&self.band_starts, (component.bands + 1) * sizeof(size_t))
        memset(starts, 0, (component.bands + 1) * sizeof(size_t))
        # The first pass counts each band's edges. The second fills the bands from their ends, down to their starts.
        for pass_number in range(2):
            for edge in range(first_edge, end):
                low = band_at(component, min(edges[edge].y, edges[edge].end_y) - EDGE_MARGIN)
                high = band_at(component, max(edges[edge].y, edges[edge].end_y) + EDGE_MARGIN)
                for band in range(low, high + 1):
                    starts[band] += <size_t>-1 if pass_number else 1
                    if pass_number:
                        (<size_t*>self.band_edges.data)[starts[band]] = edge
            for band in range(0 if pass_number else component.bands + 1):
                extend(&self.band_edges, starts[band] * sizeof(size_t))
                starts[band] = self.band_edges.size // sizeof(size_t)
        return 0

    cdef bint is_valid(self) except -1 with gil:
        if self.validity == 0:
            self.validity = 1 if self.check_validity() else -1
        return self.validity > 0

    cdef int locate(self, double lat, double lon) except -1 nogil:
        cdef const Component* component
        cdef const size_t* band
        cdef Crossings crossings
        cdef Degrees box
        cdef size_t index, at
        cdef int found = OUTSIDE
        for index in range(self.components.size // sizeof(Component)):
            component = <Component*>self.components.data + index
            box = component.box
            if not (box.south <= lat <= box.north and box.west <= lon <= box.east):
                continue
            crossings = Crossings(0, 0, 0, 0, False)
            band = <size_t*>self.band_starts.data + component.first_band + band_at(component, lat)
            for at in range(band[0], band[1]):
                cross(&crossings, (<Side*>self.edges.data)[(<size_t*>self.band_edges.data)[at]], lon, lat)
            if crossings.is_near:
                found = UNDECIDED
            elif not component.is_polygon:
                continue
            elif min(crossings.west, crossings.east) > 1 and self.validity < 1 and not self.is_valid():
                found = UNDECIDED
            elif crossings.west % 2:
                return INSIDE
        return found
