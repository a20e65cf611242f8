from keyrange.keyfile.bytes cimport u64
from keyrange.tables.handle cimport Handle


cdef class LiveCore:
    # Most tenants are asked for one table. Keeping that out of the dict spares its memory, and two cache misses.
    cdef str first_name
    cdef Handle first
    cdef dict others  # Tables by name; and by (name,), each collection, what tells whether it stands, and its weight.
    cdef Py_ssize_t weight  # Of all that it keeps, in handles.
    cdef object owner  # A weak reference to the TenantCache that counts it, or None.

    cdef readonly object home
    cdef readonly bytes prefix
    cdef readonly u64 tag
    cdef readonly bytes permit
    cdef readonly bint readonly
    cdef readonly object only_engine  # The engine, if it is always the same and there is no permit to check.

    cdef Handle named(self, name, keys, values, create, ttl, compress)
    cdef int keep(self, key, entry) except -1
    cdef int gain(self, Py_ssize_t weight) except -1
    cdef int forget(self) except -1


cdef class TenantCache:
    cdef readonly dict tenants
    cdef dict scopes
    cdef Py_ssize_t weight, most
    cdef object __weakref__

    cdef int make_room(self) except -1
    cdef int evict(self, list names) except -1
