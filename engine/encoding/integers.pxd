"""msgpack's integers, for adding to a counter without making Python objects. Others are left to the msgpack package."""

from keyrange.keyfile.bytes cimport Slice, u8, u64

cdef extern from "Python.h":
    long long PyLong_AsLongLongAndOverflow(object number, int* overflow) except? -1
    bint sum_overflows "__builtin_add_overflow"(long long left, long long right, long long* total)

cdef enum:
    LONGEST_INTEGER = 9
    # The first tags of the unsigned and the signed integers. Each is followed by those of 2, 4 and 8 bytes.
    UNSIGNED = 0xCC
    SIGNED = 0xD0


cdef inline bint unpack_integer(Slice packed, long long* number) noexcept:
    """False unless `packed`, which is not empty, is an integer that fits."""
    cdef u8 tag = packed.data[0]
    cdef size_t index
    if tag < 0x80 or tag >= 0xE0:
        number[0] = <signed char>tag
        return True
    if not UNSIGNED <= tag < SIGNED + 4 or packed.size != 1 + (1 << (tag & 3)):
        return False
    cdef u64 bits = <u64>-1 if tag >= SIGNED and packed.data[1] >= 0x80 else 0
    for index in range(1, packed.size):
        bits = bits << 8 | packed.data[index]
    number[0] = <long long>bits
    return tag >= SIGNED or number[0] >= 0


cdef inline size_t pack_integer(long long number, u8* target) noexcept:
    """Writes the shortest form, as the msgpack package does, and returns its size."""
    cdef u64 magnitude = number if number >= 0 else <u64>~number << 1
    cdef size_t width = 0 if magnitude < 1 << 8 else 1 if magnitude < 1 << 16 else 2 if magnitude >> 32 == 0 else 3
    cdef size_t size = 1 << width, index
    if -32 <= number < 0x80:
        target[0] = <u8>number
        return 1
    target[0] = (UNSIGNED if number >= 0 else SIGNED) + width
    for index in range(size):
        target[size - index] = <u8>(<u64>number >> 8 * index)
    return 1 + size


cdef inline bint add_integers(long long* number, object more) except -1:
    """False if `more` or the sum does not fit."""
    cdef int overflow = 0
    cdef long long added = PyLong_AsLongLongAndOverflow(more, &overflow)
    return not overflow and not sum_overflows(number[0], added, number)
