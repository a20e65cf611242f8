"""Adding rows to a range that goes on in another file once its output has reached its `limit`."""

from keyrange.keyfile.bytes cimport Slice, before, bytes_of, contents, shared_prefix, span, u64
from keyrange.keyfile.cursor cimport Cursor
from keyrange.keyfile.writing.writer cimport RangeWriter

cdef enum:
    # About what the index takes for each block: its head, offset, fence and fence key.
    INDEX_PER_BLOCK = 64


cdef inline int hand_over(RangeWriter writer, Slice key) except -1 with gil:
    # The shortest start of `key` that is above the last key written is enough to tell the two ranges apart.
    cdef size_t size = min(shared_prefix(contents(&writer.last_key), key) + 1, key.size)
    writer.output.on_full(writer.start, writer.output.position() - writer.start, bytes_of(span(key.data, size)))
    return 0


cdef inline int add_row(RangeWriter writer, Slice key, Slice value, bint deleted) except -1 nogil:
    cdef bint filtered
    cdef u64 index = INDEX_PER_BLOCK * writer.footer.blocks + (2 * writer.footer.rows if writer.filtered else 0)
    cdef u64 size = writer.output.written + writer.output.buffer.size + writer.staged_size + index
    if size + key.size + value.size >= writer.output.limit and (writer.footer.blocks or writer.staged_size):
        filtered = writer.filtered
        writer.finish(None)
        hand_over(writer, key)
        writer.begin(filtered)
    return writer.add(key, value, deleted)


cdef inline int add_rows(RangeWriter writer, Cursor cursor, Slice start, Slice stop, bint purge) except -1 nogil:
    """Adds the rows of `cursor` in [start, stop). With `purge`, tombstones are left out."""
    cursor.seek(start)
    while cursor.valid and before(cursor.key, stop):
        if not (purge and cursor.deleted):
            add_row(writer, cursor.key, cursor.value, cursor.deleted)
        cursor.step()
    return 0
