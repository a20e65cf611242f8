"""What a handle knows of its table, as one object whose layers never change.

Allocating a Python object can start a collection, whose finalizers can lose the GIL to a thread that rebinds the
handle. A call therefore takes the binding into a local variable and uses nothing else; the handle's own field is only a
cache.
"""

cimport cython

from keyrange.log.frame cimport DIRECTORY


cdef Binding new_binding(LoggedTable logged, u64 position, Control control, u64 generation, bint whole):
    """`control` is None for one that never moves."""
    cdef Binding binding = Binding.__new__(Binding)
    binding.control, binding.position, binding.generation, binding.whole = control, position, generation, whole
    binding.index, binding.tag = logged.index, logged.tag
    logged.index.memtable(logged.tag, DIRECTORY, &binding.directory)
    binding.directory_count = logged.index.bound(binding.directory, <u32>position)
    binding.top = logged.at(<u32>position)
    binding.first = binding.top.first()
    return binding


@cython.final
@cython.no_gc
@cython.freelist(8)
cdef class Binding:
    """All that a read needs: a table's layers in one generation. It keeps them mapped.

    `position` is the latest at which they are known to be the table. It alone may change, and only to a later one.
    """

    cdef Binding advanced(self):
        """A binding for the committed position, which may be this one; or None if the handle must be bound afresh.

        That is so after a new generation, log or control page, or once the tenant has created or dropped a table.
        Following and replaying the shared index keep the GIL. It can be lost only in making the new layer and binding,
        which leaves this one as it was.
        """
        cdef u64 position = self.control.position_in(self.generation, self.index.number)
        if not position:
            return None
        if self.index.end < <u32>position:
            self.index.walk(<u32>position)
        cdef Memtable* directory = self.directory if self.directory else self.index.existing(self.tag, DIRECTORY)
        if directory != NULL and directory.last_frame >= <u32>self.position:
            self.index.apply_pending(directory)
            if directory.count != self.directory_count:
                return None
            return derived(self, self.top.logged.at(<u32>position), position, directory)
        # Only other tenants have written. A new binding each time would cost a mixed workload a sixth of its speed. The
        # GIL has been kept since `position` was read, so no other thread can have stored a later one.
        self.position = position
        return self

    cdef bint supersedes(self, Binding other) noexcept:
        """Whether this binding is at least as new as `other`, and so may replace it in a handle.

        Positions under different control pages, as on two shards, cannot be compared, and then the answer is yes.
        """
        return self.control is not other.control or (
            self.position >= other.position and self.generation >= other.generation
        )


cdef inline Binding derived(Binding base, MemtableLayer top, u64 position, Memtable* directory):
    """A copy of `base` with another top layer, position and directory."""
    cdef Binding binding = Binding.__new__(Binding)
    binding.control, binding.generation, binding.position = base.control, base.generation, position
    binding.index, binding.tag, binding.whole = base.index, base.tag, base.whole
    binding.directory, binding.directory_count = directory, base.directory_count
    binding.top, binding.first, binding.dictionaries = top, top.first(), base.dictionaries
    return binding
