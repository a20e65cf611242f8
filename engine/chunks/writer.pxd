"""The fields of ChunkWriter, and the methods that a kind of index overrides."""

from keyrange.keyfile.bytes cimport Buffer, Slice, u32

cdef enum:
    # In the place of a charge: the record has nothing for this index.
    LEFT_OUT = -2


cdef class ChunkWriter:
    cdef readonly u32 records
    cdef readonly size_t total_size  # For an index with a counter: what its records add to that.
    cdef u32 variant
    cdef Buffer ids, id_ends, charges  # The last two have a u32 for each record.
    cdef size_t shortest_id, charge

    cdef ssize_t take(self, Slice id, Slice record) except -1
    cdef size_t memory(self) noexcept
    cdef list own_parts(self)


cdef bytes column_of(const u32* values, size_t count)
