"""The geographic conditions of one query."""

cimport cython

from keyrange.geo.point cimport Point
from keyrange.geo.sphere cimport distance
from keyrange.keyfile.bytes cimport bytes_of
from keyrange.records.fields cimport point_of


@cython.final
cdef class Place:
    """A match touches one of the `boxes`, if there are any.

    For points, `exact(lat, lon)` may have the last word. For shapes, `exact(stored)` gives the distance, or None.
    """

    def __init__(self, int number, bint shapes, Point origin, double radius, boxes, exact):
        self.number, self.shapes, self.radius, self.exact = number, shapes, radius, exact
        if origin is not None:
            self.has_origin, self.lat, self.lon = True, origin.lat, origin.lon
        for south, west, north, east in boxes:
            if self.box_count == MAX_BOXES:
                raise ValueError("too many boxes")
            self.boxes[self.box_count] = Degrees(south, west, north, east)
            self.box_count += 1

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

    cdef bint holds(self, Field* field, double* metres) except -1 nogil:
        cdef double lat = 0, lon = 0
        cdef bint boxed = self.box_count == 0
        cdef int index
        if field.null:
            return False
        if self.shapes:
            return self.ask(field, 0, 0, metres)
        point_of(field, &lat, &lon)
        for index in range(self.box_count):
            if self.boxes[index].south <= lat <= self.boxes[index].north:
                boxed |= self.boxes[index].west <= lon <= self.boxes[index].east
        if boxed and self.has_origin:
            metres[0] = distance(self.lat, self.lon, lat, lon)
            boxed = metres[0] <= self.radius
        return boxed and (self.exact is None or self.ask(field, lat, lon, metres))
