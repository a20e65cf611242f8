"""What a transaction has read, checked against the frames that were logged after its snapshot."""

cimport cython
from libc.stdlib cimport free

from keyrange.keyfile.bytes cimport Slice, extend, u8, u32
from keyrange.keyfile.intervals cimport Intervals, intervals_of
from keyrange.log.frame cimport (DELETE_RANGE, LOAD_TAG, Frame, Section, frame_size, key_of, kind_of, payload_of,
                                 position_of, stop_of, take_operation, take_section)

ctypedef struct TableReads:
    u64 table
    void* intervals


cdef bint touches(Intervals read, Slice operations) noexcept nogil:
    cdef const u8* operation = take_operation(&operations)
    while operation:
        if kind_of(operation) >= DELETE_RANGE:
            if read.overlaps(key_of(operation), stop_of(operation)):
                return True
        elif read.covering(key_of(operation)):
            return True
        operation = take_operation(&operations)
    return False


@cython.final
cdef class ReadSet:
    """The key intervals that a transaction read. `since` is the position up to which no frame conflicts with them."""

    def __init__(self, u64 tag, u64 since, dict reads not None):
        """`reads` maps a table's id to a list of (start, stop)."""
        cdef Intervals intervals
        self.tag, self.since, self.intervals = tag, since, []
        for table, bounds in reads.items():
            intervals = intervals_of(bounds)
            if intervals.count:
                self.intervals.append(intervals)
                (<TableReads*>extend(&self.tables, sizeof(TableReads)))[0] = TableReads(table, <void*>intervals)

    def __dealloc__(self):
        free(self.tables.data)

    def conflicts(self, LogReader log not None, u64 end):
        """Whether a frame between `since`, which must be in `log`, and the offset `end` writes to what was read.

        If none does, `since` moves up to `end`.
        """
        return bool(self.changed_by(log, end))

    cdef int changed_by(self, LogReader log, u64 end) except -1 nogil:
        cdef TableReads* tables = <TableReads*>self.tables.data
        cdef u64 offset = <u32>self.since
        cdef const Frame* frame
        cdef Section section
        cdef Slice rest
        cdef size_t index
        while offset < end:
            frame = log.committed_at(offset, end)
            rest = payload_of(frame)
            while (frame.tag == self.tag or frame.tag == LOAD_TAG) and take_section(&rest, &section):
                for index in range(self.tables.size // sizeof(TableReads)):
                    if tables[index].table == section.table:
                        if touches(<Intervals>tables[index].intervals, section.operations):
                            return True
            offset += frame_size(frame)
        self.since = position_of(log.number, offset)
        return False
