"""Reading a history's rows where they lie. One row can be as large as a batch, so none is ever copied whole."""

from keyrange.keyfile.bytes cimport Slice, after, bytes_of, head_of, load64, span, store64, swap64, u8, u64
from keyrange.keyfile.cursor cimport Cursor
from keyrange.layers.deadspans cimport step_on
from keyrange.layers.loggedtable cimport MemtableLayer
from keyrange.log.frame cimport DELETE, PUT, Section, key_of, kind_of, take_operation, take_section, value_of

from keyrange.tables.finishing.history import TIME_SIZE, EntryKind

PUT_KIND, DELETE_KIND = PUT, DELETE
cdef u64 RECORDS = EntryKind.RECORDS
cdef size_t HEADER = TIME_SIZE


cdef Cursor cursor_from(MemtableLayer rows, u64 stamp):
    cdef u8[8] key
    cdef Cursor cursor = rows.merged(False)
    store64(key, swap64(stamp))
    cursor.seek(span(key, 8))
    return cursor


cdef bint finds_row(MemtableLayer rows, Cursor cursor) except -1:
    while cursor.valid and (cursor.deleted or cursor.value.size < HEADER):
        step_on(rows, cursor, span(NULL, 0))
    return cursor.valid


def head_from(MemtableLayer rows not None, u64 stamp):
    """The (stamp, time, whether it is a stub) of the first row from `stamp` on, or None."""
    cdef Cursor cursor = cursor_from(rows, stamp)
    if not finds_row(rows, cursor):
        return None
    return head_of(cursor.key), load64(cursor.value.data), cursor.value.size == HEADER


def changes_from(MemtableLayer rows not None, u64 stamp, size_t skipped, size_t most, size_t most_bytes):
    """The changes from the row `stamp` on, less its first `skipped`; and whether it has stopped at either limit.

    Each is a tuple with the fields of StoredChange.
    """
    cdef Cursor cursor = cursor_from(rows, stamp)
    cdef Slice rest
    cdef Section section
    cdef const u8* operation
    cdef size_t done, size = 0
    cdef list changes = []
    cdef dict definitions
    while finds_row(rows, cursor):
        # The value stays where it is, even if another thread runs while the tuples are made.
        rest, done = after(cursor.value, HEADER), 0
        row_stamp, time, definitions = head_of(cursor.key), load64(cursor.value.data), {}
        while take_section(&rest, &section):
            name, operation = bytes_of(section.name), take_operation(&section.operations)
            if section.table == RECORDS and operation != NULL and key_of(operation).size == 0:
                definitions[name], operation = bytes_of(value_of(operation)), take_operation(&section.operations)
            while operation != NULL:
                done += 1
                if done > skipped:
                    changes.append((
                        row_stamp, time, done if rest.size or section.operations.size else 0, section.table, name,
                        kind_of(operation), bytes_of(key_of(operation)), bytes_of(value_of(operation)),
                        definitions.get(name) if section.table == RECORDS else None,
                    ))
                    size += key_of(operation).size + value_of(operation).size
                    if len(changes) == most or size > most_bytes:
                        return changes, True
                operation = take_operation(&section.operations)
        skipped = 0
        cursor.step()
    return changes, False
