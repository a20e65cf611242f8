"""Finding the keys of the tables that need tending, without the GIL and without replaying anybody's writes."""

cimport cython
from libc.stdlib cimport free

from keyrange.encoding.codec cimport COMPRESSED, EXPIRING
from keyrange.keyfile.bytes cimport (Buffer, Slice, after, append, bytes_of, compare, extend, load16, slice_of, span,
                                     store16, u8, u64)
from keyrange.keyfile.cursor cimport Cursor, open_cursor
from keyrange.log.frame cimport (DIRECTORY, LOAD_TAG, Frame, Section, frame_size, key_of, payload_of, take_operation,
                                 take_section, value_of)
from keyrange.log.logreader cimport LogReader
from keyrange.meta.openranges cimport IDENTITY_SIZE, PLACE_SIZE, OpenRanges

from keyrange.meta.names import HISTORY

cdef Slice history = slice_of(HISTORY)


cdef inline bint is_tended(Slice key, Slice identity) noexcept nogil:
    if identity.size < IDENTITY_SIZE or key.size == 0 or key.size <= key.data[0]:
        return False
    cdef bint has_options = identity.data[IDENTITY_SIZE - 1] & (COMPRESSED | EXPIRING)
    return has_options or compare(after(key, 1 + key.data[0]), history) == 0


@cython.final
cdef class KeyList:
    """Gathers keys without the GIL, each after its size."""

    cdef Buffer buffer

    def __dealloc__(self):
        free(self.buffer.data)

    cdef int add(self, Slice key) except -1 nogil:
        store16(extend(&self.buffer, 2), key.size)
        return append(&self.buffer, key)

    cdef list listed(self):
        cdef size_t at = 0
        keys = []
        while at < self.buffer.size:
            keys.append(bytes_of(span(self.buffer.data + at + 2, load16(self.buffer.data + at))))
            at += 2 + load16(self.buffer.data + at)
        return keys


def tended_in_file(OpenRanges file not None):
    cdef Cursor cursor = open_cursor(file.trailer, False)
    cdef KeyList keys = KeyList()
    with nogil:
        cursor.seek(span(NULL, 0))
        while cursor.valid:
            if cursor.value.size > PLACE_SIZE and is_tended(cursor.key, after(cursor.value, PLACE_SIZE)):
                keys.add(cursor.key)
            cursor.step()
    return keys.listed()


def tended_in_log(LogReader log not None, u64 start, u64 end):
    """Those that the frames between two offsets create."""
    cdef const Frame* frame
    cdef const u8* operation
    cdef Section section
    cdef Slice rest
    cdef KeyList keys = KeyList()
    with nogil:
        while start < end:
            frame = log.committed_at(start, end)
            rest, start = payload_of(frame), start + frame_size(frame)
            while frame.tag != LOAD_TAG and take_section(&rest, &section):
                operation = take_operation(&section.operations) if section.table == DIRECTORY else NULL
                while operation != NULL:
                    if is_tended(key_of(operation), value_of(operation)):
                        keys.add(key_of(operation))
                    operation = take_operation(&section.operations)
    return keys.listed()
