from cpython.pythread cimport PyThread_type_lock

from keyrange.host cimport forks
from keyrange.keyfile.bytes cimport u32, u64
from keyrange.keyfile.descriptor cimport Descriptor
from keyrange.log.control cimport Control


cdef class WriteLock:
    cdef u32* word
    cdef u32 own
    cdef u32 token
    cdef int fd
    cdef u64 depth
    cdef Descriptor file
    cdef Descriptor membership
    cdef Control control
    # Of this process's threads, one at a time syncs the log.
    cdef PyThread_type_lock syncing

    cdef int borrow(self) except -1
    cdef void give_back(self) noexcept
    cdef bint try_take(self) noexcept nogil
    cdef bint take_soon(self) noexcept nogil
    cdef void give(self) noexcept nogil


cdef inline bint is_usable(WriteLock lock) noexcept:
    return lock is not None and lock.depth == forks.depth and not lock.file.closed
