"""Keeping handles by name, since a service looks its tenant and its table up again for every request.

A kept handle is given out only after it has shown that its table is still there, and its access key too.
"""

cimport cython

from keyrange.caches cimport oldest_keys, remember
from keyrange.limits cimport CACHED_HANDLES, CACHED_PER_TENANT, COLLECTION_WEIGHT
from keyrange.tables.handle cimport Handle

from weakref import ref

from keyrange.checks import encode_name


cdef class HandleCache:
    """The tables and collections that users have opened through one LiveScope, which derives from this."""

    # Most tenants are asked for one table. Keeping that out of the dict spares its memory, and two cache misses.
    cdef str first_name
    cdef Handle first
    cdef dict others  # Tables by name; and by (name,), each collection with what tells whether it still stands.
    cdef Py_ssize_t weight  # What it counts for in the TenantCache.
    cdef object owner  # A weak reference to that, or None.

    def named(self, name, keys, values, create):
        """`table`, for a name as users give it."""
        cdef Handle kept = None, opened
        if type(name) is str:
            if name is self.first_name or (self.first is not None and <str>name == self.first_name):
                kept = self.first
            elif self.others is not None:
                kept = self.others.get(name)
            if kept is not None and kept.has_types(keys, values) and kept.stands():
                return kept
        opened = self.table(encode_name(name, "table"), keys, values, create)
        if kept is not None and kept._identity.same_table(opened._identity):
            return kept
        if type(name) is not str:
            return opened
        if self.first is None or <str>name == self.first_name:
            # Freeing the old handle can let other threads run, so `kept` holds it until both fields agree.
            self.first, self.first_name = opened, name
            self.gain(kept is None)
        else:
            self.keep(name, opened, 1)
        return opened

    def kept_collection(self, name):
        """The collection that was kept under this name, if it still stands; otherwise None."""
        cdef tuple kept = self.others.get((name,)) if self.others is not None and type(name) is str else None
        return kept[0] if kept is not None and kept[1]() else None

    def keep_collection(self, name, collection, stands):
        if type(name) is str:
            self.keep((name,), (collection, stands), COLLECTION_WEIGHT)

    cdef int keep(self, key, handle, Py_ssize_t weight) except -1:
        cdef dict others = self.others
        if others is None:
            others = self.others = {}
        cdef bint is_new = key not in others
        remember(others, key, handle, CACHED_PER_TENANT)
        return self.gain(min(weight * is_new, COLLECTION_WEIGHT * CACHED_PER_TENANT - self.weight))

    cdef int gain(self, Py_ssize_t weight) except -1:
        cdef TenantCache owner = None if self.owner is None else self.owner()
        if owner is not None:
            self.weight += weight
            owner.weight += weight
            owner.make_room()
        return 0

    cdef int forget(self) except -1:
        # Each handle refers to this scope, so without this only a garbage collection would free them.
        old = self.first, self.others
        self.first = self.first_name = self.others = self.owner = None
        del old
        return 0


@cython.final
cdef class TenantCache:
    """A store's `tenants` by name. With their HandleCaches they stay within CACHED_HANDLES; the oldest go first."""

    cdef readonly dict tenants
    cdef dict caches
    cdef Py_ssize_t weight
    cdef object __weakref__

    def __init__(self):
        self.tenants, self.caches = {}, {}

    def keep(self, str name not None, tenant, HandleCache cache not None):
        """Returns the tenant to use, which is another thread's if that came first."""
        cache.owner = ref(self)
        if self.caches.setdefault(name, cache) is not cache:
            cache.owner = None
            return self.tenants.get(name, tenant)
        self.tenants[name] = tenant
        cache.gain(1)
        return tenant

    def clear(self):
        self.evict(list(self.caches))

    cdef int make_room(self) except -1:
        while self.weight > CACHED_HANDLES and self.caches:
            self.evict(oldest_keys(self.caches))
        return 0

    cdef int evict(self, list names) except -1:
        cdef HandleCache cache
        for name in names:
            cache = self.caches.pop(name, None)
            if cache is not None:
                self.weight -= cache.weight
                cache.owner = None
                self.tenants.pop(name, None)
                cache.forget()
        return 0
