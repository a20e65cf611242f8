"""Users' keys and values to bytes and back, refusing what would not come back as it went in."""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.unicode cimport PyUnicode_DecodeUTF8

from keyrange.encoding.compression cimport AS_IT_IS
from keyrange.encoding.tuning cimport REUSED_PACKER_SIZE
from keyrange.encoding.tuples cimport in_utc, pack_tuple, unpack_tuple, utf8, uuid_class
from keyrange.keyfile.bytes cimport after, copy, store64, u8
from keyrange.keyfile.rangeformat cimport expiry_of
from keyrange.limits cimport MAX_NESTING

from datetime import datetime
from itertools import tee

from msgpack import Packer, unpackb

from keyrange.checks import key_too_large, nested_too_deeply, not_unicode, value_too_large
from keyrange.errors import InvalidInputError


# msgpack packers for reuse. One is taken out while it packs, so no two calls share it.
cdef list idle_packers = []


cdef bytes as_bytes(object data, str role):
    if not isinstance(data, (bytes, bytearray, memoryview)):
        raise TypeError(f"this table's {role}s are bytes, not {type(data).__name__}")
    return bytes(memoryview(data))


cdef bytes pack_key(int kind, object key):
    if kind == TUPLE_KEYS:
        if not isinstance(key, tuple):
            raise TypeError(f"this table's keys are tuples, not {type(key).__name__}")
        return pack_tuple(tuple(key))
    if kind == INT_KEYS:
        if not isinstance(key, int) or type(key) is bool:
            raise TypeError(f"this table's keys are int, not {type(key).__name__}")
        return pack_tuple((key if type(key) is int else int.__index__(key),))
    if not isinstance(key, uuid_class()):
        raise TypeError(f"this table's keys are UUIDs, not {type(key).__name__}")
    return key.bytes


cdef object convert_key(int kind, object key, Slice* encoded):
    """The slow half of `encode_key`: whatever is not plain bytes within the size limit."""
    if kind == STR_KEYS:
        if not isinstance(key, str):
            raise TypeError(f"this table's keys are str, not {type(key).__name__}")
        if type(key) is not str:
            key = str.__str__(key)
        utf8(key, encoded)
    else:
        key = as_bytes(key, "key") if kind == RAW else pack_key(kind, key)
        encoded[0] = slice_of(key)
    if encoded.size > MAX_KEY:
        raise key_too_large(f", and this one has {encoded.size}")
    return key


cdef object convert_value(int kind, object value, u64 expiry, Slice* encoded):
    if kind & VALUE_TYPE == MSGPACK:
        value = pack_value(value)
    elif not PyBytes_CheckExact(value):
        value = as_bytes(value, "value")
    encoded[0] = slice_of(value)
    if encoded.size > MAX_VALUE:
        raise value_too_large(encoded.size)
    if kind <= MSGPACK:
        return value
    cdef size_t header = expiry_size(kind) + (kind & COMPRESSED != 0)
    cdef bytes stored = PyBytes_FromStringAndSize(NULL, header + encoded.size)
    cdef u8* target = <u8*>PyBytes_AS_STRING(stored)
    if kind & EXPIRING:
        store64(target, expiry)
    if kind & COMPRESSED:
        target[header - 1] = AS_IT_IS
    copy(target + header, encoded[0])
    encoded[0] = slice_of(stored)
    return stored


cdef object restore_value(int kind, Slice stored, Dictionaries dictionaries):
    """`dictionaries` may be None for a value that has not been compressed yet."""
    cdef bint is_compressed = kind & COMPRESSED and dictionaries is not None
    stored = after(stored, min(stored.size, expiry_size(kind) + (kind & COMPRESSED and not is_compressed)))
    cdef bytes value = dictionaries.expand(stored) if is_compressed else bytes_of(stored)
    return unpack_value(value) if kind & VALUE_TYPE == MSGPACK else value


cdef object restore_key(int kind, Slice encoded):
    if kind == STR_KEYS:
        return PyUnicode_DecodeUTF8(<const char*>encoded.data, encoded.size, NULL)
    if kind == UUID_KEYS:
        return uuid_class()(bytes=bytes_of(encoded))
    cdef tuple elements = unpack_tuple(bytes_of(encoded))
    return elements if kind == TUPLE_KEYS else elements[0] if elements else None


cdef bytes encode_bound(int kind, object bound):
    """The encoded key as a bytes object."""
    cdef Slice encoded
    owner = encode_key(kind, bound, &encoded)
    return owner if PyBytes_CheckExact(owner) else bytes_of(encoded)


cdef bytes prefix_stop(int kind, bytes prefix):
    """The first key after all those with this prefix, or None."""
    if kind == TUPLE_KEYS:
        # After whole elements comes a tag; 0xFF would continue the last string instead.
        return prefix + b"\xff"
    return successor(prefix)


cdef tuple key_bounds(int kind, object start, object stop, object prefix):
    """The encoded (start, stop) of the keys in [start, stop) that have `prefix`. Its stop is None if it has no end."""
    cdef bytes low = b"" if start is None else encode_bound(kind, start)
    cdef bytes high = None if stop is None else encode_bound(kind, stop)
    cdef bytes first, last
    if prefix is not None:
        if kind >= INT_KEYS:
            raise InvalidInputError("int and UUID keys have no prefix; give start and stop")
        first = encode_bound(kind, prefix)
        last = prefix_stop(kind, first)
        if first > low:
            low = first
        if high is None or (last is not None and last < high):
            high = last
    return low, low if high is not None and high < low else high


cpdef bytes successor(bytes prefix):
    """The first byte string after all those that start with `prefix`, or None if there is none."""
    cdef bytearray stem = bytearray(prefix.rstrip(b"\xff"))
    if not stem:
        return None
    stem[len(stem) - 1] += 1
    return bytes(stem)


cpdef object as_pairs(object pairs):
    """The (key, value) pairs in whatever `dict.update` takes."""
    if type(pairs) is list or not hasattr(pairs, "keys"):
        return pairs
    if hasattr(pairs, "items"):
        return pairs.items()
    keys, again = tee(pairs.keys())
    return zip(keys, map(pairs.__getitem__, again))


cdef Py_ssize_t weigh(object value, int depth, Py_ssize_t weight) except -1:
    """Checks types and nesting. Returns `weight` plus a lower bound of the packed size, so a huge value fails early."""
    cdef object kind = type(value)
    weight += 1
    if kind is str or kind is bytes or kind is bytearray:
        weight += len(value)
    elif kind is dict or kind is list:
        if depth >= MAX_NESTING:
            raise nested_too_deeply()
        for item in value:
            weight = weigh(item, depth + 1, weight)
        if kind is dict:
            for item in (<dict>value).values():
                weight = weigh(item, depth + 1, weight)
    elif kind is datetime:
        in_utc(value)
    elif not (kind is int or kind is float or kind is bool or value is None):
        raise TypeError(
            "a msgpack value holds None, bool, int, float, str, bytes, datetime, list and dict; "
            f"{kind.__name__} would not read back as it was written"
        )
    if weight > MAX_VALUE:
        raise value_too_large()
    return weight


cpdef bytes pack_value(object value):
    weigh(value, 0, 0)
    packer = idle_packers.pop() if idle_packers else Packer(datetime=True, strict_types=True)
    try:
        packed = packer.pack(value)
    except OverflowError:
        raise InvalidInputError("an integer in a value must be from -2**63 to 2**64 - 1") from None
    except UnicodeEncodeError:
        raise not_unicode() from None
    if len(packed) < REUSED_PACKER_SIZE:
        idle_packers.append(packer)
    return packed


cpdef object unpack_value(bytes packed):
    return unpackb(packed, timestamp=3, strict_map_key=False)


@cython.final
cdef class Codec:
    """The same conversions for Python code, as when a table's rows travel to or from another machine."""

    cdef int key_kind, value_kind

    def __init__(self, int key_kind, int value_kind):
        self.key_kind, self.value_kind = key_kind, value_kind

    def encode_key(self, key):
        return encode_bound(self.key_kind, key)

    def encode_value(self, value, u64 expiry=0):
        cdef Slice stored
        value = encode_value(self.value_kind, value, expiry, &stored)
        return bytes_of(stored)

    def bounds(self, start, stop, prefix):
        return key_bounds(self.key_kind, start, stop, prefix)

    def decode_key(self, bytes key not None):
        return decode_key(self.key_kind, slice_of(key))

    def decode_value(self, bytes value not None):
        return decode_value(self.value_kind, slice_of(value), None)

    def without_header(self, bytes value not None):
        """Of a stored value that has not been compressed."""
        return restore_value(self.value_kind & ~VALUE_TYPE, slice_of(value), None)

    def expiry_in(self, bytes value not None):
        """When the row with this stored value expires; None in a table without a ttl."""
        return expiry_of(slice_of(value)) if self.value_kind & EXPIRING else None
