from posix.types cimport pid_t

from keyrange.host.threads cimport pthread_t
from keyrange.keyfile.bytes cimport Buffer, u64

ctypedef struct PendingWrite:
    bint is_sync  # Whether it syncs the file instead.
    Buffer data
    u64 offset
    int fd
    int error
    pid_t owner  # The process whose thread has yet to be joined, or 0.
    pthread_t thread


cdef void start_write(PendingWrite* write) noexcept nogil
cdef int finish_write(PendingWrite* write) noexcept nogil
