"""The fields of Coder, and the parts of a chunk of vectors."""

from keyrange.keyfile.bytes cimport Buffer, Slice, round_up, u64

cdef enum:
    # The letters of the parts: the centre, as a float for each dimension; each record's bits; and its Corrections.
    CENTRE = 109
    BITS = 118
    CORRECTIONS = 119
    # The bits of this many records are interleaved by words of 64, so that vector instructions take them together.
    GROUP = 8

# With them, a query's closeness to the vector is about `offset` + `scale` × the query's product with the signs, plus a
# term that is the same for the whole chunk. `error` × the query's length is the standard error of that.
ctypedef packed struct Corrections:
    float offset
    float scale
    float error


cdef inline size_t bits_size(size_t records, size_t width) noexcept nogil:
    return round_up(records, GROUP) * (width // 8)


cdef inline size_t word_offset(size_t number, size_t word, size_t width) noexcept nogil:
    """Where in a chunk's bits this word of this record's code is."""
    return bits_size(number - number % GROUP, width) + 8 * (GROUP * word + number % GROUP)


cdef class Coder:
    cdef size_t dims, width  # The second is rounded up to whole words of bits.
    cdef int metric
    cdef Buffer memory
    cdef double* centre
    cdef double* values  # The vector that is being worked on.
    cdef double* spare
    cdef double* signs  # For each round of `rotate`, ±1/8 for each dimension, which undoes the growth in `hadamard`.

    cdef int set_centre(self, Slice stored) except -1
    cdef int read(self, Slice vector) except -1
    cdef double subtract_centre(self) noexcept
    cdef void rotate(self) noexcept
    cdef int encode(self, Slice vector, u64* words, Corrections* corrections) except -1
