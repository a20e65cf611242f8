"""The geographic conditions of one query."""

cimport cython
from libc.math cimport fabs

from keyrange.geo.point cimport Point
from keyrange.geo.sphere cimport code_of, distance
from keyrange.keyfile.bytes cimport bytes_of, slice_of
from keyrange.records.fields cimport field_at, point_of
from keyrange.search.geo.outlines cimport INSIDE, OUTSIDE, UNDECIDED, locate_in_stored
from keyrange.search.ranking.criterion cimport Measures
from keyrange.search.tuning cimport COUNTER_RANK, PLACE_RANK, SHAPE_RANK


@cython.final
cdef class Place(Criterion):
    """The criterion for `near`, `radius_m` and `within`. A match touches one of the `boxes`, if there are any.

    A point must also pass `exact(lat, lon)`, if that is given. For a shape, `exact(stored)` gives the distance, or None
    if it does not match.
    """

    def __init__(self, int number, bytes fills not None, bint shapes, Point origin, double radius, boxes, exact):
        self.number, self.shapes, self.radius, self.exact = number, shapes, radius, exact
        self.owned_fills, self.fills, self.gives_distance = fills, slice_of(fills), origin is not None
        self.rank, self.is_slow = PLACE_RANK if exact is None else SHAPE_RANK, exact is not None
        if origin is not None:
            self.has_origin, self.lat, self.lon = True, origin.lat, origin.lon
        for south, west, north, east in boxes:
            if self.box_count == MAX_BOXES:
                raise ValueError("too many boxes")
            self.boxes[self.box_count] = Degrees(south, west, north, east)
            self.box_count += 1

    def set_spot(self, double lat, double lon):
        """Says that it asks only for shapes at this point, or near it if it is the origin."""
        # At the poles and the antimeridian, places with other coordinates are at no distance.
        if fabs(lat) < 89.99 and fabs(lon) < 179.99:
            self.lat, self.lon, self.has_spot, self.is_spot = lat, lon, True, not self.has_origin or self.radius == 0

    cdef int locate_spot(self, Slice shape) noexcept nogil:
        cdef int found = locate_in_stored(shape, self.lat, self.lon) if self.has_spot else UNDECIDED
        return UNDECIDED if found == OUTSIDE and not self.is_spot else found

    @property
    def is_boxes(self):
        return self.box_count > 0 and self.exact is None

    cdef bint ask(self, Field* field, double lat, double lon, double* metres) except -1 with gil:
        if not self.shapes:
            return bool(self.exact(lat, lon))
        answer = self.exact(bytes_of(field.data))
        if answer is not None:
            metres[0] = answer
        return answer is not None and metres[0] <= self.radius

    cdef bint passes(self, Slice record, Measures* measures) except -1 nogil:
        cdef double* metres = &measures.distance
        cdef Field field
        cdef double lat = 0, lon = 0
        cdef bint boxed = self.box_count == 0
        cdef int index, found
        field_at(record, self.fills, self.number, &field)
        if field.null:
            return False
        if self.shapes:
            found = self.locate_spot(field.data)
            return self.ask(&field, 0, 0, metres) if found == UNDECIDED else found == INSIDE
        point_of(&field, &lat, &lon)
        for index in range(self.box_count):
            if self.boxes[index].south <= lat <= self.boxes[index].north:
                boxed |= self.boxes[index].west <= lon <= self.boxes[index].east
        if boxed and self.has_origin:
            metres[0] = distance(self.lat, self.lon, lat, lon)
            boxed = metres[0] <= self.radius
        if not boxed or self.exact is None:
            return boxed
        found = UNDECIDED if self.outline is None else self.outline.locate(lat, lon)
        return self.ask(&field, lat, lon, metres) if found == UNDECIDED else found == INSIDE


@cython.final
cdef class CellCounter(Criterion):
    """Counts matches by the geohash of their point. It is tested last, so it sees only matches, and passes all."""

    cdef int number, bits
    cdef bytes fills
    cdef readonly dict counts

    def __init__(self, int number, bytes fills not None, int precision):
        self.number, self.fills, self.bits, self.counts, self.rank = number, fills, 5 * precision, {}, COUNTER_RANK

    cdef bint passes(self, Slice record, Measures* measures) except -1 nogil:
        cdef double lat = 0, lon = 0
        cdef Field field
        with gil:
            field_at(record, slice_of(self.fills), self.number, &field)
            if not field.null:
                point_of(&field, &lat, &lon)
                cell = code_of(lat, lon) >> (64 - self.bits)
                self.counts[cell] = self.counts.get(cell, 0) + 1
        return True
