from libc.stdint cimport uint64_t

# The part of a Watch that the looking thread reads without the GIL, as a node of a linked list.
ctypedef struct Watched:
    const uint64_t* word
    uint64_t handled  # The value of the word at which the owner has nothing left to do.
    long long not_before  # No callback is made before this time, in nanoseconds of the monotonic clock.
    bint rests_in_children  # It does not have the thread started in a forked child before `resume_watching`.
    bint is_urgent  # Somebody is waiting for it, so it is looked at URGENT_LOOKS_PER_SECOND times.
    Watched* next


cdef class Watch:
    cdef Watched watched
    cdef object memory  # Keeps the word mapped.
    cdef object callback
    cdef object __weakref__

    cdef void unlist(self) noexcept


cdef Watch watch(const uint64_t* word, object memory, object callback)
