"""The entries that a record has in an index of values."""

from libc.stdlib cimport free

from keyrange.keyfile.bytes cimport Buffer, bytes_of, contents, slice_of, span, u8, u64
from keyrange.keyfile.checksum cimport checksum
from keyrange.limits cimport INDEXED_SIZE, VALUE_HASH_SIZE
from keyrange.records.fields cimport TAGS, Field, append_ordered, field_at, take_scalar
from keyrange.search.ranking.sieve cimport MISSING, PRESENT

# Before each column's value in the entry of an index on several, as in the sort key of a match.
HAS_VALUE, HAS_NO_VALUE = bytes([PRESENT]), bytes([MISSING])


cdef bytes ordered_form(int type, Field* field):
    cdef Buffer target = Buffer(NULL, 0, 0)
    try:
        append_ordered(&target, type, field)
        return bytes_of(contents(&target))
    finally:
        free(target.data)


def ordered_value(int number, int type, bytes fills not None, bytes stored not None):
    """The whole ordered form of the column's value, of which an index has only the start. None for a null."""
    cdef Field field
    field_at(slice_of(stored), slice_of(fills), number, &field)
    return None if field.null else ordered_form(type, &field)


cpdef bytes filed_under(bytes value, bint hashed):
    """What the entries for a value start with, given its ordered form. Only a `hashed` index tells long ones apart."""
    if len(value) < INDEXED_SIZE:
        return value
    cdef u64 hash = checksum(slice_of(value), 0)
    return value[:INDEXED_SIZE] + bytes_of(span(<const u8*>&hash, VALUE_HASH_SIZE if hashed else 0))


def value_entries(int number, int type, bytes fills not None, bint hashed, bytes id not None, bytes stored not None):
    """An entry for the value, or for each tag: what it is `filed_under`, and then the id."""
    cdef Field field, tag
    field_at(slice_of(stored), slice_of(fills), number, &field)
    if field.null:
        return []
    if type != TAGS:
        return [filed_under(ordered_form(type, &field), hashed) + id]
    entries = set()
    while field.data.size:
        take_scalar(&field.data, &tag)
        entries.add(filed_under(ordered_form(type, &tag), hashed) + id)
    return list(entries)


def compound_entries(tuple numbers not None, list types not None, bytes fills not None, bytes id, bytes stored):
    """The record's entry in an index on several columns; or if one of them has tags, an entry for each tag."""
    cdef list entries = [b""], values
    for number, type in zip(numbers, types):
        values = [HAS_VALUE + value for value in value_entries(number, type, fills, True, b"", stored)]
        entries = [entry + value for entry in entries for value in values or [HAS_NO_VALUE]]
    return [entry + id for entry in entries]
