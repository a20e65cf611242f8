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
    CONFLICT = 1
    OTHER_LOG = 2  # The log has rotated since this journal, or this read set, last looked.
    FULL = 3
    # The store is dirty, has failed a sync or is closed; there is an error to hand over; or there is no lock yet.
    UNWELL = 4
    BUSY = 5  # Another writer has had the lock for some milliseconds.


cdef class OpenLog:
    cdef readonly LogReader reader
    cdef Descriptor file
    cdef int fd


cdef class Journal:
    cdef PageWords* words
    cdef Control control
    cdef bint sync
    cdef u64 notice_tag
    # Each use takes these two into local variables, since another thread may replace them.
    cdef readonly WriteLock lock
    cdef readonly OpenLog log
    cdef public bint attention
    cdef u64 written_at

    cdef int append_carefully(self, WriteLock lock, OpenLog log, Batch batch, ReadSet reads) except -1
    cdef int place(self, OpenLog log, Batch batch, ReadSet reads, u64* end) except -1 nogil
    cdef int place_and_unlock(self, WriteLock lock, OpenLog log, Batch batch, ReadSet reads, u64* end) except -1 nogil
    cdef bint shown_at_once(self, int outcome, Batch batch, u64 end) noexcept nogil
    cdef int show(self, WriteLock lock, OpenLog log, int outcome, Batch batch, u64 end) except -1 nogil
    cdef int write(self, OpenLog log, Frame* frame, u64 offset) noexcept nogil
    cdef int sync_to(self, WriteLock lock, OpenLog log, u64 end) except -1 nogil
    cdef int fail(self, int error, OpenLog log) except -1 with gil
    cpdef int append(self, Batch batch, ReadSet reads) except -1
