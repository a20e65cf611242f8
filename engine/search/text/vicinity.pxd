"""The fields of Vicinity."""

from keyrange.chunks.chunk cimport Chunk
from keyrange.keyfile.bytes cimport u8, u32
from keyrange.layers.layer cimport Layer
from keyrange.search.ranking.shortlist cimport Shortlist
from keyrange.search.ranking.sieve cimport Sieve


cdef class Vicinity:
    cdef Sieve sieve
    cdef u32 variant  # That of the chunks which have the circle's column.
    cdef double[3] origin
    cdef double radius
    cdef Shortlist shortlist  # Only if the nearest come first.
    # Of the chunk that is being walked:
    cdef Chunk chunk
    cdef const u8* points  # NULL unless it has those of the circle's column.
    cdef float farthest  # The square of the longest chord that can make the page.

    cdef int enter(self, Chunk chunk, Layer entries, size_t most) except -1
    cdef float farthest_chord(self) noexcept
    cdef size_t drop_distant(self, u32* numbers, float* scores, size_t count) noexcept
    cdef bint offer_nearest(self) except -1
