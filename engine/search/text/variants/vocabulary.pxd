"""Reading a chunk's terms in order, and the trie that vocabulary.pyx makes of them."""

from keyrange.chunks.chunk cimport Chunk
from keyrange.keyfile.bytes cimport Buffer, Slice, span
from keyrange.keyfile.cursor cimport Cursor
from keyrange.layers.layer cimport Layer
from keyrange.search.ranking.sieve cimport Sieve
from keyrange.search.text.lists cimport RowReader, StoredList
from keyrange.search.text.variants.typos cimport MOST_EDITS, Speller
from keyrange.search.tuning cimport LONGEST_WITH_TYPOS

cdef enum:
    # Of a longer term, no later letter can matter.
    DEEPEST = LONGEST_WITH_TYPOS + MOST_EDITS


cdef class TermReader:
    cdef Cursor cursor
    cdef Buffer key
    cdef size_t before_term  # How many bytes of `key` all the chunk's rows of postings start with.
    cdef RowReader row
    cdef StoredList stored  # The list of the term that it is at.
    cdef bint valid

    cdef int seek(self, Chunk chunk, Slice term) except -1
    cdef int enter_row(self) except -1
    cdef int step(self) except -1


cdef class VocabularyBuilder:
    cdef Buffer[DEEPEST + 1] levels
    cdef bytes reached  # The last term that it had added when it last looked at the clock.

    cdef int read(self, Layer entries, list chunks, Sieve sieve) except -1
    cdef bytes trie(self)


cdef inline Slice current_term(TermReader reader) noexcept:
    return span(reader.row.term, reader.row.term_size)


cdef TermReader new_term_reader(Layer entries)
cdef list near_terms(bytes vocabulary, const Speller* speller)
