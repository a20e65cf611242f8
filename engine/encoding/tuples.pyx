"""Tuple keys as bytes that sort as the tuples should. Each element is a tag and then its value."""

from cpython.unicode cimport PyUnicode_AsUTF8AndSize, PyUnicode_DecodeUTF8
from libc.stdlib cimport free
from libc.string cimport memchr, memcpy

from keyrange.keyfile.bytes cimport (Buffer, after, append, bytes_of, contents, extend, leading_zeros, load64, slice_of,
                                     span, store64, swap64, u8, u64)
from keyrange.limits cimport MAX_INTEGER_BYTES, MAX_KEY

import sys
from datetime import UTC, datetime, timedelta

from keyrange.checks import key_too_large, not_unicode
from keyrange.errors import CorruptionError, InvalidInputError
from keyrange.host.forks import Unforkable

cdef enum:
    NONE = 0x01
    BYTES = 0x02
    STR = 0x03
    # An integer of n <= 8 bytes has the tag ZERO + n, or ZERO - n and inverted bytes if it is negative.
    # Longer ones have ZERO +- 9, and then their size in a byte.
    ZERO = 0x20
    LONG = 9
    FLOAT = 0x30
    FALSE = 0x31
    TRUE = 0x32
    UUID = 0x33
    DATETIME = 0x34

cdef u64 SIGN = <u64>1 << 63
cdef object imported_uuid = None
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)


cdef int utf8(str text, Slice* encoded) except -1:
    """Points `encoded` at the UTF-8 that `text` caches, which lasts as long as `text` does."""
    cdef Py_ssize_t size = 0
    try:
        encoded.data = <const u8*>PyUnicode_AsUTF8AndSize(text, &size)
    except UnicodeEncodeError:
        raise not_unicode() from None
    encoded.size = size
    return 0


cdef inline int put_tag(Buffer* packed, u8 tag) except -1:
    extend(packed, 1)[0] = tag
    return 0


cdef int put_word(Buffer* packed, u8 tag, u64 word, size_t size) except -1:
    """Appends `tag` and the low `size` bytes of `word`, big-endian."""
    cdef u8[8] big_endian
    store64(big_endian, swap64(word))
    put_tag(packed, tag)
    return append(packed, span(big_endian + 8 - size, size))


cdef int put_string(Buffer* packed, u8 tag, Slice text) except -1:
    """Appends `tag`, the text and a zero. A zero inside the text is followed by 0xFF, which is above every tag."""
    cdef const u8* zero
    if text.size > MAX_KEY:
        raise key_too_large(f"; one element alone has {text.size}")
    put_tag(packed, tag)
    while True:
        zero = <const u8*>memchr(text.data, 0, text.size)
        if zero == NULL:
            append(packed, text)
            return put_tag(packed, 0)
        append(packed, span(text.data, zero + 1 - text.data))
        put_tag(packed, 0xFF)
        text = after(text, zero + 1 - text.data)


cdef int put_int(Buffer* packed, object number) except -1:
    cdef bint negative = number < 0
    cdef u64 small
    cdef size_t size
    magnitude = -number if negative else number
    if magnitude <= 0xFFFFFFFFFFFFFFFF:
        small = magnitude
        size = 8 - leading_zeros(small) // 8 if small else 0
        return put_word(packed, ZERO - size if negative else ZERO + size, ~small if negative else small, size)
    length = (magnitude.bit_length() + 7) // 8
    if length > MAX_INTEGER_BYTES:
        raise InvalidInputError(f"an integer in a key is limited to {MAX_INTEGER_BYTES} bytes")
    put_word(packed, ZERO - LONG if negative else ZERO + LONG, 255 - length if negative else length, 1)
    cdef bytes digits = (number - 1 + (1 << 8 * length) if negative else number).to_bytes(length)
    return append(packed, slice_of(digits))


cdef int put_float(Buffer* packed, double number) except -1:
    cdef u64 bits = 0
    if number != number:
        raise InvalidInputError("NaN cannot be part of a key: it has no place in the order")
    if number != 0:  # -0.0 equals 0.0, so they are one key.
        memcpy(&bits, &number, 8)
    return put_word(packed, FLOAT, ~bits if bits & SIGN else bits | SIGN, 8)


cpdef object uuid_class():
    """uuid is slow to import, so that waits until a key needs it."""
    global imported_uuid
    if imported_uuid is None:
        with Unforkable():
            import uuid

        imported_uuid = uuid.UUID
    return imported_uuid


cpdef object in_utc(moment):
    if moment.utcoffset() is None:
        raise InvalidInputError("a datetime must have a time zone")
    try:
        return moment.astimezone(UTC)
    except OverflowError:
        raise InvalidInputError("a datetime must fall within the years 1 to 9999 in UTC") from None


cdef int put_element(Buffer* packed, object element) except -1:
    cdef Slice text
    cdef bytes raw
    if isinstance(element, str):
        text_only = str.__str__(element)
        utf8(text_only, &text)
        return put_string(packed, STR, text)
    if element is None or element is True or element is False:
        return put_tag(packed, NONE if element is None else TRUE if element else FALSE)
    if isinstance(element, int):
        return put_int(packed, int(element))
    if isinstance(element, float):
        return put_float(packed, element)
    if isinstance(element, (bytes, bytearray, memoryview)):
        raw = bytes(element)
        return put_string(packed, BYTES, slice_of(raw))
    if isinstance(element, datetime):
        return put_word(packed, DATETIME, <u64><long long>((in_utc(element) - EPOCH) // MICROSECOND) ^ SIGN, 8)
    # uuid is slow to import, and nobody can hold a UUID until it has been.
    if "uuid" in sys.modules and isinstance(element, sys.modules["uuid"].UUID):
        raw = element.bytes
        put_tag(packed, UUID)
        return append(packed, slice_of(raw))
    raise TypeError(
        f"a tuple key holds None, bytes, str, int, float, bool, UUID and datetime, not {type(element).__name__}"
    )


cpdef bytes pack_tuple(tuple elements):
    cdef Buffer packed = Buffer(NULL, 0, 0)
    try:
        for element in elements:
            put_element(&packed, element)
            if packed.size > MAX_KEY:
                raise key_too_large(" once encoded")
        return bytes_of(contents(&packed))
    finally:
        free(packed.data)


cdef const u8* take(Slice* rest, size_t size) except NULL:
    if size > rest.size:
        raise CorruptionError("a stored tuple key is cut short")
    rest[0] = after(rest[0], size)
    return rest.data - size


cdef u64 take_word(Slice* rest, size_t size) except? 0:
    cdef u8[8] big_endian
    store64(big_endian, 0)
    memcpy(big_endian + 8 - size, take(rest, size), size)
    return swap64(load64(big_endian))


cdef object take_string(Slice* rest, u8 tag):
    cdef const u8* start = rest.data
    cdef const u8* zero
    cdef bint escaped = False
    while True:
        zero = <const u8*>memchr(rest.data, 0, rest.size)
        take(rest, zero + 1 - rest.data if zero else rest.size + 1)
        if rest.size == 0 or rest.data[0] != 0xFF:
            break
        escaped = True
    if tag == STR and not escaped:
        return PyUnicode_DecodeUTF8(<const char*>start, zero - start, NULL)
    raw = bytes_of(span(start, zero - start))
    if escaped:
        raw = raw.replace(b"\0\xff", b"\0")
    return raw.decode() if tag == STR else raw


cdef object take_int(Slice* rest, u8 tag):
    cdef size_t size = abs(<int>tag - ZERO)
    cdef object number, bits
    if size < LONG:
        number = take_word(rest, size)
    else:
        size = take_word(rest, 1) ^ (0xFF if tag < ZERO else 0)
        number = int.from_bytes(bytes_of(span(take(rest, size), size)))
    bits = 8 * size
    return number + 1 - (1 << bits) if tag < ZERO else number


cdef object take_element(Slice* rest):
    cdef u8 tag = take(rest, 1)[0]
    cdef double number = 0
    cdef u64 bits
    if tag == STR or tag == BYTES:
        return take_string(rest, tag)
    if ZERO - LONG <= tag <= ZERO + LONG:
        return take_int(rest, tag)
    if tag == FLOAT:
        bits = take_word(rest, 8)
        bits = bits ^ SIGN if bits & SIGN else ~bits
        memcpy(&number, &bits, 8)
        return number
    if tag == NONE or tag == TRUE or tag == FALSE:
        return None if tag == NONE else tag == TRUE
    if tag == DATETIME:
        return EPOCH + MICROSECOND * <object><long long>(take_word(rest, 8) ^ SIGN)
    if tag == UUID:
        return uuid_class()(bytes=bytes_of(span(take(rest, 16), 16)))
    raise CorruptionError(f"a stored tuple key has the unknown tag {tag}")


cpdef tuple unpack_tuple(bytes packed):
    cdef Slice rest = slice_of(packed)
    elements = []
    while rest.size:
        elements.append(take_element(&rest))
    return tuple(elements)
