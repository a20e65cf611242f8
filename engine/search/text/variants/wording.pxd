"""The fields of Wording, and the scoring that the walk shares with it."""

from keyrange.keyfile.bytes cimport Buffer, Slice, compare_prefix, u8, u32, u64
from keyrange.search.ranking.criterion cimport Criterion
from keyrange.search.text.analysis.tokens cimport Tokenizer
from keyrange.search.text.variants.typos cimport Speller, points_for
from keyrange.search.text.words cimport Damping

# A Variant and a Slot of slots.py.
ctypedef struct PackedVariant:
    Slice* terms
    size_t term_count
    size_t points  # With typos, the most that it can earn.
    double share
    bint is_start
    size_t covers
    Speller* speller  # NULL unless it has typos.

ctypedef struct PackedSlot:
    PackedVariant* variants
    size_t variant_count
    double weight
    bint is_required
    bint has_other  # Whether the record that is being judged has a variant other than the first.

ctypedef struct PackedRun:
    Slice text
    Slice endings
    size_t slot

# What is highlighted from one place of a text on. A stop of 0 stands for nothing.
ctypedef struct Highlight:
    u32 start
    u32 stop
    u32 slot_stop  # That of the shortest match for the slot at hand.


cdef class Wording(Criterion):
    cdef object asked  # The Interpretation, which keeps the terms' bytes alive.
    cdef Buffer memory
    cdef PackedSlot* slots
    cdef PackedVariant* variants
    cdef size_t slot_count, variant_count
    cdef PackedRun* runs
    cdef size_t run_count
    cdef bint is_phrase, is_graded
    cdef Damping damping
    # Of the record that is being judged:
    cdef Tokenizer tokenizer
    cdef Buffer links  # See `link_places`. It is empty until that is needed.
    cdef Buffer scratch
    cdef size_t work  # The tokens that it has looked at since other threads last had a turn.

    cdef int note_pass(self) except -1 nogil
    cdef const u32* link_places(self) except NULL nogil
    cdef ssize_t last_token(self, const PackedVariant* variant, size_t first) except -2 nogil
    cdef bint has_phrase(self) except -1 nogil
    cdef int highlight_slot(self, size_t slot, Highlight* highlights, u8* finishing) except -1
    cdef bint has_run(self, Slice run, Slice endings) except -1 nogil


cdef inline bint fits(Slice wanted, bint is_start, Slice term) noexcept nogil:
    if term.size != wanted.size and not (is_start and term.size > wanted.size):
        return False
    return compare_prefix(term, wanted) == 0


cdef inline size_t points_of(const PackedVariant* variant, Slice term) noexcept nogil:
    """What the term earns as the variant's first, or 0."""
    cdef size_t hopeless = 0
    if variant.speller != NULL:
        return points_for(variant.speller, term, &hopeless)
    return variant.points * fits(variant.terms[0], variant.is_start and variant.term_count == 1, term)


cdef inline double final_score(Wording wording, u64 points, double relevance) noexcept nogil:
    """If it is graded, BM25 only decides among records with the same points. No step here can undo an order."""
    return points + (1 - 1 / (1 + relevance)) if wording.is_graded else relevance
