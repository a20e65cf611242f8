"""Reading a stored record in place. It is a msgpack array with an element for each column number."""

from libc.stdint cimport int8_t, int16_t, int32_t, int64_t
from libc.string cimport memcpy

from keyrange.keyfile.bytes cimport Buffer, Slice, after, head_of, span, u8, u64

# The types of columns. Python has them by name, as TYPE_CODES.
cdef enum:
    TEXT = 0
    INT = 1
    FLOAT = 2
    BOOL = 3
    TIMESTAMP = 4
    BYTES = 5
    TAGS = 6
    JSON = 7
    POINT = 8
    SHAPE = 9
    VECTOR = 10

ctypedef struct Field:
    bint null
    int64_t integer  # Or a bool, a float's bits, or the length of a list.
    Slice data  # Of text, bytes or a list's elements.


cdef int malformed() except -1 with gil
cdef int append_ordered(Buffer* target, int type, Field* field) except -1 nogil
cdef size_t ordered_size(int type, Slice key) noexcept nogil


cdef inline int take_number(Slice* rest, size_t size, int64_t* number) except -1 nogil:
    if size > rest.size:
        return malformed()
    number[0] = head_of(span(rest.data, size)) >> (64 - 8 * size)
    rest[0] = after(rest[0], size)
    return 0


cdef inline int take_scalar(Slice* rest, Field* field) except -1 nogil:
    """Reads one msgpack value off the front of `rest`. Of a list it takes only the header, and returns 1."""
    cdef int64_t size = 0
    if rest.size == 0:
        return malformed()
    cdef u8 tag = rest.data[0]
    rest[0] = after(rest[0], 1)
    field.null, field.integer, field.data = tag == 0xC0, 0, span(rest.data, 0)
    if 0xA0 <= tag <= 0xBF:
        size = tag - 0xA0
    elif 0xC4 <= tag <= 0xC6 or 0xD9 <= tag <= 0xDB:
        take_number(rest, 1 << (tag - (0xC4 if tag <= 0xC6 else 0xD9)), &size)
    else:
        if tag < 0x80 or tag >= 0xE0:
            field.integer = <int8_t>tag
        elif 0xCC <= tag <= 0xD3:
            take_number(rest, 1 << (tag & 3), &size)
            if tag == 0xD0 or tag == 0xD1:
                size = <int8_t>size if tag == 0xD0 else <int16_t>size
            field.integer = <int32_t>size if tag == 0xD2 else size
        elif tag == 0xCB:
            take_number(rest, 8, &field.integer)
        elif tag == 0xC0 or tag == 0xC2 or tag == 0xC3:
            field.integer = tag & 1
        elif 0x90 <= tag <= 0x9F:
            field.integer = tag - 0x90
            return 1
        elif tag == 0xDC or tag == 0xDD:
            take_number(rest, 2 << (tag & 1), &field.integer)
            return 1
        else:
            return malformed()
        return 0
    if <size_t>size > rest.size:
        return malformed()
    field.data = span(rest.data, size)
    rest[0] = after(rest[0], size)
    return 0


cdef inline int take_field(Slice* rest, Field* field) except -1 nogil:
    cdef Field element
    cdef int64_t _
    if take_scalar(rest, field):
        field.data = rest[0]
        for _ in range(field.integer):
            take_scalar(rest, &element)
        field.data.size -= rest.size
    return 0


cdef inline int field_at(Slice record, Slice fills, int number, Field* field) except -1 nogil:
    """Reads the field of column `number`. A record older than the column takes the value from `fills`."""
    cdef int _
    if record.size and record.data[0] >> 4 == 9:
        field.integer, record = record.data[0] & 15, after(record, 1)
    else:
        take_scalar(&record, field)
    if number >= field.integer:
        record = fills
        take_scalar(&record, field)
    for _ in range(number):
        take_field(&record, field)
    # Most vectors have this header, and a scan of them cannot afford the call.
    if record.size > 3 and record.data[0] == 0xC5 and (record.data[1] << 8 | record.data[2]) <= record.size - 3:
        field.null, field.integer, field.data = False, 0, span(record.data + 3, record.data[1] << 8 | record.data[2])
    else:
        take_field(&record, field)
    return 0


cdef inline double real_of(Field* field) noexcept nogil:
    cdef double real = 0
    memcpy(&real, &field.integer, 8)
    return real


cdef inline int point_of(Field* field, double* lat, double* lon) except -1 nogil:
    if field.data.size != 16:
        return malformed()
    memcpy(lat, field.data.data, 8)
    memcpy(lon, field.data.data + 8, 8)
    return 0


cdef inline u64 ordered_real(double real) noexcept nogil:
    """Bits that order as unsigned integers in the way that the floats do."""
    cdef u64 bits = 0
    if real != 0:  # -0.0 equals 0.0.
        memcpy(&bits, &real, 8)
    return ~bits if bits >> 63 else bits | <u64>1 << 63
