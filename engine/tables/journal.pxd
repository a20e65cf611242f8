from cpython.pythread cimport PyThread_type_lock

from keyrange.keyfile.bytes cimport u64
from keyrange.tables.batch cimport Batch
from keyrange.tables.control cimport Control, Words
from keyrange.tables.frame cimport Frame
from keyrange.tables.logreader cimport LogReader
from keyrange.tables.readset cimport ReadSet

cpdef enum Outcome:
    DONE = 0
    CONFLICT = 1
    OTHER_LOG = 2  # The log has rotated since this journal, or this read set, last looked.
    FULL = 3
    UNWELL = 4  # The store is dirty, has failed a sync or is closed, or there is an error to hand over.


cdef class OpenLog:
    cdef readonly LogReader reader
    cdef readonly int fd


cdef class Journal:
    cdef Words* words
    cdef Control control
    cdef PyThread_type_lock writing
    cdef PyThread_type_lock syncing
    cdef int lock_fd
    cdef bint sync
    cdef public OpenLog log
    cdef public bint attention
    cdef readonly bint has_written

    cdef bint try_lock(self) noexcept nogil
    cdef int lock(self) except -1 nogil
    cdef void unlock(self) noexcept nogil
    cdef int place(self, OpenLog log, Batch batch, ReadSet reads, u64* end) except -1 nogil
    cdef int place_and_unlock(self, OpenLog log, Batch batch, ReadSet reads, u64* end) except -1 nogil
    cdef int write(self, OpenLog log, Frame* frame, u64 offset) noexcept nogil
    cdef int sync_to(self, OpenLog log, u64 end) except -1 nogil
    cpdef int append(self, Batch batch, ReadSet reads) except -1
