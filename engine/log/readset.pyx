"""What a transaction has read, checked against the frames that were logged after its snapshot."""

cimport cython
from libc.stdlib cimport free

from keyrange.keyfile.bytes cimport Slice, extend, store64, u8, u32
from keyrange.keyfile.intervals cimport Intervals, intervals_of
from keyrange.log.control cimport Control, last_write_of
from keyrange.log.frame cimport (DELETE_RANGE, LOAD_TAG, SILENT_NOTE, Frame, Section, frame_size, key_of, kind_of,
                                 payload_of, position_of, stop_of, take_operation, take_section)

# In the place of a table's id: every write of the tenant conflicts, and so does any load. Real ids are odd.
ANY_TABLE = 4
# Likewise, with no intervals: silent frames conflict like any other.
SILENT_WRITES = SILENT_NOTE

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


cdef const void* find_sorted(const Buffer* items, size_t item_size, u64 wanted) noexcept nogil:
    """The item that starts with the number `wanted`, among items in the order of those numbers; or NULL."""
    cdef size_t low = 0, high = items.size // item_size, middle
    cdef const u64* item
    while low < high:
        middle = (low + high) // 2
        item = <const u64*>(items.data + middle * item_size)
        if item[0] == wanted:
            return item
        low, high = (middle + 1, high) if item[0] < wanted else (low, middle)
    return NULL


cdef ReadSet any_write_after(u64 tag, u64 since):
    """What every later write of the tenant conflicts with. It is quicker to make than the set of what was read."""
    cdef ReadSet reads = ReadSet.__new__(ReadSet)
    reads.since, reads.taken_at, reads.has_everything = since, since, True
    store64(extend(&reads.tags, sizeof(u64)), tag)
    return reads


@cython.final
@cython.no_gc
@cython.freelist(4)
cdef class ReadSet:
    """The key intervals that were read, at the position `taken_at`, in the tenants with these tags.

    `since` is the position up to which nothing is known to conflict with them.
    """

    def __init__(self, tags, u64 since, dict reads not None):
        """`reads` maps a table's id to a list of (start, stop). No interval of the directory spans two tenants."""
        cdef Intervals intervals
        cdef u64 tag, table
        self.since, self.taken_at, self.intervals = since, since, {}
        self.has_everything, self.heeds_silent = ANY_TABLE in reads, SILENT_WRITES in reads
        for tag in sorted(tags):
            store64(extend(&self.tags, sizeof(u64)), tag)
        for table in sorted(reads):
            intervals = intervals_of(reads[table])
            if intervals.count:
                self.intervals[table] = intervals
                (<TableReads*>extend(&self.tables, sizeof(TableReads)))[0] = TableReads(table, <void*>intervals)

    def __dealloc__(self):
        free(self.tags.data)
        free(self.tables.data)

    def bounds(self):
        """By table id, the (start, stop) that were read, with those that overlap joined."""
        return {table: intervals.bounds() for table, intervals in self.intervals.items()}

    def tenants_are_quiet(self, Control control not None):
        """Whether the control page shows that none of the tenants has been written to after `since`."""
        return self.is_quiet(control.words)

    def conflicts(self, LogReader log not None, u64 end):
        """Whether a frame between `since`, which must be in `log`, and the offset `end` writes to what was read.

        If none does, `since` moves up to `end`.
        """
        return bool(self.changed_by(log, end))

    cdef bint is_quiet(self, const PageWords* words) noexcept nogil:
        cdef size_t index
        for index in range(self.tags.size // sizeof(u64)):
            if last_write_of(words, (<const u64*>self.tags.data)[index]) > self.since:
                return False
        return True

    cdef int changed_by(self, LogReader log, u64 end) except -1 nogil:
        cdef u64 offset = <u32>self.since
        cdef const TableReads* read
        cdef const Frame* frame
        cdef Section section
        cdef Slice rest
        while offset < end:
            frame = log.committed_at(offset, end)
            if frame.tag == LOAD_TAG or find_sorted(&self.tags, sizeof(u64), frame.tag):
                if self.has_everything:
                    return True
                rest = payload_of(frame)
                while take_section(&rest, &section) and (section.table != SILENT_NOTE or self.heeds_silent):
                    read = <const TableReads*>find_sorted(&self.tables, sizeof(TableReads), section.table)
                    if read and touches(<Intervals>read.intervals, section.operations):
                        return True
            offset += frame_size(frame)
        self.since = position_of(log.number, offset)
        return False
