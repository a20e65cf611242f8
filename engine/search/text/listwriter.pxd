"""Writing one term's list, as lists.pxd lays it out."""

from libc.string cimport memcpy

from keyrange.chunks.numbers cimport Numbers, append_packed, number_at, width_of
from keyrange.keyfile.bytes cimport Buffer, extend, u8, u32
from keyrange.limits cimport MAX_TEXT_LENGTH
from keyrange.search.text.lists cimport ANY_FREQUENCY, BLOCK, Skip, sparseness_of

# `owner` is a record's number.
ctypedef struct Posting:
    u32 owner
    u32 frequency


cdef inline int write_list(
    Buffer* target, const Posting* postings, size_t count, Numbers lengths, size_t padding
) except -1 nogil:
    """Replaces what `target` has. `lengths` are those of all the chunk's texts."""
    cdef size_t blocks = (count + BLOCK - 1) // BLOCK, skips = blocks * sizeof(Skip) if blocks > 1 else 0
    cdef size_t block, index, size
    cdef u32[BLOCK] gaps, repeats
    cdef u32 following = 0
    cdef u8* widths
    cdef Skip skip
    target.size = 0
    extend(target, skips)
    for block in range(blocks):
        size = min(<size_t>BLOCK, count - block * BLOCK)
        for index in range(size):
            gaps[index], repeats[index] = postings[index].owner - following, postings[index].frequency - 1
            following = postings[index].owner + 1
        widths = extend(target, 2)
        widths[0], widths[1] = width_of(gaps, size), width_of(repeats, size)
        append_packed(target, gaps, size, width_of(gaps, size))
        append_packed(target, repeats, size, width_of(repeats, size))
        if skips:
            skip = skip_for(postings, size, lengths, padding)
            skip.last, skip.end = following - 1, target.size - skips
            memcpy(target.data + block * sizeof(Skip), &skip, sizeof(Skip))
        postings += size
    return 0


cdef inline Skip skip_for(const Posting* postings, size_t count, Numbers lengths, size_t padding) noexcept nogil:
    """A score rises with the frequency, and with the frequency ÷ the length. The bound has the best of both."""
    cdef size_t index, own, most = 0, length = <u32>-1, sparseness = <u32>-1, shortest = <u32>-1
    for index in range(count):
        most = max(most, <size_t>postings[index].frequency)
    for index in range(count):
        own = number_at(lengths, postings[index].owner)
        # In short texts nearly all postings have one frequency. Of those only the shortest is worth the divisions.
        if postings[index].frequency == most:
            shortest = min(shortest, own)
        else:
            sparseness = min(sparseness, sparseness_of(postings[index].frequency, own, padding))
            length = min(length, own * most // postings[index].frequency)
    length = min(length, shortest, <size_t>MAX_TEXT_LENGTH)
    sparseness = min(sparseness, sparseness_of(most, shortest, padding))
    return Skip(0, 0, min(most, <size_t>ANY_FREQUENCY), length, padding, sparseness)
