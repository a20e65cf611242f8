from libc.stdint cimport uint64_t


cdef class Descriptor:
    cdef int fd
    cdef int users  # Borrows that have not been given back. Closing takes effect when there are none.
    cdef bint closed  # `close` was called, though `fd` may still be open for its users.
    cdef bint private
    cdef bint locked  # `try_lock` has taken the flock.
    cdef uint64_t depth  # The fork depth of the process that `fd` and `users` are true of.
    cdef readonly object path

    cdef bint is_open(self) noexcept
    cdef int borrow(self) except -1
    cdef void give_back(self) noexcept
    cdef void release(self) noexcept
