from keyrange.keyfile.bytes cimport u32
from keyrange.keyfile.intervals cimport Intervals
from keyrange.layers.memtable cimport Memtable

cdef size_t range_deletes_below(const Memtable* memtable, u32 bound) noexcept
cdef Intervals masks_of(const Memtable* memtable, size_t first, size_t end, Intervals older, owner)
