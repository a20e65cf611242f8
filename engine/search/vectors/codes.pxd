"""The fields of Coder, and the parts of a chunk of vectors."""

from keyrange.keyfile.bytes cimport Buffer, Slice, u8

cdef enum:
    # The letters of the parts: the centre, as a float for each dimension; each record's bits; and its Corrections.
    CENTRE = 109
    BITS = 118
    CORRECTIONS = 119

# With them, a query's closeness to the vector is about `offset` + `scale` × the query's product with the signs, plus a
# term that is the same for the whole chunk. `error` × the query's length is the standard error of that.
ctypedef packed struct Corrections:
    float offset
    float scale
    float error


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
    cdef int encode(self, Slice vector, u8* bits, Corrections* corrections) except -1
