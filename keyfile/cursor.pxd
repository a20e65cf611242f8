from keyrange.keyfile.bytes cimport Slice, copy, prefetch, span, u8
from keyrange.keyfile.intervals cimport Intervals
from keyrange.keyfile.readahead cimport Window
from keyrange.keyfile.reader cimport Block, Range, Row, read_row
from keyrange.keyfile.tuning cimport LOOKAHEAD, SHORT_KEY
from keyrange.limits cimport MAX_KEY

# The stages of a seek. Each prefetches what the next will read.
cdef enum:
    FIND_BLOCK = 0
    FIND_ROW = 1
    READ_ROW = 2


cdef class Cursor:
    # `key` lasts until the next move; `value` as long as the cursor.
    cdef Slice key
    cdef Slice value
    cdef bint valid  # Whether the cursor is on a row. If not, `key`, `value` and `deleted` mean nothing.
    cdef bint deleted  # The row is a tombstone.
    cdef bint reverse
    cdef bint may_drop  # Whether a step may pass over tombstones, since they have nothing more to hide.
    cdef size_t dropped  # About how many the last step has passed over.
    cdef Intervals masks

    cdef int seek(self, Slice target) except -1 nogil
    cdef int seek_stage(self, Slice target, int stage) except -1 nogil
    cdef int skip_to(self, Slice target) except -1 nogil
    cdef int step(self) except -1 nogil
    cdef const Block* current_block(self, size_t* row) noexcept nogil
    cdef int skip_rows(self, size_t count) except -1 nogil


cdef class RangeCursor(Cursor):
    cdef Range range
    cdef Block block
    cdef size_t block_index
    cdef size_t row
    cdef Window window
    # The block's prefix, after which each row's suffix is copied to make its key. It is `short_key` while that will do.
    cdef u8* whole_key
    cdef size_t key_room
    cdef u8[SHORT_KEY] short_key

    cdef int enter(self, size_t block_index) except -1 nogil
    cdef void expect_next_block(self) noexcept nogil
    cdef int read(self) except -1 nogil
    cdef int make_key_room(self, size_t size) except -1 nogil


cdef RangeCursor open_cursor(Range range, bint reverse)


cdef inline int seek_by_stages(Cursor cursor, Slice target) except -1 nogil:
    cursor.seek_stage(target, FIND_BLOCK)
    cursor.seek_stage(target, FIND_ROW)
    return cursor.seek_stage(target, READ_ROW)


cdef inline int show_row(RangeCursor source, Cursor shown) except -1 nogil:
    """Makes the row that `source` is at the current one of `shown`: that same cursor, or one that wraps it."""
    cdef Row row
    cdef size_t shared = source.block.prefix.size
    if not read_row(&source.block, source.row, &row) or shared + row.suffix.size > MAX_KEY:
        source.valid = shown.valid = False
        source.range.damaged("a row lies outside its block")
    if shared:
        if shared + row.suffix.size > source.key_room:
            source.make_key_room(shared + row.suffix.size)
        copy(source.whole_key + shared, row.suffix)
        shown.key = span(source.whole_key, shared + row.suffix.size)
    else:
        shown.key = row.suffix
    prefetch(row.value.data + (-LOOKAHEAD if source.reverse else LOOKAHEAD))
    prefetch(row.value.data + (-LOOKAHEAD if source.reverse else LOOKAHEAD) + 64)
    shown.value, shown.deleted, shown.valid = row.value, row.deleted, True
    return 0
