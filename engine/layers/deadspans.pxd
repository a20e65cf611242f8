from keyrange.keyfile.bytes cimport Slice, compare
from keyrange.keyfile.cursor cimport Cursor
from keyrange.layers.layer cimport Layer
from keyrange.layers.tuning cimport DROPS_PER_STEP, SHORT_SPAN

cdef int leap(Layer top, Cursor cursor, Slice end) except -1 with gil


cdef inline bint is_within(Cursor cursor, Slice end) noexcept nogil:
    """Whether the cursor is on a row that is not beyond `end`, the bound that it moves towards."""
    return cursor.valid and (end.data == NULL or (compare(cursor.key, end) < 0) != cursor.reverse)


cdef inline ssize_t weighed_step(Cursor cursor) except -1 nogil:
    """Takes a step, and returns its cost in steps over one row."""
    cursor.step()
    return 1 + cursor.dropped // DROPS_PER_STEP


cdef inline int step_on(Layer top, Cursor cursor, Slice end) except -1 nogil:
    """Moves a cursor from `top.merged` on: by one row, or from a deleted one past some or all of the deleted next."""
    cdef size_t steps = 0
    if not cursor.deleted:
        return cursor.step()
    while steps < SHORT_SPAN:
        steps += weighed_step(cursor)
        if not (is_within(cursor, end) and cursor.deleted):
            return 0
    return leap(top, cursor, end)
