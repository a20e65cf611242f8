from keyrange.encoding.compression cimport Dictionaries
from keyrange.keyfile.bytes cimport u32, u64
from keyrange.layers.layer cimport Layer
from keyrange.layers.loggedtable cimport LoggedTable, MemtableLayer
from keyrange.layers.logindex cimport LogIndex
from keyrange.layers.memtable cimport Memtable
from keyrange.log.control cimport Control, has_moved, shared_load


cdef class Binding:
    # A lookup reads only these four, so they are kept together.
    cdef Control control  # None in a snapshot or a transaction, which never moves.
    cdef u64 position  # The latest position at which the layers are known to be the table.
    cdef u64 generation
    cdef Layer first  # The newest layer that holds anything; None if none does.

    # Catching up with other tenants' writes needs only these three more.
    cdef LogIndex index  # Of the newest log.
    cdef u64 tag
    cdef Memtable* directory  # The tenant's directory in `index`; NULL if it had none when this was made.

    cdef u32 directory_count  # Its entries at `position`. Any more mean that a table was created or dropped.
    cdef bint whole  # Whether all parts of the table have been opened. If not, only single keys may be looked up.
    cdef MemtableLayer top  # The newest layer, even if it is empty.
    cdef Dictionaries dictionaries  # Those of a compressed table, set before the binding is first used; otherwise None.

    cdef Binding advanced(self)
    cdef bint supersedes(self, Binding other) noexcept


cdef Binding new_binding(LoggedTable logged, u64 position, Control control, u64 generation, bint whole)


cdef inline bint is_current(Binding binding) noexcept:
    """Whether a read that started now would find the same layers. It keeps the GIL."""
    return binding.control is None or (
        shared_load(&binding.control.words.committed) == binding.position
        and shared_load(&binding.control.words.generation) <= binding.generation
        and not has_moved(binding.control)
    )
