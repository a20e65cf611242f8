"""The entries that a record has in an index of values."""

from libc.stdlib cimport free

from keyrange.keyfile.bytes cimport Buffer, bytes_of, contents, slice_of
from keyrange.limits cimport INDEXED_SIZE
from keyrange.records.fields cimport TAGS, Field, append_ordered, field_at, take_scalar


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


def value_entries(int number, int type, bytes fills not None, bytes id not None, bytes stored not None):
    """An entry for the value, or for each tag: up to INDEXED_SIZE bytes of its ordered form, and then the id."""
    cdef Field field, tag
    field_at(slice_of(stored), slice_of(fills), number, &field)
    if field.null:
        return []
    if type != TAGS:
        return [ordered_form(type, &field)[:INDEXED_SIZE] + id]
    entries = set()
    while field.data.size:
        take_scalar(&field.data, &tag)
        entries.add(ordered_form(type, &tag)[:INDEXED_SIZE] + id)
    return list(entries)
