"""The fields of Chunk, and the reading of its ids, which is inlined into the walks."""

from keyrange.chunks.numbers cimport Numbers, number_at
from keyrange.keyfile.bytes cimport Slice, span, u8, u32, u64
from keyrange.layers.layer cimport Layer

cdef extern from * nogil:
    int count_ones "__builtin_popcountll"(u64)
    int trailing_zeros "__builtin_ctzll"(u64)


cdef class Chunk:
    cdef readonly object listed
    cdef readonly bytes start  # What the keys of its rows start with.
    cdef readonly u32 records, variant, dead_count
    cdef readonly u32 stored_dead_count  # Without the records that are dead only by their marks.
    cdef readonly long long charge
    # A bit for each record, in whole words of 64, or NULL if none is set: whether it is dead, and whether it has moved.
    cdef u8* dead_bits
    cdef u8* moved_bits
    cdef Slice[26] parts  # Those that have been looked up, by their letter. They point into the layers' memory.
    # Set by `open_ids`. Record n's id starts at n times `shortest_id`, plus the nth of `id_excess`.
    cdef Slice ids
    cdef size_t shortest_id
    cdef Numbers id_excess
    # For the kind of index: whatever it has worked out from the live records. The copies that `without` makes share
    # it, and `last_death` tells them apart: the newest record that a copy lost, paired with the `last_death` before.
    cdef readonly dict memo
    cdef tuple last_death

    cdef Slice part(self, Layer entries, char letter) except *
    cdef Slice sized_part(self, Layer entries, char letter, size_t size) except *
    cdef Numbers column(self, Layer entries, char letter, size_t count) except *
    cdef int open_ids(self, Layer entries) except -1
    cdef ssize_t number_of(self, Slice id, size_t* start) except -2
    cdef Chunk copy(self)
    cdef int note(self, Layer entries, size_t number, bint is_move) except -1


cdef int malformed() except -1 with gil


cdef inline bint is_dead(Chunk chunk, size_t number) noexcept nogil:
    return chunk.dead_bits != NULL and chunk.dead_bits[number >> 3] >> (number & 7) & 1


cdef inline bint has_moved(Chunk chunk, size_t number) noexcept nogil:
    return chunk.moved_bits != NULL and chunk.moved_bits[number >> 3] >> (number & 7) & 1


cdef inline Slice id_at(Chunk chunk, size_t number) except * nogil:
    """The id of the record with this number, which must be below `records`. It needs `open_ids` first."""
    cdef size_t start = number * chunk.shortest_id + number_at(chunk.id_excess, number)
    cdef size_t end = (number + 1) * chunk.shortest_id + number_at(chunk.id_excess, number + 1)
    if not start <= end <= chunk.ids.size:
        malformed()
    return span(chunk.ids.data + start, end - start)
