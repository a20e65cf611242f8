"""A vector's code: the signs of its difference from a chunk's centre, after a fixed rotation.

Without the centre, embeddings that all point one way would have the same signs. The rotation spreads a vector evenly
over the dimensions, so that each sign tells about as much, and the error of an estimate is known whatever the data.
"""

cimport cython
from libc.math cimport INFINITY, fabs, isfinite, sqrt
from libc.stdlib cimport free
from libc.string cimport memcmp, memcpy, memset

from keyrange.chunks.chunk cimport Chunk
from keyrange.chunks.writer cimport LEFT_OUT, ChunkWriter
from keyrange.keyfile.bytes cimport append, bytes_of, contents, extend, load64, slice_of, span, store64, u8, u32
from keyrange.layers.layer cimport Layer
from keyrange.limits cimport MAX_DIMS
from keyrange.records.fields cimport Field, field_at, malformed
from keyrange.search.tuning cimport CENTRE_SAMPLE, TINY_SUM
from keyrange.search.vectors.similarity cimport COSINE, L2

cdef enum:
    ROUNDS = 2
    MOST_WORDS = MAX_DIMS >> 6


cdef inline void hadamard(double* values) noexcept:
    """The Walsh-Hadamard transform of 64 numbers, two stages at a time. It makes them eight times as long."""
    cdef size_t step = 1, start, at
    cdef double a, b, c, d
    while step < 64:
        start = 0
        while start < 64:
            for at in range(start, start + step):
                a, b = values[at] + values[at + step], values[at] - values[at + step]
                c, d = values[at + 2 * step] + values[at + 3 * step], values[at + 2 * step] - values[at + 3 * step]
                values[at], values[at + step], values[at + 2 * step], values[at + 3 * step] = a + c, b + d, a - c, b - d
            start += 4 * step
        step *= 4


@cython.final
cdef class Coder:
    def __init__(self, size_t dims, int metric):
        cdef size_t index
        cdef u64 state = 0
        if not 0 < dims <= MAX_DIMS:
            malformed()
        self.dims, self.width, self.metric = dims, round_up(dims, 64), metric
        self.centre = <double*>extend(&self.memory, (3 + ROUNDS) * self.width * sizeof(double))
        memset(self.centre, 0, self.memory.size)
        self.values, self.spare = self.centre + self.width, self.centre + 2 * self.width
        self.signs = self.centre + 3 * self.width
        # Stored codes depend on these signs, so the generator can never change.
        for index in range(ROUNDS * self.width):
            state = state * 6364136223846793005ULL + 1442695040888963407ULL
            self.signs[index] = -0.125 if state >> 63 else 0.125

    def __dealloc__(self):
        free(self.memory.data)

    cdef int set_centre(self, Slice stored) except -1:
        cdef size_t index
        cdef float value = 0
        if stored.size != 4 * self.dims:
            malformed()
        for index in range(self.dims):
            memcpy(&value, stored.data + 4 * index, 4)
            self.centre[index] = value
        return 0

    cdef int read(self, Slice vector) except -1:
        """Puts it into `values`; for the cosine, at a length of 1."""
        cdef size_t index
        cdef float value = 0
        cdef double square = 0
        if vector.size != 4 * self.dims:
            malformed()
        for index in range(self.dims):
            memcpy(&value, vector.data + 4 * index, 4)
            self.values[index] = value
            square += <double>value * value
        memset(self.values + self.dims, 0, (self.width - self.dims) * sizeof(double))
        cdef double scale = 1 / sqrt(square) if square else 0
        for index in range(self.dims if self.metric == COSINE else 0):
            self.values[index] *= scale
        return 0

    cdef double subtract_centre(self) noexcept:
        """Returns the product of the centre and what is left."""
        cdef size_t index
        cdef double product = 0
        for index in range(self.dims):
            self.values[index] -= self.centre[index]
            product += self.values[index] * self.centre[index]
        return product

    cdef void rotate(self) noexcept:
        """Each round deals the dimensions out to blocks of 64, flips some signs, and mixes each block."""
        cdef size_t round, block, at, blocks = self.width // 64
        for round in range(ROUNDS):
            for block in range(blocks):
                for at in range(64):
                    self.spare[64 * block + at] = (
                        self.values[at * blocks + block] * self.signs[round * self.width + 64 * block + at]
                    )
                hadamard(self.spare + 64 * block)
            self.values, self.spare = self.spare, self.values

    cdef int encode(self, Slice vector, u64* words, Corrections* corrections) except -1:
        cdef size_t block, at
        cdef double square = 0, total = 0, value
        cdef u64 word
        self.read(vector)
        cdef double along_centre = self.subtract_centre()
        self.rotate()
        for block in range(self.width // 64):
            word = 0
            for at in range(64):
                value = self.values[64 * block + at]
                word |= <u64>(value > 0) << at
                square, total = square + value * value, total + fabs(value)
            words[block] = word
        cdef double scale = square / total if total else 0
        cdef double error = sqrt(max(0.0, self.width * scale * scale - square) / (self.width - 1))
        # For l2, closeness is minus the squared distance.
        if self.metric == L2:
            corrections[0] = Corrections(-square, 2 * scale, 2 * error)
        else:
            corrections[0] = Corrections(along_centre, scale, error)
        # Floats cannot hold the estimates of such a vector, so every search scores it exactly.
        if not isfinite(corrections.offset + corrections.scale + corrections.error) or 0 < square < TINY_SUM:
            corrections[0] = Corrections(INFINITY, 0, 0)
        return 0


@cython.final
cdef class CodesWriter(ChunkWriter):
    """Its chunks count for nothing in a tenant's usage, since a vector has no loose entry."""

    cdef Coder coder
    cdef int number
    cdef bytes fills, centre
    cdef Buffer sample  # The first vectors, which wait until their mean is known.
    cdef Buffer bits, corrections

    def __init__(self, int number, bytes fills not None, size_t dims, int metric):
        self.coder, self.number, self.fills, self.variant = Coder(dims, metric), number, fills, metric

    def __dealloc__(self):
        free(self.sample.data)
        free(self.bits.data)
        free(self.corrections.data)

    cdef size_t memory(self) noexcept:
        # It is counted twice, which keeps the row of bits well below the limit of a value.
        return 2 * (self.bits.size + self.corrections.size)

    cdef ssize_t take(self, Slice id, Slice record) except -1:
        cdef Field field
        field_at(record, slice_of(self.fills), self.number, &field)
        if field.null:
            return LEFT_OUT
        if field.data.size != 4 * self.coder.dims:
            malformed()
        if self.centre is not None:
            return self.encode(field.data)
        append(&self.sample, field.data)
        return self.settle_centre() if self.records + 1 == CENTRE_SAMPLE else 0

    cdef int encode(self, Slice vector) except -1:
        cdef u64[MOST_WORDS] words
        cdef size_t word, width = self.coder.width, number = self.corrections.size // sizeof(Corrections)
        if number % GROUP == 0:
            memset(extend(&self.bits, bits_size(1, width)), 0, bits_size(1, width))
        self.coder.encode(vector, words, <Corrections*>extend(&self.corrections, sizeof(Corrections)))
        for word in range(width // 64):
            store64(self.bits.data + word_offset(number, word, width), words[word])
        return 0

    cdef int settle_centre(self) except -1:
        cdef Coder coder = self.coder
        cdef size_t size = 4 * coder.dims, count = self.sample.size // size, each, index
        for each in range(count):
            coder.read(span(self.sample.data + each * size, size))
            for index in range(coder.dims):
                coder.centre[index] += coder.values[index] / count
        for index in range(coder.dims):
            (<float*>coder.spare)[index] = coder.centre[index]
        self.centre = bytes_of(span(<u8*>coder.spare, size))
        coder.set_centre(slice_of(self.centre))
        for each in range(count):
            self.encode(span(self.sample.data + each * size, size))
        return 0

    cdef list own_parts(self):
        if self.centre is None:
            self.settle_centre()
        return [
            (bytes([CENTRE]), self.centre),
            (bytes([BITS]), bytes_of(contents(&self.bits))),
            (bytes([CORRECTIONS]), bytes_of(contents(&self.corrections))),
        ]


@cython.final
cdef class CodesCheck:
    """A call tells whether the chunk has a record's code. The coding gives the same bits on every processor."""

    cdef Coder coder
    cdef Layer entries
    cdef Chunk chunk
    cdef int number
    cdef bytes fills
    cdef Slice bits, corrections

    def __init__(self, int number, bytes fills not None, size_t dims, Layer entries not None, Chunk chunk not None):
        self.coder, self.entries, self.chunk = Coder(dims, chunk.variant & 3), entries, chunk
        self.number, self.fills = number, fills
        self.coder.set_centre(chunk.part(entries, CENTRE))
        self.bits = chunk.sized_part(entries, BITS, bits_size(chunk.records, self.coder.width))
        self.corrections = chunk.sized_part(entries, CORRECTIONS, chunk.records * sizeof(Corrections))

    def __call__(self, u32 number, bytes stored not None):
        cdef u64[MOST_WORDS] words
        cdef size_t word
        cdef Corrections corrections
        cdef Field field
        field_at(slice_of(stored), slice_of(self.fills), self.number, &field)
        if field.null or number >= self.chunk.records:
            return False
        self.coder.encode(field.data, words, &corrections)
        for word in range(self.coder.width // 64):
            if words[word] != load64(self.bits.data + word_offset(number, word, self.coder.width)):
                return False
        return memcmp(&corrections, self.corrections.data + number * sizeof(Corrections), sizeof(Corrections)) == 0
