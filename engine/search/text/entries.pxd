"""The layout of a loose posting, and the classes that it puts a term's frequency in."""

from keyrange.keyfile.bytes cimport Slice, compare_prefix, u8
from keyrange.keyfile.cursor cimport Cursor
from keyrange.records.fields cimport malformed

cdef enum:
    # Between the term and the id of a posting: a zero, the frequency's class, and the text's length.
    POSTING_DETAILS = 4
    # A frequency's rank, which is 255 less its class, is below this, so the ranks fit the bits of a u32.
    CLASSES = 32
    # Each frequency up to this has a class of its own.
    EXACT_FREQUENCIES = 4


cdef inline u8 class_of(size_t frequency) noexcept nogil:
    """A posting's byte for a frequency. 1 to 4 have a class each, then each doubling has; higher ones sort first."""
    cdef int rank = 1
    while highest_in(255 - rank) < frequency:
        rank += 1
    return 255 - rank


cdef inline size_t highest_in(u8 frequency_class) noexcept nogil:
    cdef int rank = 255 - frequency_class
    return rank if rank <= EXACT_FREQUENCIES else <size_t>1 << min(rank - 2, 40)


cdef inline const u8* details_at(Cursor cursor, Slice term) except? NULL:
    """The POSTING_DETAILS bytes of the loose posting at the cursor; NULL if the cursor is past the term's postings."""
    if not cursor.valid or compare_prefix(cursor.key, term) or cursor.key.size <= term.size:
        return NULL
    cdef const u8* details = cursor.key.data + term.size
    if details[0]:
        return NULL
    if cursor.key.size < term.size + POSTING_DETAILS or not 0 < 255 - details[1] < CLASSES:
        malformed()
    return details
