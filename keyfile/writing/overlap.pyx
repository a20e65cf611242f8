"""One write on a thread of its own, so that the system's copying overlaps with encoding the next chunk."""

from posix.unistd cimport getpid

from keyrange.host.threads cimport pthread_join, start_thread
from keyrange.keyfile.bytes cimport contents
from keyrange.keyfile.syscalls cimport observed, start_writeback, try_write


cdef void* perform(void* argument) noexcept nogil:
    cdef PendingWrite* write = <PendingWrite*>argument
    write.error = try_write(write.fd, contents(&write.data), write.offset)
    start_writeback(write.fd, write.offset, write.data.size)
    return NULL


cdef void start_write(PendingWrite* write) noexcept nogil:
    # An observer needs the GIL, which whoever waits for the thread may hold.
    if observed() or start_thread(&write.thread, perform, write):
        perform(write)
    else:
        write.owner = getpid()


cdef int finish_write(PendingWrite* write) noexcept nogil:
    """Waits for the write, and returns 0 or its errno. A forked child has no thread to wait for."""
    if write.owner and write.owner == getpid():
        pthread_join(write.thread, NULL)
    write.owner = 0
    return write.error
