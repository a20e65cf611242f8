from libc.stdint cimport uint64_t

# How many forks lie between the first process and this one. State stamped with another number is a parent's.
cdef uint64_t depth
# How many children this process has forked.
cdef uint64_t children

cdef void close_in_children(int fd, bint wanted) noexcept nogil
cdef void before_fork() noexcept nogil
cdef bint is_forking_in_python() noexcept nogil
cdef bint has_gil() noexcept nogil
cdef void enter_python() noexcept nogil
cdef void leave_python() noexcept nogil
cdef void step_aside() noexcept nogil
cdef void nap(double seconds) noexcept nogil
