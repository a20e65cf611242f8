from keyrange.host cimport forks
from keyrange.keyfile.bytes cimport u32, u64
from keyrange.keyfile.descriptor cimport Descriptor
from keyrange.log.control cimport Control
from keyrange.log.syncturns cimport SyncTurns


cdef class WriteLock:
    cdef u32* word  # The control page's `write_lock`.
    cdef u32 own  # Where the lock is a flock, this word keeps the process's threads apart.
    cdef u32 token  # Stands for this process in `word`, and is the offset of the byte that it keeps locked in `file`.
    cdef int fd
    cdef u64 depth  # The fork depth of the process that it belongs to.
    cdef Descriptor file
    cdef Descriptor membership
    cdef Control control
    # Of this process's threads, one at a time syncs the log.
    cdef SyncTurns syncs

    cdef int borrow(self) except -1
    cdef void give_back(self) noexcept
    cdef bint try_take(self) noexcept nogil
    cdef bint take_soon(self) noexcept nogil
    cdef void give(self) noexcept nogil


cdef inline bint is_usable(WriteLock lock) noexcept:
    """False for None, for a parent process's lock, and once the store is closed."""
    return lock is not None and lock.depth == forks.depth and not lock.file.closed
