"""One chunk, with the records that are dead in it at one moment.

It holds no layer, since layers keep their chunks. So its methods are given the index's layers as `entries`, and the
caller keeps those alive for as long as it uses the chunk, which remembers where in them its parts lie.
"""

cimport cython
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from keyrange.chunks.numbers cimport PADDING, WIDEST, packed_size
from keyrange.chunks.tuning cimport CHUNK_RECORDS
from keyrange.keyfile.bytes cimport after, bytes_of, compare, load16, load64, resized, slice_of
from keyrange.keyfile.reader cimport FOUND
from keyrange.layers.layer cimport Probe, lookup

from keyrange.chunks.keys import CHARGES, CHUNKS, DEAD, ID_ENDS, IDS, ListedChunk, malformed_chunk

cdef char charges_letter = CHARGES[0]


cdef int malformed() except -1 with gil:
    raise malformed_chunk()


cdef inline size_t dead_size(Chunk chunk) noexcept:
    return (chunk.records + 63) // 64 * 8


cdef u8* new_bits(Chunk chunk, const u8* source) except NULL:
    cdef void* bits = resized(NULL, dead_size(chunk))
    return <u8*>(memset(bits, 0, dead_size(chunk)) if source == NULL else memcpy(bits, source, dead_size(chunk)))


cdef int read_dead(Chunk chunk, Slice dead) except -1:
    cdef size_t at
    if dead.size != dead_size(chunk):
        malformed()
    if chunk.records % 64 and load64(dead.data + dead.size - 8) >> chunk.records % 64:
        malformed()
    chunk.dead_bits = new_bits(chunk, dead.data)
    for at in range(0, dead.size, 8):
        if load64(dead.data + at):
            chunk.dead_count += count_ones(load64(dead.data + at))
    chunk.stored_dead_count = chunk.dead_count
    return 0


def open_chunk(Layer entries not None, listed):
    """The chunk as it is stored. It knows of no marks."""
    cdef Chunk chunk = Chunk.__new__(Chunk)
    if not 0 < listed.records <= CHUNK_RECORDS or listed.charge >> 62:
        malformed()
    chunk.listed, chunk.start, chunk.memo = listed, CHUNKS + listed.name, {}
    chunk.records, chunk.variant, chunk.charge = listed.records, listed.variant, listed.charge
    if (dead := entries.get(chunk.start + DEAD)) is not None:
        read_dead(chunk, slice_of(<bytes>dead))
    return chunk


@cython.final
cdef class Chunk:
    def __dealloc__(self):
        free(self.dead_bits)
        free(self.moved_bits)

    @property
    def dead(self):
        """As its row has them."""
        return None if self.dead_bits == NULL else bytes_of(span(self.dead_bits, dead_size(self)))

    @property
    def has_moves(self):
        return self.moved_bits != NULL

    @property
    def live_count(self):
        return self.records - self.dead_count

    def relisted(self):
        """Its entry for a new list, which goes with its present `dead`."""
        if self.charge < 0:
            malformed()
        return ListedChunk(self.listed.name, self.records, self.variant, self.charge, self.listed.is_full)

    def live_number(self, Layer entries not None, bytes id not None):
        """The record's number, or None unless it is alive here."""
        self.open_ids(entries)
        cdef size_t start = 0
        cdef ssize_t number = self.number_of(slice_of(id), &start)
        return None if number < 0 or is_dead(self, number) else number

    def live_ids(self, Layer entries not None):
        """Yields them in order."""
        cdef size_t number
        self.open_ids(entries)
        for number in range(self.records):
            if not is_dead(self, number):
                yield bytes_of(id_at(self, number))

    def live_charges(self, Layer entries not None):
        """What `charge` should be."""
        cdef Numbers charges = self.column(entries, charges_letter, self.records)
        cdef size_t number, total = 0
        for number in range(self.records):
            total += 0 if is_dead(self, number) else number_at(charges, number)
        return total

    def has_moved(self, u32 number):
        return number < self.records and has_moved(self, number)

    def without(self, Layer entries not None, list ids not None, bint are_moves=False):
        """The chunk with these records dead too, or moved. This one stays as it is, for other threads."""
        cdef Chunk chunk = self
        cdef ssize_t number
        cdef size_t start = 0
        self.open_ids(entries)
        for id in ids:
            number = self.number_of(slice_of(<bytes?>id), &start)
            if number >= 0 and not is_dead(chunk, number) and not (are_moves and has_moved(chunk, number)):
                if chunk is self:
                    chunk = self.copy()
                    chunk.memo, chunk.last_death = self.memo, self.last_death
                chunk.note(entries, number, are_moves)
                if not are_moves:
                    chunk.last_death = number, chunk.last_death
        return chunk

    def for_other_layers(self):
        """A copy that has forgotten where its parts lie, since it outlives the layers that it was read from."""
        cdef Chunk chunk = self.copy()
        memset(chunk.parts, 0, sizeof(chunk.parts))
        chunk.memo = {}
        return chunk

    cdef Chunk copy(self):
        cdef Chunk chunk = Chunk.__new__(Chunk)
        chunk.listed, chunk.start, chunk.parts = self.listed, self.start, self.parts
        chunk.records, chunk.variant, chunk.charge = self.records, self.variant, self.charge
        chunk.dead_count, chunk.stored_dead_count = self.dead_count, self.stored_dead_count
        chunk.dead_bits = NULL if self.dead_bits == NULL else new_bits(self, self.dead_bits)
        chunk.moved_bits = NULL if self.moved_bits == NULL else new_bits(self, self.moved_bits)
        return chunk

    cdef int note(self, Layer entries, size_t number, bint is_move) except -1:
        """Makes the record dead, or moved. Only for a chunk that no other thread has yet."""
        if is_dead(self, number):
            return 0
        cdef u8** bits = &self.moved_bits if is_move else &self.dead_bits
        if not is_move:
            self.charge -= number_at(self.column(entries, charges_letter, self.records), number)
        if bits[0] == NULL:
            bits[0] = new_bits(self, NULL)
        bits[0][number >> 3] |= 1 << (number & 7)
        self.dead_count += not is_move
        return 0

    cdef Slice part(self, Layer entries, char letter) except *:
        """The value of its row with this lower-case letter, which must be there."""
        cdef Probe probe
        if self.parts[letter - c"a"].data == NULL:
            key = self.start + bytes_of(span(<const u8*>&letter, 1))
            probe.key, probe.hash = slice_of(key), 0
            if lookup(<void*>entries, &probe) != FOUND:
                malformed()
            self.parts[letter - c"a"] = probe.value
        return self.parts[letter - c"a"]

    cdef Slice sized_part(self, Layer entries, char letter, size_t size) except *:
        cdef Slice stored = self.part(entries, letter)
        if stored.size != size:
            malformed()
        return stored

    cdef Numbers column(self, Layer entries, char letter, size_t count) except *:
        """A part that is the width of its numbers, and then `count` of them."""
        cdef Slice stored = self.part(entries, letter)
        if not stored.size or stored.data[0] > WIDEST:
            malformed()
        if stored.size != 1 + packed_size(count, stored.data[0]) + PADDING:
            malformed()
        return Numbers(stored.data + 1, stored.data[0])

    cdef int open_ids(self, Layer entries) except -1:
        if self.ids.data != NULL:
            return 0
        cdef Slice stored = self.part(entries, IDS[0])
        if stored.size < 2:
            malformed()
        self.id_excess, self.shortest_id = self.column(entries, ID_ENDS[0], self.records + 1), load16(stored.data)
        self.ids = after(stored, 2)
        return 0

    cdef ssize_t number_of(self, Slice id, size_t* start) except -2:
        """The number of the record with this id, dead or alive; or -1.

        `start` is 0 at first, and is kept from call to call. With it, ids that come in order are found in a few steps.
        """
        cdef size_t low = start[0], high = self.records - 1, middle, step = 1
        if compare(id, id_at(self, high)) > 0:
            return -1
        if compare(id, id_at(self, low)) < 0:
            if low == 0:
                return -1
            low, high = 0, low
        while low and low + step < high and compare(id_at(self, low + step), id) < 0:
            low, step = low + step, 2 * step
        high = min(high, low + step) if low else high
        while low < high:
            middle = (low + high) // 2
            if compare(id_at(self, middle), id) < 0:
                low = middle + 1
            else:
                high = middle
        if compare(id_at(self, low), id) == 0:
            start[0] = low
            return low
        start[0] = low - 1 if low else 0
        return -1
