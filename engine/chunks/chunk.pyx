"""One chunk, with the records that are dead in it at one moment.

It holds no layer, since layers keep their chunks. So its methods are given the index's layers as `entries`, and the
caller keeps those alive while it uses what they return.
"""

cimport cython

from keyrange.chunks.numbers cimport PADDING, WIDEST, packed_size
from keyrange.chunks.tuning cimport CHUNK_RECORDS
from keyrange.keyfile.bytes cimport after, bytes_of, compare, load16, load64, slice_of
from keyrange.keyfile.reader cimport FOUND
from keyrange.layers.layer cimport Probe, lookup

from keyrange.chunks.keys import CHARGES, CHUNKS, DEAD, ID_ENDS, IDS, ListedChunk, malformed_chunk


cdef int malformed() except -1 with gil:
    raise malformed_chunk()


cdef inline size_t dead_size(Chunk chunk) noexcept:
    return (chunk.records + 63) // 64 * 8


def open_chunk(Layer entries not None, listed):
    """The chunk as it is stored. It knows of no marks."""
    cdef Chunk chunk = Chunk.__new__(Chunk)
    if not 0 < listed.records <= CHUNK_RECORDS or listed.charge >> 62:
        malformed()
    chunk.listed, chunk.start, chunk.memo = listed, CHUNKS + listed.name, {}
    chunk.records, chunk.variant, chunk.charge = listed.records, listed.variant, listed.charge
    chunk.set_dead(entries.get(chunk.start + DEAD))
    chunk.stored_dead_count = chunk.dead_count
    return chunk


@cython.final
cdef class Chunk:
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
        cdef ssize_t number = self.number_of(slice_of(id))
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
        cdef Numbers charges = self.column(entries, CHARGES[0], self.records)
        cdef size_t number, total = 0
        for number in range(self.records):
            total += 0 if is_dead(self, number) else number_at(charges, number)
        return total

    def without(self, Layer entries not None, list ids not None):
        """The chunk with these records dead too. Other threads may be reading this one, so it is left as it is."""
        cdef ssize_t number
        cdef bytearray dead = None
        cdef long long charge = self.charge
        cdef Numbers charges = self.column(entries, CHARGES[0], self.records)
        self.open_ids(entries)
        for id in ids:
            number = self.number_of(slice_of(<bytes?>id))
            if number >= 0 and not is_dead(self, number):
                if dead is None:
                    dead = bytearray(dead_size(self) if self.dead is None else self.dead)
                if not dead[number >> 3] >> (number & 7) & 1:
                    dead[number >> 3] |= 1 << (number & 7)
                    charge -= number_at(charges, number)
        if dead is None:
            return self
        cdef Chunk chunk = Chunk.__new__(Chunk)
        chunk.listed, chunk.start, chunk.memo, chunk.parts = self.listed, self.start, {}, self.parts
        chunk.records, chunk.variant, chunk.charge = self.records, self.variant, charge
        chunk.set_dead(bytes(dead))
        chunk.stored_dead_count = self.stored_dead_count
        return chunk

    cdef int set_dead(self, bytes dead) except -1:
        cdef size_t at
        if dead is None:
            return 0
        self.dead, self.dead_bits = dead, slice_of(dead).data
        if <size_t>len(dead) != dead_size(self):
            malformed()
        if self.records % 64 and load64(self.dead_bits + len(dead) - 8) >> self.records % 64:
            malformed()
        for at in range(0, dead_size(self), 8):
            if load64(self.dead_bits + at):
                self.dead_count += count_ones(load64(self.dead_bits + at))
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

    cdef ssize_t number_of(self, Slice id) except -2:
        """The number of the record with this id, dead or alive; or -1."""
        cdef size_t low = 0, high = self.records - 1, middle
        if compare(id, id_at(self, low)) < 0 or compare(id, id_at(self, high)) > 0:
            return -1
        while low < high:
            middle = (low + high) // 2
            if compare(id_at(self, middle), id) < 0:
                low = middle + 1
            else:
                high = middle
        return low if compare(id_at(self, low), id) == 0 else -1
