"""Checking a large index a page at a time, so that a lookup reads only the pages that it uses."""

from keyrange.keyfile cimport readahead
from keyrange.keyfile.checksum cimport checksum
from keyrange.keyfile.rangeformat cimport PAGE, page_of, pages_in
from keyrange.keyfile.syscalls cimport read_ahead
from keyrange.keyfile.tuning cimport INDEX_PAGES_AT_ONCE


cdef bint check_pages(IndexPages* pages, Slice data) noexcept nogil:
    """Whether every page that has some of `data` passes its checksum, now or earlier."""
    cdef size_t start = data.data - pages.data.data, end = pages_in(start + data.size), asked = 0, page
    for page in range(start // PAGE, end if data.size else 0):
        if pages.checked[page]:
            continue
        if asked <= page < end - 1:
            asked = min(page + INDEX_PAGES_AT_ONCE, end)
            read_ahead(pages.data.data + page * PAGE, min(asked * PAGE, pages.data.size) - page * PAGE)
        if checksum(page_of(pages.data, page), page) != pages.checksums[page]:
            return False
        pages.checked[page] = True
    return True


cdef bint check_touched(IndexPages* pages, IndexPart* part, Slice data) noexcept nogil:
    """`check_pages`, for some bytes of `part`.

    After as many touches as it has pages, the rest of the part is checked too. All told, no more than one page
    is then read for each touch.
    """
    part.touches += 1
    if part.touches >= pages_in(part.data.size):
        part.touches = 0
        part.checked = check_pages(pages, part.data)
    return check_pages(pages, data)


cdef void expect_page(IndexPages* pages, const u8* address) noexcept nogil:
    """Starts reading the page of `address` if it is likely to be on the disk only."""
    cdef size_t page = (address - pages.data.data) // PAGE
    cdef Slice data = page_of(pages.data, page)
    if readahead.cold_reads_expected and not pages.checked[page]:
        read_ahead(data.data, data.size)
