"""Keeping handles by name, since a service looks its tenant and its table up again for every request.

A kept handle is given out only after it has shown that its table is still there, and its access key too.
"""

cimport cython

from keyrange.caches cimport oldest_keys
from keyrange.limits cimport CACHED_PER_TENANT
from keyrange.tables.handle cimport encode_table_name

from weakref import ref

from keyrange.instance.engine import Engine
from keyrange.instance.fileset import tenant_tag
from keyrange.tables.handle import table_identity


cdef Py_ssize_t weight_of(entry) except -1:
    return 0 if entry is None else (<tuple>entry)[2] if type(entry) is tuple else 1


cdef class LiveCore:
    """The compiled half of LiveScope, with the tables and collections that users have opened through it."""

    def __init__(self, home, bytes prefix not None, *, bytes permit=None, bint readonly=False):
        self.home, self.prefix, self.tag = home, prefix, tenant_tag(prefix)
        self.permit, self.readonly = permit, readonly
        if permit is None and isinstance(home, Engine):
            self.only_engine = home

    cdef Handle named(self, name, keys, values, create, ttl, compress):
        """`table`, for a name as users give it."""
        cdef Handle kept = None, opened
        if type(name) is str:
            if name is self.first_name or (self.first is not None and <str>name == self.first_name):
                kept = self.first
            elif self.others is not None:
                kept = self.others.get(name)
            if kept is not None and kept.has_types(keys, values, ttl, compress) and kept.stands():
                return kept
        opened = self.table(encode_table_name(name), keys, values, create, ttl, compress)
        if kept is not None and table_identity(kept).same_table(table_identity(opened)):
            return kept
        if type(name) is not str:
            return opened
        if self.first is None or <str>name == self.first_name:
            # Freeing the old handle can let other threads run, so `kept` holds it until both fields agree.
            self.first, self.first_name = opened, name
            self.gain(kept is None)
        else:
            self.keep(name, opened)
        return opened

    def kept_collection(self, name):
        """The collection that was kept under this name, if it still stands; otherwise None."""
        cdef tuple kept = self.others.get((name,)) if self.others is not None and type(name) is str else None
        return kept[0] if kept is not None and kept[1]() else None

    def keep_collection(self, name, collection, stands, weight):
        if type(name) is str:
            self.keep((name,), (collection, stands, weight))

    cdef int keep(self, key, entry) except -1:
        cdef dict others = self.others
        if others is None:
            others = self.others = {}
        # What is let go of is freed last, since that can let other threads run.
        gone = [others.pop(key, None)]
        others[key] = entry
        self.gain(weight_of(entry) - weight_of(gone[0]))
        while self.weight > CACHED_PER_TENANT and others is self.others and len(others) > 1:
            for old in oldest_keys(others):
                gone.append(others.pop(old, None))
                self.gain(-weight_of(gone[len(gone) - 1]))
        return 0

    cdef int gain(self, Py_ssize_t weight) except -1:
        cdef TenantCache owner = None if self.owner is None else self.owner()
        self.weight += weight
        if owner is not None:
            owner.weight += weight
            owner.make_room()
        return 0

    cdef int forget(self) except -1:
        # Each handle refers to this scope, so without this only a garbage collection would free them.
        old = self.first, self.others
        self.first = self.first_name = self.others = self.owner = None
        self.weight = 0
        del old
        return 0


@cython.final
cdef class TenantCache:
    """A store's `tenants` by name. With what their scopes keep they stay within `most` handles; the oldest go first."""

    def __init__(self, Py_ssize_t most):
        self.tenants, self.scopes, self.most = {}, {}, most

    def keep(self, str name not None, tenant, LiveCore scope not None):
        """Returns the tenant to use, which is another thread's if that came first."""
        owner = ref(self)
        if self.scopes.setdefault(name, scope) is not scope:
            return self.tenants.get(name, tenant)
        self.tenants[name], scope.owner = tenant, owner
        scope.gain(1)
        return tenant

    def clear(self):
        self.evict(list(self.scopes))

    cdef int make_room(self) except -1:
        while self.weight > self.most and self.scopes:
            self.evict(oldest_keys(self.scopes))
        return 0

    cdef int evict(self, list names) except -1:
        cdef LiveCore scope
        for name in names:
            scope = self.scopes.pop(name, None)
            if scope is not None:
                self.weight -= scope.weight
                scope.owner = None
                self.tenants.pop(name, None)
                scope.forget()
        return 0
