from keyrange.keyfile.bytes cimport Slice, compare
from keyrange.keyfile.cursor cimport Cursor
from keyrange.layers.layer cimport Layer
from keyrange.layers.tuning cimport SHORT_SPAN

cdef int leap(Layer top, Cursor cursor, Slice end) except -1 with gil


cdef inline bint is_within(Cursor cursor, Slice end) noexcept nogil:
    """Whether the cursor is on a row that is not beyond `end`, the bound that it moves towards."""
    return cursor.valid and (end.data == NULL or (compare(cursor.key, end) < 0) != cursor.reverse)


cdef inline int step_on(Layer top, Cursor cursor, Slice end) except -1 nogil:
    """Moves a cursor from `top.merged` on: by one row, or from a deleted one past some or all of the deleted next."""
    cdef int _
    if not cursor.deleted:
        return cursor.step()
    for _ in range(SHORT_SPAN):
        cursor.step()
        if not (is_within(cursor, end) and cursor.deleted):
            return 0
    return leap(top, cursor, end)
