"""The keys that a record has in each kind of index. An index's rows have no values."""

from libc.stdlib cimport free

from keyrange.geo.sphere cimport code_of
from keyrange.keyfile.bytes cimport Buffer, bytes_of, contents, slice_of, span, store64, swap64, u8
from keyrange.keyfile.cursor cimport Cursor, open_cursor
from keyrange.keyfile.reader cimport Range
from keyrange.keyfile.writing.sorter cimport Sorter
from keyrange.records.fields cimport INDEXED_SIZE, TAGS, Field, append_ordered, field_at, point_of, take_scalar
from keyrange.search.text.tokens cimport MAX_LENGTH, POSTING_DETAILS, Tokenizer, class_of


cdef bytes ordered_form(int type, Field* field):
    cdef Buffer target = Buffer(NULL, 0, 0)
    try:
        append_ordered(&target, type, field)
        return bytes_of(contents(&target))
    finally:
        free(target.data)


def ordered_value(int number, int type, bytes fills not None, bytes stored not None):
    """Whole, where an index has only its start. None for a null."""
    cdef Field field
    field_at(slice_of(stored), slice_of(fills), number, &field)
    return None if field.null else ordered_form(type, &field)


def stored_bytes(int number, bytes fills not None, bytes stored not None):
    cdef Field field
    field_at(slice_of(stored), slice_of(fills), number, &field)
    return None if field.null else bytes_of(field.data)


def value_entries(int number, int type, bytes fills not None, bytes id not None, bytes stored not None):
    """The start of the ordered value, or of each tag; then the id."""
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


def point_entries(int number, bytes fills not None, bytes id not None, bytes stored not None):
    """The geohash, then the id."""
    cdef Field field
    cdef double lat = 0, lon = 0
    cdef u8[8] code
    field_at(slice_of(stored), slice_of(fills), number, &field)
    if field.null:
        return []
    point_of(&field, &lat, &lon)
    store64(code, swap64(code_of(lat, lon)))
    return [bytes_of(span(code, 8)) + id]


def text_entries(bytes columns not None, bytes fills not None, bytes id not None, bytes stored not None):
    """The term, its frequency's class, the text's length and the id: so a term's best matches come first."""
    cdef Tokenizer tokenizer = Tokenizer.__new__(Tokenizer)
    cdef u8[POSTING_DETAILS] details
    tokenizer.read_record(slice_of(stored), slice_of(fills), slice_of(columns))
    cdef size_t length = min(tokenizer.count, <size_t>MAX_LENGTH)
    details[0], details[2], details[3] = 0, length >> 8, length & 255
    entries = []
    for term, frequency in tokenizer.frequencies().items():
        details[1] = class_of(frequency)
        entries.append(term + bytes_of(span(details, POSTING_DETAILS)) + id)
    return entries


cpdef Py_ssize_t text_length(bytes entry) except -1:
    cdef Py_ssize_t at = entry.index(0)
    return entry[at + 2] << 8 | entry[at + 3]


def add_entries(Sorter sorter not None, Range records not None, entries_of, bint is_text, breathe):
    """For records that are all new. Returns how many have text, and their terms.

    `breathe` is any Python function: calling one lets other threads and signal handlers run.
    """
    cdef Cursor cursor = open_cursor(records, False)
    cdef size_t texts = 0, terms = 0, done = 0
    cdef list entries
    cursor.seek(span(NULL, 0))
    while cursor.valid:
        entries = entries_of(bytes_of(cursor.key), bytes_of(cursor.value))
        for entry in entries:
            sorter.add(slice_of(<bytes?>entry), slice_of(b""))
        if is_text and entries:
            texts, terms = texts + 1, terms + text_length(entries[0])
        cursor.step()
        done += 1
        if done % 256 == 0:
            breathe()
    return texts, terms
