"""A write or a sync on a thread of its own, so that the system's work overlaps with encoding the next chunk."""

cimport cython
from posix.unistd cimport getpid

from keyrange.host.threads cimport pthread_join, start_thread
from keyrange.keyfile.bytes cimport contents
from keyrange.keyfile.descriptor cimport Descriptor
from keyrange.keyfile.syscalls cimport check, observed, start_writeback, try_sync, try_write


cdef void* perform(void* argument) noexcept nogil:
    cdef PendingWrite* write = <PendingWrite*>argument
    if write.is_sync:
        write.error = try_sync(write.fd)
    else:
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


@cython.final
@cython.no_gc
cdef class BackgroundSync:
    """Starts syncing `file`, which the caller may then close. For one thread."""

    cdef PendingWrite pending
    cdef Descriptor file  # Borrowed until the sync has ended.
    cdef object path

    def __init__(self, Descriptor file not None):
        self.pending.fd, self.pending.is_sync = file.borrow(), True
        self.file, self.path = file, file.path
        with nogil:
            start_write(&self.pending)

    def __dealloc__(self):
        finish_write(&self.pending)
        if self.file is not None:
            self.file.give_back()

    def wait(self):
        """Returns once the file is durable, or raises the sync's error."""
        self.close()
        check(self.pending.error, self.path)

    def close(self):
        """Waits for the sync, whatever its outcome, and lets go of the file."""
        with nogil:
            finish_write(&self.pending)
        file, self.file = self.file, None
        if file is not None:
            file.give_back()
