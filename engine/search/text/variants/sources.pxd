"""The fields of Sources."""

from keyrange.chunks.chunk cimport Chunk
from keyrange.keyfile.bytes cimport Buffer, Slice
from keyrange.layers.layer cimport Layer
from keyrange.search.ranking.sieve cimport Sieve
from keyrange.search.text.lists cimport StoredList
from keyrange.search.text.variants.typos cimport TYPO_GRADES
from keyrange.search.text.variants.vocabulary cimport TermReader
from keyrange.search.text.variants.wording cimport PackedVariant, Wording

# A variant's postings in one chunk. Only one with typos has more than the first list: each next earns a point less.
ctypedef struct VariantLists:
    bint is_known
    StoredList lists[TYPO_GRADES]

# The postings of several lists, on their way into one.
ctypedef struct Union:
    size_t lists
    StoredList first  # It is read only once a second one comes.
    Buffer postings


cdef class Sources:
    cdef Layer entries
    cdef list chunks
    cdef Wording wording
    cdef object kept
    cdef Sieve sieve  # None until the walk begins.
    cdef TermReader reader
    cdef Buffer found  # For each chunk, a VariantLists for each variant.
    cdef list owned  # The bytes of the lists that were made here.
    cdef dict near  # By a variant and the names of some chunks, what `near_terms` gave.
    cdef Union[TYPO_GRADES] unions
    cdef Buffer spare
    # The first term of the latest sequence, and its list in that chunk.
    cdef Slice last_term
    cdef Chunk last_chunk
    cdef StoredList last_list

    cdef const VariantLists* of(self, size_t place, const PackedVariant* variant) except NULL
    cdef int find_term(self, Chunk chunk, Slice term, bint is_start, StoredList* found) except -1
    cdef bytes vocabulary(self, tuple key, list group)
    cdef int find_typos(self, Chunk chunk, const PackedVariant* variant, StoredList* found) except -1
    cdef int find_sequence(self, Chunk chunk, const PackedVariant* variant, StoredList* found) except -1
    cdef int keep(self, tuple key, bytes value) except -1
    cdef int add(self, Union* merging, Chunk chunk, StoredList* stored) except -1
    cdef bytes finish(self, Union* merging, Chunk chunk, StoredList* found)
    cdef bytes listed(self, Chunk chunk, Buffer* postings, StoredList* found)
