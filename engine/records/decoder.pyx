"""Stored records to dicts."""

cimport cython
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdlib cimport free

from keyrange.encoding.codec cimport unpack_value
from keyrange.geo.point cimport new_point
from keyrange.keyfile.bytes cimport bytes_of, extend, slice_of, u64
from keyrange.keyfile.reader cimport FOUND
from keyrange.layers.layer cimport Layer, Probe, lookup
from keyrange.records.fields cimport (BOOL, BYTES, FLOAT, INT, POINT, TAGS, TEXT, TIMESTAMP, VECTOR, Field, field_at,
                                      point_of, real_of, take_field, take_scalar)

from datetime import UTC, datetime, timedelta

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

ctypedef struct Wanted:
    int number
    int type


cdef inline str text_of(Slice text):
    return PyUnicode_DecodeUTF8(<const char*>text.data, text.size, NULL)


cdef object value_of(int type, Field* field):
    cdef double lat = 0, lon = 0
    cdef Field tag
    if field.null:
        return None
    if type == TEXT:
        return text_of(field.data)
    if type == INT:
        return field.integer
    if type == POINT:
        point_of(field, &lat, &lon)
        return new_point(lat, lon)
    if type == FLOAT:
        return real_of(field)
    if type == BOOL:
        return field.integer != 0
    if type == TIMESTAMP:
        return EPOCH + timedelta(microseconds=field.integer)
    if type == TAGS:
        tags = []
        while field.data.size:
            take_scalar(&field.data, &tag)
            tags.append(text_of(tag.data))
        return tags
    stored = bytes_of(field.data)
    if type == VECTOR:
        return memoryview(stored).cast("f").tolist()
    return stored if type == BYTES else unpack_value(stored)


def from_ordered(int type, bytes form not None):
    """The value, or the single tag, that has this whole ordered form; see fields.pyx."""
    cdef Field field
    cdef u64 bits, sign = <u64>1 << 63
    field.null = False
    if type == TEXT or type == TAGS or type == BYTES:
        form = form.removesuffix(b"\0\0").replace(b"\0\xff", b"\0")
        field.data = slice_of(form)
        return value_of(BYTES if type == BYTES else TEXT, &field)
    bits = int.from_bytes(form)
    field.integer = bits if type == BOOL else ~bits if type == FLOAT and bits < sign else bits ^ sign
    return value_of(type, &field)


@cython.final
cdef class Decoder:
    """Decodes the chosen `columns` of records. They are (number, name, type), in the order of their numbers."""

    def __init__(self, columns, bytes fills not None):
        self.names, self.fills = [], fills
        for number, name, type in columns:
            (<Wanted*>extend(&self.columns, sizeof(Wanted)))[0] = Wanted(number, type)
            self.names.append(name)
        self.blank = dict.fromkeys(self.names)

    def __dealloc__(self):
        free(self.columns.data)

    def __call__(self, bytes stored not None):
        return self.decode(slice_of(stored))

    def fetch(self, Layer records not None, bytes id not None):
        cdef Probe probe
        probe.key, probe.hash = slice_of(id), 0
        return self.decode(probe.value) if lookup(<void*>records, &probe) == FOUND else None

    cdef dict decode(self, Slice record):
        cdef Wanted* wanted = <Wanted*>self.columns.data
        cdef Slice rest = record
        cdef Field field
        cdef Py_ssize_t index, taken = 0
        cdef dict values = self.blank.copy()  # It has room for all the names, where a new one would have to grow.
        take_scalar(&rest, &field)
        cdef Py_ssize_t stored = field.integer
        for index in range(len(self.names)):
            if wanted[index].number >= stored:
                field_at(record, slice_of(self.fills), wanted[index].number, &field)
            while taken <= wanted[index].number < stored:
                take_field(&rest, &field)
                taken += 1
            values[self.names[index]] = value_of(wanted[index].type, &field)
        return values
