"""The fields of FacetCounter, which the walks of chunks give their matches to."""

from keyrange.chunks.chunk cimport Chunk
from keyrange.keyfile.bytes cimport Buffer, Slice, u16, u32
from keyrange.layers.layer cimport Layer
from keyrange.layers.loggedtable cimport MemtableLayer
from keyrange.limits cimport MAX_FACETS
from keyrange.records.fields cimport Field
from keyrange.search.facets.recall cimport Recall
from keyrange.search.ranking.criterion cimport Criterion
from keyrange.search.ranking.sieve cimport Sieve

ctypedef struct Facet:
    int number
    int type
    void* values  # The DistinctValues that the matches have. Of tags, those are single tags.
    Buffer counts  # A size_t for each of them.
    void* recalled_values  # The Recall's DistinctValues for the column.
    Buffer recalled_counts  # A u32 for each of its codes.
    u16* codes  # Those of `FacetCounter.chunk`.


cdef class FacetCounter(Criterion):
    cdef Facet[MAX_FACETS] facets
    cdef size_t facet_count
    cdef list owned  # Keeps alive all that `facets` and `fills` point to.
    cdef Slice fills
    cdef MemtableLayer records
    cdef Recall recall
    cdef Chunk chunk

    cdef int add(self, Facet* facet, Field* field, size_t matches) except -1 nogil
    cdef int count_numbered(self, Sieve sieve, Chunk chunk, const u32* numbers, size_t count) except -1
    cdef size_t count_recalled(self, const u32* numbers, size_t count, u32* unknown) except? 0
    cdef int count_fetched(self, Sieve sieve, const u32* numbers, size_t count) except -1


cdef FacetCounter numbered_counter(Sieve sieve, list chunks, Layer entries)
