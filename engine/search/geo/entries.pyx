"""What the geo indexes need of a record."""

from keyrange.geo.sphere cimport Degrees, code_of, cover, interleave, rectangle_of
from keyrange.keyfile.bytes cimport bytes_of, slice_of, span, store64, swap64, u8
from keyrange.records.fields cimport Field, field_at, point_of


def stored_bytes(int number, bytes fills not None, bytes stored not None):
    cdef Field field
    field_at(slice_of(stored), slice_of(fills), number, &field)
    return None if field.null else bytes_of(field.data)


def point_entries(int number, bytes fills not None, bytes id not None, bytes stored not None):
    """The record's entry in a point index, if it has a point: the 64-bit geohash, big-endian, and then the id."""
    cdef Field field
    cdef double lat = 0, lon = 0
    cdef u8[8] code
    field_at(slice_of(stored), slice_of(fills), number, &field)
    if field.null:
        return []
    point_of(&field, &lat, &lon)
    store64(code, swap64(code_of(lat, lon)))
    return [bytes_of(span(code, 8)) + id]


def shape_entries(list bounds not None, bint boxed, bytes id not None):
    """An entry for each of the few cells around each of a shape's `bounds`.

    It is the cell's first geohash, its level, if `boxed` the box around what the cell has of the shape, and the id.
    """
    cdef Rectangle area, cell
    cdef Rectangle[4] cells
    cdef u8[9] start
    cdef int level = 0, index, shift
    cdef dict boxes = {}
    for south, west, north, east in bounds:
        area = rectangle_of(Degrees(south, west, north, east))
        for index in range(cover(area, cells, &level)):
            cell, shift, start[8] = cells[index], box_shift(level), level
            store64(start, swap64(interleave(cell.left, cell.bottom)))
            left = max(area.left, cell.left) - cell.left >> shift
            right = min(area.right, cell.right) - cell.left >> shift
            bottom = max(area.bottom, cell.bottom) - cell.bottom >> shift
            top = min(area.top, cell.top) - cell.bottom >> shift
            key = bytes_of(span(start, 9))
            box = boxes.get(key, (255, 0, 255, 0))
            boxes[key] = min(left, box[0]), max(right, box[1]), min(bottom, box[2]), max(top, box[3])
    return [key + (bytes(box) if boxed else b"") + id for key, box in boxes.items()]
