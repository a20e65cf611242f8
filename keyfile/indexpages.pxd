from keyrange.keyfile.bytes cimport Slice, u8, u64

ctypedef struct IndexPages:
    Slice data  # From the heads to the end of the samples.
    const u64* checksums
    u8* checked  # For each page, whether it has passed its checksum.

# Arrays of the index that are read together, and so become worth checking as a whole together.
ctypedef struct IndexPart:
    bint checked  # Whether all of it has passed, so that its readers need not ask for each page.
    size_t touches  # Threads race on this count, which only decides when that is tried.
    Slice data

cdef bint check_pages(IndexPages* pages, Slice data) noexcept nogil
cdef bint check_touched(IndexPages* pages, IndexPart* part, Slice data) noexcept nogil
cdef void expect_page(IndexPages* pages, const u8* address) noexcept nogil


cdef inline bint is_sound(IndexPages* pages, IndexPart* part, const void* data, size_t size) noexcept nogil:
    """Whether these bytes of `part` pass their checksums."""
    return part.checked or check_touched(pages, part, Slice(<const u8*>data, size))
