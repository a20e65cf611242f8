from keyrange.keyfile.bytes cimport u32, u64
from keyrange.layers.layer cimport Layer
from keyrange.layers.loggedtable cimport MemtableLayer
from keyrange.layers.logindex cimport LogIndex
from keyrange.layers.memtable cimport Memtable
from keyrange.log.control cimport Control, has_moved, shared_load


cdef class Binding:
    # A lookup reads only these.
    cdef Control control  # None in a snapshot or a transaction, which never moves.
    cdef u64 position
    cdef u64 generation
    cdef Layer first

    # Catching up with other tenants' writes reads only these.
    cdef LogIndex index
    cdef u64 tag
    cdef Memtable* directory  # The tenant's in `index`; NULL if it had none when this was made.

    cdef u32 directory_count
    cdef MemtableLayer top

    cdef Binding advanced(self)
    cdef Binding under(self, LogIndex writes)
    cdef bint supersedes(self, Binding other) noexcept


cdef inline bint is_current(Binding binding) noexcept:
    """Whether a read that started now would find the same."""
    return binding.control is None or (
        shared_load(&binding.control.words.committed) == binding.position
        and shared_load(&binding.control.words.generation) <= binding.generation
        and not has_moved(binding.control)
    )
