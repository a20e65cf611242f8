cdef class Dependent:
    # Its neighbours in a ring of Dependents, or NULL. They are not counted as references.
    cdef void* previous
    cdef void* next

    cdef int release(self) except -1


cdef class Dependents(Dependent):
    pass


cdef inline void leave(Dependent member) noexcept:
    if member.next != NULL:
        (<Dependent>member.previous).next, (<Dependent>member.next).previous = member.next, member.previous
        member.previous = member.next = NULL


cdef inline void join(Dependents ring, Dependent member) noexcept:
    """Takes `member` out of any other ring."""
    leave(member)
    member.previous, member.next = <void*>ring, ring.next
    (<Dependent>ring.next).previous = ring.next = <void*>member
