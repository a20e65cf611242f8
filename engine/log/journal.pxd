from keyrange.keyfile.bytes cimport u64
from keyrange.keyfile.descriptor cimport Descriptor
from keyrange.log.batch cimport Batch
from keyrange.log.control cimport Control, PageWords
from keyrange.log.frame cimport Frame
from keyrange.log.logreader cimport LogReader
from keyrange.log.readset cimport ReadSet
from keyrange.log.writelock cimport WriteLock

cpdef enum Outcome:
    DONE = 0
    CONFLICT = 1  # A newer frame touches the read set, or a table was dropped after the batch's `checked_at`.
    OTHER_LOG = 2  # The log has rotated since this journal, or this read set, last looked.
    FULL = 3  # The frame does not fit in the log.
    # The page is dirty, has moved or lacks room on the disk; a sync has failed; `attention` is set; or this process has
    # no usable WriteLock yet.
    UNWELL = 4
    BUSY = 5  # Another writer has had the lock for some milliseconds.


cdef class OpenLog:
    cdef readonly LogReader reader
    cdef Descriptor file
    cdef int fd


cdef class Journal:
    cdef PageWords* words
    cdef Control control
    cdef bint sync  # Whether an append syncs its frame before it makes it visible.
    cdef u64 notice_tag
    # Another thread may replace these two whenever the GIL is lost, so each call takes them into local variables.
    cdef readonly WriteLock lock
    cdef readonly OpenLog log
    cdef public bint attention  # Makes `append` refuse: the store is closed, or has a background error to raise.
    cdef u64 written_at  # One more than the fork depth of the process that last appended; 0 if none has.

    cdef int append_carefully(self, WriteLock lock, OpenLog log, Batch batch, ReadSet reads) except -1
    cdef int place(self, OpenLog log, Batch batch, ReadSet reads, u64* end) except -1 nogil
    cdef int place_and_unlock(self, WriteLock lock, OpenLog log, Batch batch, ReadSet reads, u64* end) except -1 nogil
    cdef bint shown_at_once(self, int outcome, Batch batch, u64 end) noexcept nogil
    cdef int show(self, WriteLock lock, OpenLog log, int outcome, Batch batch, u64 end) except -1 nogil
    cdef int write(self, OpenLog log, Frame* frame, u64 offset) noexcept nogil
    cdef int sync_to(self, WriteLock lock, OpenLog log, u64 end) except -1 nogil
    cdef int fail(self, int error, OpenLog log) except -1 with gil
    cpdef int append(self, Batch batch, ReadSet reads) except -1
