"""What the geo indexes need of a record."""

from keyrange.geo.sphere cimport code_of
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
