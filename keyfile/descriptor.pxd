from libc.stdint cimport uint64_t


cdef class Descriptor:
    cdef int fd
    cdef int users
    cdef bint closed
    cdef bint private
    cdef bint locked
    cdef uint64_t depth
    cdef readonly object path

    cdef bint is_open(self) noexcept
    cdef int borrow(self) except -1
    cdef void give_back(self) noexcept
    cdef void release(self) noexcept
