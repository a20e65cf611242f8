from libc.stdint cimport uint64_t

ctypedef struct Watched:
    const uint64_t* word
    uint64_t handled
    Watched* next


cdef class Watch:
    cdef Watched watched
    cdef object memory
    cdef object callback
    cdef object __weakref__

    cdef void unlist(self) noexcept


cdef Watch watch(const uint64_t* word, object memory, object callback)
