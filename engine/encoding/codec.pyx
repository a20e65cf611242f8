"""Users' keys and values to bytes and back, refusing what would not come back as it went in."""

from cpython.unicode cimport PyUnicode_DecodeUTF8

from keyrange.encoding.tuples cimport in_utc, pack_tuple, unpack_tuple, utf8

from datetime import datetime

from msgpack import Packer, unpackb

from keyrange.errors import InvalidInputError

cdef enum:
    MAX_NESTING = 100
    # A packer keeps its buffer, so one that has grown beyond this is not reused.
    SMALL_VALUE = 1 << 16

cdef list idle_packers = []


cdef bytes as_bytes(object data, str role):
    if not isinstance(data, (bytes, bytearray, memoryview)):
        raise TypeError(f"this table's {role}s are bytes, not {type(data).__name__}")
    return bytes(memoryview(data))


cdef object convert_key(int kind, object key, Slice* encoded):
    if kind == STR_KEYS:
        if not isinstance(key, str):
            raise TypeError(f"this table's keys are str, not {type(key).__name__}")
        if type(key) is not str:
            key = str.__str__(key)
        utf8(key, encoded)
    else:
        if kind == TUPLE_KEYS and not isinstance(key, tuple):
            raise TypeError(f"this table's keys are tuples, not {type(key).__name__}")
        key = pack_tuple(tuple(key)) if kind == TUPLE_KEYS else as_bytes(key, "key")
        encoded[0] = slice_of(key)
    if encoded.size > MAX_KEY:
        raise InvalidInputError(f"a key is limited to {MAX_KEY} bytes, and this one has {encoded.size}")
    return key


cdef object convert_value(int kind, object value, Slice* encoded):
    value = as_bytes(value, "value") if kind == RAW else pack_value(value)
    encoded[0] = slice_of(value)
    if encoded.size > MAX_VALUE:
        raise InvalidInputError(f"a value is limited to 64 MiB, and this one has {encoded.size} bytes")
    return value


cdef object restore_key(int kind, Slice encoded):
    if kind == STR_KEYS:
        return PyUnicode_DecodeUTF8(<const char*>encoded.data, encoded.size, NULL)
    return unpack_tuple(bytes_of(encoded))


cdef bytes encode_bound(int kind, object bound):
    cdef Slice encoded
    owner = encode_key(kind, bound, &encoded)
    return owner if PyBytes_CheckExact(owner) else bytes_of(encoded)


cdef bytes prefix_stop(int kind, bytes prefix):
    """The first key after all those with this prefix, or None."""
    if kind == TUPLE_KEYS:
        # After whole elements comes a tag; 0xFF would continue the last string instead.
        return prefix + b"\xff"
    stem = prefix.rstrip(b"\xff")
    return stem[:len(stem) - 1] + bytes([stem[len(stem) - 1] + 1]) if stem else None


cdef Py_ssize_t weigh(object value, int depth, Py_ssize_t weight) except -1:
    """Checks types and nesting. Returns `weight` plus a lower bound of the size, to give up early."""
    cdef object kind = type(value)
    weight += 1
    if kind is str or kind is bytes or kind is bytearray:
        weight += len(value)
    elif kind is dict or kind is list:
        if depth >= MAX_NESTING:
            raise InvalidInputError(f"a value may nest lists and dicts {MAX_NESTING} deep at most")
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
        raise InvalidInputError("a value is limited to 64 MiB")
    return weight


cpdef bytes pack_value(object value):
    weigh(value, 0, 0)
    packer = idle_packers.pop() if idle_packers else Packer(datetime=True, strict_types=True)
    try:
        packed = packer.pack(value)
    except OverflowError:
        raise InvalidInputError("an integer in a value must be from -2**63 to 2**64 - 1") from None
    except UnicodeEncodeError:
        raise InvalidInputError("text must be valid Unicode, without lone surrogates") from None
    if len(packed) < SMALL_VALUE:
        idle_packers.append(packer)
    return packed


cpdef object unpack_value(bytes packed):
    return unpackb(packed, timestamp=3, strict_map_key=False)
