from cpython.bytes cimport PyBytes_CheckExact

from keyrange.encoding.compression cimport Dictionaries
from keyrange.keyfile.bytes cimport Slice, bytes_of, slice_of, u64
from keyrange.keyfile.rangeformat cimport EXPIRY_SIZE
from keyrange.limits cimport MAX_KEY, MAX_VALUE

# A table's `kind` of keys or values: an index into KEY_TYPES or VALUE_TYPES of meta/rows.py. RAW is bytes in both.
cdef enum:
    RAW = 0
    STR_KEYS = 1
    TUPLE_KEYS = 2
    INT_KEYS = 3
    UUID_KEYS = 4
    MSGPACK = 1

# The flags that `Identity.value_kind` adds. Each gives the stored value a header: first the expiry, then one byte that
# says how the rest is compressed.
cdef enum:
    COMPRESSED = 0x40
    EXPIRING = 0x80
    VALUE_TYPE = 0x3F

cdef object convert_key(int kind, object key, Slice* encoded)
cdef object convert_value(int kind, object value, u64 expiry, Slice* encoded)
cdef object restore_value(int kind, Slice stored, Dictionaries dictionaries)
cdef object restore_key(int kind, Slice encoded)
cpdef bytes pack_value(object value)
cpdef object unpack_value(bytes packed)
cdef tuple key_bounds(int kind, object start, object stop, object prefix)
cpdef bytes successor(bytes prefix)
cpdef object as_pairs(object pairs)


cdef inline size_t expiry_size(int kind) noexcept nogil:
    return EXPIRY_SIZE if kind & EXPIRING else 0


cdef inline object encode_key(int kind, object key, Slice* encoded):
    """Points `encoded` into the object returned, which the caller must hold while it is in use."""
    if kind == RAW and PyBytes_CheckExact(key):
        encoded[0] = slice_of(<bytes>key)
        if encoded.size <= MAX_KEY:
            return key
    return convert_key(kind, key, encoded)


cdef inline object encode_value(int kind, object value, u64 expiry, Slice* encoded):
    """As `encode_key`. The value is not compressed yet: that waits for the commit, which knows the dictionary."""
    if kind == RAW and PyBytes_CheckExact(value):
        encoded[0] = slice_of(<bytes>value)
        if encoded.size <= MAX_VALUE:
            return value
    return convert_value(kind, value, expiry, encoded)


cdef inline object decode_key(int kind, Slice encoded):
    return bytes_of(encoded) if kind == RAW else restore_key(kind, encoded)


cdef inline object decode_value(int kind, Slice stored, Dictionaries dictionaries):
    return bytes_of(stored) if kind == RAW else restore_value(kind, stored, dictionaries)
