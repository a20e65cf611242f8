from cpython.object cimport PyObject, PyTypeObject

from keyrange.keyfile.bytes cimport u64
from keyrange.layers.binding cimport Binding
from keyrange.layers.dependents cimport Dependent
from keyrange.layers.finder cimport TableFinder
from keyrange.layers.loggedtable cimport MemtableLayer
from keyrange.tables.handle cimport Handle


cdef class SnapshotCore(Dependent):
    cdef readonly object engine
    cdef readonly bytes prefix
    cdef readonly u64 tag
    cdef readonly u64 position
    cdef readonly u64 offset  # The position's offset in its log.
    cdef readonly u64 clock  # The time at which it began, by which its rows expire.
    cdef readonly bint is_users
    cdef TableFinder files  # None once it has ended.
    cdef object pin
    cdef dict tables  # Its handles, by table key.
    cdef object guard
    # The key of the records of the collection that was last opened, and its definition. It spares a commit that is
    # recorded in a history looking that up again.
    cdef readonly tuple last_definition

    cdef int begin(self, engine, bytes prefix, u64 tag, bint pinned) except -1
    cpdef int hand_out(self, guard) except -1
    cdef int close(self) except -1
    cdef Handle named(self, name, keys, values, create, ttl, compress)
    cdef TableFinder open_files(self)
    cdef object identity_of(self, bytes key)
    cdef MemtableLayer stored_layer(self, bytes key, u64 table)
    cdef MemtableLayer layer_of(self, bytes key, u64 table)
    cdef int note(self, table, read) except -1
    cdef Binding binding_for(self, Handle table)
    cdef Handle handle_on(self, bytes key, identity)
    cdef Handle found(self, bytes key)
    cdef object stored_rules(self)
    cdef bint is_unchanged(self) except -1


cdef inline object uninitialised(object kind):
    """A new instance of a Python subclass of a compiled class, without the checks and the tuples of `__new__`."""
    cdef tuple no_arguments = ()
    return (<PyTypeObject*>kind).tp_new(<type>kind, <PyObject*>no_arguments, NULL)
