from cpython.bytes cimport PyBytes_CheckExact

from keyrange.keyfile.bytes cimport Slice, bytes_of, slice_of
from keyrange.limits cimport MAX_KEY, MAX_VALUE

# A table's `kind` of keys or values: an index into KEY_TYPES or VALUE_TYPES of meta/rows.py. RAW is bytes in both.
cdef enum:
    RAW = 0
    STR_KEYS = 1
    TUPLE_KEYS = 2

cdef object convert_key(int kind, object key, Slice* encoded)
cdef object convert_value(int kind, object value, Slice* encoded)
cdef object restore_key(int kind, Slice encoded)
cpdef bytes pack_value(object value)
cpdef object unpack_value(bytes packed)
cdef tuple key_bounds(int kind, object start, object stop, object prefix)
cpdef bytes successor(bytes prefix)


cdef inline object encode_key(int kind, object key, Slice* encoded):
    """Points `encoded` into the object returned, which the caller must hold while it is in use."""
    if kind == RAW and PyBytes_CheckExact(key):
        encoded[0] = slice_of(<bytes>key)
        if encoded.size <= MAX_KEY:
            return key
    return convert_key(kind, key, encoded)


cdef inline object encode_value(int kind, object value, Slice* encoded):
    if kind == RAW and PyBytes_CheckExact(value):
        encoded[0] = slice_of(<bytes>value)
        if encoded.size <= MAX_VALUE:
            return value
    return convert_value(kind, value, encoded)


cdef inline object decode_key(int kind, Slice encoded):
    return bytes_of(encoded) if kind == RAW else restore_key(kind, encoded)


cdef inline object decode_value(int kind, Slice encoded):
    return bytes_of(encoded) if kind == RAW else unpack_value(bytes_of(encoded))
