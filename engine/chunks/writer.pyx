"""Writing one chunk. This has the ids; a kind of index subclasses it, and adds its own parts."""

from libc.stdlib cimport free

from keyrange.chunks.numbers cimport append_packed, append_padding, width_of
from keyrange.chunks.tuning cimport CHUNK_MEMORY, CHUNK_RECORDS
from keyrange.keyfile.bytes cimport append, bytes_of, contents, extend, slice_of, store32

from keyrange.chunks.keys import CHARGES, CHUNKS, ID_ENDS, IDS, ListedChunk, new_name


cdef bytes column_of(const u32* values, size_t count):
    """A part for `Chunk.column`."""
    cdef Buffer column = Buffer(NULL, 0, 0)
    try:
        extend(&column, 1)[0] = width_of(values, count)
        append_packed(&column, values, count, column.data[0])
        append_padding(&column)
        return bytes_of(contents(&column))
    finally:
        free(column.data)


cdef class ChunkWriter:
    def __dealloc__(self):
        free(self.ids.data)
        free(self.id_ends.data)
        free(self.charges.data)

    def add(self, bytes id not None, bytes stored not None):
        """Takes the record with the next higher id. Returns whether the chunk is full, and must take no more."""
        cdef ssize_t charge = self.take(slice_of(id), slice_of(stored))
        if charge != LEFT_OUT:
            self.shortest_id = min(self.shortest_id, <size_t>len(id)) if self.records else len(id)
            append(&self.ids, slice_of(id))
            store32(extend(&self.id_ends, 4), self.ids.size)
            store32(extend(&self.charges, 4), charge)
            self.records, self.charge = self.records + 1, self.charge + <u32>charge
        return self.is_full

    @property
    def is_full(self):
        return self.records >= CHUNK_RECORDS or self.ids.size + self.memory() >= CHUNK_MEMORY

    def finish(self):
        """The chunk's entry for the list, and its rows. It must have a record, and can be finished only once."""
        cdef u32* excess = <u32*>extend(&self.id_ends, 4) - self.records
        cdef size_t number
        listed = ListedChunk(new_name(), self.records, self.variant, self.charge, self.is_full)
        for number in range(self.records, 0, -1):
            excess[number] = excess[number - 1] - number * self.shortest_id
        excess[0] = 0
        parts = [
            (CHARGES, column_of(<u32*>self.charges.data, self.records)),
            (ID_ENDS, column_of(excess, self.records + 1)),
            (IDS, int(self.shortest_id).to_bytes(2, "little") + bytes_of(contents(&self.ids))),
            *self.own_parts(),
        ]
        start = CHUNKS + listed.name
        return listed, [(start + key, value) for key, value in parts]

    cdef ssize_t take(self, Slice id, Slice record) except -1:
        """Enters the record under the number `records`, and returns its charge; or returns LEFT_OUT."""
        return LEFT_OUT

    cdef size_t memory(self) noexcept:
        """The bytes that the subclass holds."""
        return 0

    cdef list own_parts(self):
        """The subclass's rows, with their keys from the letter on."""
        return []
