"""The last things done to a batch before it is appended: compressing its values, and adding its row of history.

Both depend on the tenant as it is at the commit, so they make a new batch and leave the old one for another try.

    row of history:  u64 time | entry ...        its key is the frame's stamp, big-endian
    entry:           a section as in a frame, with a code in the place of the table's id
"""

cimport cython

from keyrange.encoding.compression cimport Dictionaries
from keyrange.encoding.expiry cimport wall_clock
from keyrange.keyfile.bytes cimport (Slice, after, append, bytes_of, extend, reserve, slice_of, span, store16, store32,
                                     store64, swap64, u8)
from keyrange.keyfile.rangeformat cimport EXPIRY_SIZE
from keyrange.limits cimport MAX_BATCH
from keyrange.log.batch cimport PADDING, new_batch
from keyrange.log.frame cimport (OPERATION_HEADER, PUT, SECTION_HEADER, STAMPED_NOTE, Frame, Section, kind_of,
                                 take_operation, take_section, value_of)

from keyrange.checks import batch_too_large


@cython.final
cdef class Finisher:
    def __init__(self):
        self.compressed, self.recorded = {}, {}

    def compress(self, table_id, bint has_ttl, Dictionaries dictionaries not None):
        self.compressed[table_id] = EXPIRY_SIZE if has_ttl else 0, dictionaries

    def record(self, table_id, bytes first not None, bytes further not None):
        self.recorded[table_id] = first, further

    def record_in(self, bytes key not None, u64 table_id, u64 last_stamp, bytes first_entries, tuple unrecorded):
        """Names the history's table. Sections that start in one of the `unrecorded` (start, stop) are left out."""
        self.history_key, self.history_id, self.last_stamp = key, table_id, last_stamp
        self.first_entries, self.unrecorded = first_entries, unrecorded

    cpdef Batch finish(self, Batch batch):
        cdef Slice rest = batch.payload()
        cdef Section section
        cdef const u8* start = rest.data
        cdef tuple way
        cdef Batch finished = new_batch(batch.tag, rest.size * (1 if self.history_key is None else 2) + 320)
        if self.history_key is not None:
            self.add_history(finished, batch)
        while self.compressed and take_section(&rest, &section):
            way = self.compressed.get(section.table)
            if way is None:
                append(&finished.buffer, span(start, rest.data - start))
            else:
                add_compressed(finished, section, way[0], way[1])
            start = rest.data
        append(&finished.buffer, rest)
        reserve(&finished.buffer, PADDING)
        finished.count, finished.drops, finished.gives_way = batch.count, batch.drops, batch.gives_way
        finished.checked_at, finished.room_at, finished.room = batch.checked_at, batch.room_at, batch.room
        return finished

    cdef int add_history(self, Batch finished, Batch batch) except -1:
        cdef Slice rest = batch.payload()
        cdef Section section
        cdef u64 now = wall_clock()
        cdef tuple starts
        cdef set seen = None if len(self.recorded) == 1 else set()
        cdef bint is_first = True
        cdef size_t at
        finished.open(STAMPED_NOTE, slice_of(b""))
        finished.open(self.history_id, slice_of(self.history_key))
        cdef u8* operation = extend(&finished.buffer, OPERATION_HEADER + 16)
        store16(operation, 8 | PUT << 14)
        store64(operation + OPERATION_HEADER, swap64(max(now, self.last_stamp + 1)))
        store64(operation + OPERATION_HEADER + 8, now)
        cdef size_t entries = finished.buffer.size
        append(&finished.buffer, slice_of(self.first_entries))
        while take_section(&rest, &section):
            starts = self.recorded.get(section.table)
            if starts is None or self.is_unrecorded(section.name.data - SECTION_HEADER - batch.buffer.data):
                continue
            if seen is not None:
                is_first = section.table not in seen
                seen.add(section.table)
            at = finished.buffer.size
            append(&finished.buffer, slice_of(<bytes>starts[not is_first]))
            append(&finished.buffer, section.operations)
            close_section(finished, at)
            is_first = False
        if finished.buffer.size == entries:
            finished.buffer.size = sizeof(Frame)
            return 0
        if finished.buffer.size > 2 * MAX_BATCH:
            raise batch_too_large()
        store32(finished.buffer.data + finished.operations + 2, 8 + finished.buffer.size - entries)
        close_section(finished, finished.section)
        finished.stamp_at = finished.operations + OPERATION_HEADER
        return 0

    cdef bint is_unrecorded(self, size_t offset) except -1:
        for start, stop in self.unrecorded:
            if start <= offset < stop:
                return True
        return False


cdef inline void close_section(Batch batch, size_t at) noexcept:
    """Sets the size of the section at `at`, which reaches to the end of the batch."""
    cdef u8* header = batch.buffer.data + at
    store32(header + 8, batch.buffer.size - at - SECTION_HEADER - (header[12] | header[13] << 8))


cdef int add_compressed(Batch finished, Section section, size_t expiry_size, Dictionaries dictionaries) except -1:
    cdef const u8* operation = take_operation(&section.operations)
    cdef Slice value
    cdef size_t at, value_at
    finished.open(section.table, section.name)
    while operation != NULL:
        value, at = value_of(operation), finished.buffer.size
        value_at = at + (value.data - operation)
        if kind_of(operation) == PUT:
            append(&finished.buffer, span(operation, value.data - operation + expiry_size))
            dictionaries.compress(after(value, expiry_size + 1), &finished.buffer)
            store32(finished.buffer.data + at + 2, finished.buffer.size - value_at)
        else:
            append(&finished.buffer, span(operation, value.data - operation + value.size))
        operation = take_operation(&section.operations)
    close_section(finished, finished.section)
    return 0


def entry(u64 code, bytes name not None, bytes preface=None):
    """The start of an entry. With `preface`, its first operation puts that under the empty key."""
    cdef Batch batch = new_batch(0, 64)
    batch.open(code, slice_of(name))
    if preface is not None:
        batch.add(PUT, slice_of(b""), slice_of(preface))
    return bytes_of(batch.payload())
