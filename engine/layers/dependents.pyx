"""Knowing who keeps files mapped, so that they can be made to let go. A deleted file stays on the disk until then.

It does the work of a set of weak references, without allocating anything for a member. The GIL guards the links.
"""

cimport cython
from cpython.ref cimport PyObject

cdef extern from "Python.h":
    Py_ssize_t reference_count "Py_REFCNT"(PyObject*)


cdef class Dependent:
    def __dealloc__(self):
        leave(self)

    cdef int release(self) except -1:
        return 0


@cython.final
cdef class Dependents(Dependent):
    def __cinit__(self):
        self.previous = self.next = <void*>self

    def release_some(self):
        """Releases members, and returns whether any are left. The caller's loop lets other threads run in between."""
        cdef void* first
        cdef bint is_alive
        for _ in range(1024):
            first = self.next
            if first == <void*>self:
                return False
            # One that is being freed is still linked while its weak references' callbacks run.
            is_alive = reference_count(<PyObject*>first) > 0
            self.next, (<Dependent>(<Dependent>first).next).previous = (<Dependent>first).next, <void*>self
            (<Dependent>first).previous = (<Dependent>first).next = NULL
            if is_alive:
                member = <Dependent>first
                member.release()
        return True


@cython.final
cdef class Kept(Dependent):
    """A cache of one object, for Python code. Releasing it makes `value` None."""

    cdef readonly object value

    @classmethod
    def __class_getitem__(cls, _):
        return cls

    def keep(self, value, Dependents ring not None):
        replaced, self.value = self.value, value
        join(ring, self)
        del replaced

    def clear(self):
        self.release()

    cdef int release(self) except -1:
        replaced, self.value = self.value, None
        del replaced
        return 0
