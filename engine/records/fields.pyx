"""Ordered forms: values as bytes that sort as the values do. None is a prefix of another, so an id may follow."""

from libc.math cimport isfinite
from libc.stdlib cimport free
from libc.string cimport memchr

from keyrange.keyfile.bytes cimport append, bytes_of, contents, extend, slice_of, store16, store64, swap64
from keyrange.keyfile.checksum cimport checksum
from keyrange.limits cimport INDEXED_SIZE

from keyrange.errors import CorruptionError


cdef int malformed() except -1 with gil:
    raise CorruptionError("a stored record or index entry is malformed")


cdef int append_ordered(Buffer* target, int type, Field* field) except -1 nogil:
    cdef Slice text = field.data
    cdef const u8* zero
    if type == BOOL:
        extend(target, 1)[0] = field.integer
    elif type == FLOAT:
        store64(extend(target, 8), swap64(ordered_real(real_of(field))))
    elif type == INT or type == TIMESTAMP:
        store64(extend(target, 8), swap64(<u64>field.integer ^ <u64>1 << 63))
    else:
        # Text and bytes end with two zeros, so a zero inside is escaped by a 0xFF after it.
        zero = <const u8*>memchr(text.data, 0, text.size)
        while zero:
            append(target, span(text.data, zero + 1 - text.data))
            extend(target, 1)[0] = 0xFF
            text = after(text, zero + 1 - text.data)
            zero = <const u8*>memchr(text.data, 0, text.size)
        append(target, text)
        store16(extend(target, 2), 0)
    return 0


cdef size_t ordered_size(int type, Slice key) noexcept nogil:
    """How many bytes of an index entry are the value. The record's id follows them."""
    cdef size_t size = 0, most = min(key.size, <size_t>INDEXED_SIZE)
    if type == BOOL or type == FLOAT or type == INT or type == TIMESTAMP:
        return min(most, 1 if type == BOOL else 8)
    while size + 1 < most and (key.data[size] or key.data[size + 1]):
        size += 1
    return min(most, size + 2)


# What Python needs of fields.pxd.
TYPE_CODES = {
    "text": TEXT, "int": INT, "float": FLOAT, "bool": BOOL, "timestamp": TIMESTAMP, "bytes": BYTES, "tags": TAGS,
    "json": JSON, "point": POINT, "shape": SHAPE, "vector": VECTOR,
}


def indexed_value(int type, bytes key not None):
    return key[:ordered_size(type, slice_of(key))]


def ordered(int type, value):
    """The ordered form of a value, given as its storer returns it. For a tags column, of a single tag."""
    cdef Buffer target = Buffer(NULL, 0, 0)
    cdef Field field
    cdef double real
    cdef bytes text = value.encode() if type == TEXT or type == TAGS else value if type == BYTES else b""
    field.data = slice_of(text)
    if type == FLOAT:
        real = value
        memcpy(&field.integer, &real, 8)
    elif type == INT or type == TIMESTAMP or type == BOOL:
        field.integer = value
    try:
        append_ordered(&target, type, &field)
        return bytes_of(contents(&target))
    finally:
        free(target.data)


def field_digest(int number, bytes fills not None, bytes stored not None):
    """A hash of the record's point or vector in this column, or 0 for a null."""
    cdef Field field
    field_at(slice_of(stored), slice_of(fills), number, &field)
    return 0 if field.null else checksum(field.data, 0) or 1


def all_finite(bytes floats not None):
    cdef float number = 0
    cdef Py_ssize_t index
    for index in range(len(floats) // 4):
        memcpy(&number, <const char*>floats + 4 * index, 4)
        if not isfinite(number):
            return False
    return True
