"""The postings of a chunk, and the reading of a term's list, which is inlined into the walks.

A row of postings has the letter POSTINGS and its last term as its key. Its value is, for each term in order:
    u8 bytes shared with the term before; u8 size of the rest; the rest; varint postings; varint size; the list
and then PADDING. A list of more than BLOCK postings starts with a Skip for each block. A block is:
    u8 width of its gaps; u8 width of its frequencies; the gaps; the frequencies, each less one
where a gap is how many records lie between a posting's and the one's before.
"""

from keyrange.chunks.chunk cimport Chunk, malformed
from keyrange.chunks.numbers cimport WIDEST, Numbers, number_at, packed_size
from keyrange.keyfile.bytes cimport Buffer, Slice, after, load64, u8, u16, u32, u64
from keyrange.keyfile.cursor cimport Cursor
from keyrange.layers.layer cimport Layer

cdef enum:
    # The letters of a chunk's parts: its rows of postings, the lengths of its texts, and its records' points.
    POSTINGS = 116
    LENGTHS = 108
    POINTS = 112
    POINT_SIZE = 12  # Three floats, on the unit sphere; or NaN.
    BLOCK = 128
    PAST_RECORDS = 0x7FFFFFFF  # In the place of a record's number, after the end of a list.
    ANY_FREQUENCY = 0xFFFF
    PARTS = 16  # `padding` counts in sixteenths of a term.
    # For `find_in_block`: the size of its table, and from how many candidates on filling that pays.
    PLACES = 1 << 14
    MANY_CANDIDATES = 12

# No posting of the block scores more than a text of `length` terms would, with the term `frequency` times. That
# tells ties exactly, but is far too high where frequencies differ, so there is a second bound. BM25 ranks a term's
# postings by their sparseness, (length + padding) ÷ frequency, where the padding grows with the texts' average length.
# `sparseness` is the block's lowest, with the `padding` that the chunk's own texts gave.
ctypedef packed struct Skip:
    u32 last  # The number of its last record.
    u32 end  # Where its bytes end, counted from the first block's start.
    u16 frequency
    u16 length
    u16 padding
    u32 sparseness

ctypedef struct StoredList:
    Slice data
    u32 count  # 0 if the chunk does not have the term.

ctypedef struct ListReader:
    const Skip* skips  # NULL if there is only one block.
    Slice data  # Of the blocks.
    u32 count
    u32 blocks
    u32 records  # Of the chunk.
    u32 next_block  # The one after that in `numbers`; 0 before the first has been read.
    u32 size  # How many postings that one has.
    u32 last  # The last of its numbers.
    Numbers frequencies
    u32 numbers[BLOCK]  # Those beyond `size` are PAST_RECORDS.

# The candidates that a block has: their places among the candidates, and in the block.
ctypedef struct Hits:
    size_t count
    u32 candidates[BLOCK + 1]
    u32 places[BLOCK + 1]

# Reads through a row of postings.
ctypedef struct RowReader:
    Slice rest
    size_t term_size
    u8 term[512]


cdef class TermLists:
    cdef Layer entries
    cdef list chunks
    cdef size_t terms
    cdef Buffer memory
    cdef StoredList* lists  # For each chunk, one for each term.
    cdef readonly list counts

    cdef size_t live_postings(self, Chunk chunk, StoredList* stored, term) except? 0


cdef int open_row(RowReader* row, Slice value) except -1
cdef bint next_list(RowReader* row, StoredList* stored) except -1
cdef int find_list(Cursor cursor, Slice key, Slice term, StoredList* stored) except -1


cdef inline size_t sparseness_of(size_t frequency, size_t length, size_t padding) noexcept nogil:
    """In parts of parts, rounded down."""
    return (length * PARTS + padding) * PARTS // frequency


cdef inline int open_list(ListReader* reader, StoredList* stored, u32 records) except -1 nogil:
    reader.count, reader.blocks, reader.records = stored.count, (<size_t>stored.count + BLOCK - 1) // BLOCK, records
    reader.skips, reader.data, reader.next_block, reader.size, reader.last = NULL, stored.data, 0, 0, 0
    if stored.count > records or (reader.blocks > 1 and reader.blocks * sizeof(Skip) > stored.data.size):
        malformed()
    if reader.blocks > 1:
        reader.skips, reader.data = <const Skip*>stored.data.data, after(stored.data, reader.blocks * sizeof(Skip))
    return 0


cdef inline int read_block(ListReader* reader, u32 block) except -1 nogil:
    cdef size_t index
    decode_block(reader, block)
    for index in range(reader.size, BLOCK):
        reader.numbers[index] = PAST_RECORDS
    return 0


cdef inline int decode_block(ListReader* reader, u32 block) except -1 nogil:
    """As `read_block`, for a caller that does not search in it.

    Afterwards its numbers are sure to rise, to be below `records`, and to agree with the skips.
    """
    cdef size_t start = reader.skips[block - 1].end if block else 0, index, bit = 0
    cdef size_t size = min(<size_t>BLOCK, reader.count - <size_t>block * BLOCK)
    cdef u64 number = <u64>reader.skips[block - 1].last if block else <u64>-1
    if start + 2 > reader.data.size:
        malformed()
    cdef const u8* gaps = reader.data.data + start + 2
    cdef size_t width = reader.data.data[start], frequency_width = reader.data.data[start + 1]
    if width > WIDEST or frequency_width > WIDEST:
        malformed()
    if start + 2 + packed_size(size, width) + packed_size(size, frequency_width) > reader.data.size:
        malformed()
    cdef u64 word, mask = (<u64>1 << width) - 1
    cdef u32* numbers = reader.numbers
    index = 0
    # One load holds four narrow gaps.
    while width <= 14 and index + 4 <= size:
        word = load64(gaps + (bit >> 3)) >> (bit & 7)
        numbers[index] = number = number + 1 + (word & mask)
        numbers[index + 1] = number = number + 1 + (word >> width & mask)
        numbers[index + 2] = number = number + 1 + (word >> 2 * width & mask)
        numbers[index + 3] = number = number + 1 + (word >> 3 * width & mask)
        index, bit = index + 4, bit + 4 * width
    while index < size:
        numbers[index] = number = number + 1 + (load64(gaps + (bit >> 3)) >> (bit & 7) & mask)
        index, bit = index + 1, bit + width
    if number >= reader.records or (reader.skips != NULL and number != reader.skips[block].last):
        malformed()
    reader.frequencies = Numbers(gaps + packed_size(size, width), frequency_width)
    reader.next_block, reader.size, reader.last = block + 1, size, number
    return 0


cdef inline bint reach(ListReader* reader, u32 number) except -1 nogil:
    """Reads the first block that goes as far as `number`, if there is one. Calls must come in the order of numbers."""
    if reader.next_block and number <= reader.last:
        return True
    cdef u32 block = reader.next_block
    while reader.skips != NULL and block < reader.blocks and reader.skips[block].last < number:
        block += 1
    if block == reader.blocks:
        reader.next_block = block
        return False
    read_block(reader, block)
    return number <= reader.last


cdef inline size_t place_of(const ListReader* reader, u32 number) noexcept nogil:
    """The first place in the block with this number or a higher one, after `reach`. It has no branch to mispredict."""
    cdef size_t place = 64 * (reader.numbers[63] < number)
    place += 32 * (reader.numbers[place + 31] < number)
    place += 16 * (reader.numbers[place + 15] < number)
    place += 8 * (reader.numbers[place + 7] < number)
    place += 4 * (reader.numbers[place + 3] < number)
    place += 2 * (reader.numbers[place + 1] < number)
    return place + (reader.numbers[place] < number)


cdef inline size_t find_in_block(
    const ListReader* reader, const u32* candidates, size_t first, size_t count, u8* table, Hits* hits
) noexcept nogil:
    """Looks up the candidates from `first` on, as far as the block goes, and returns where that is. It follows `reach`.

    For many, each posting's place is put into `table`. That is never cleared, since a wrong place shows as a miss.
    """
    cdef size_t place, found = 0, index = first
    cdef u32 last = reader.last
    cdef bint by_table = (
        first + MANY_CANDIDATES < count
        and candidates[first + MANY_CANDIDATES] <= last
        and last - reader.numbers[0] < PLACES
    )
    for place in range(reader.size if by_table else 0):
        table[reader.numbers[place] % PLACES] = place
    while index < count and candidates[index] <= last and found < BLOCK:
        place = table[candidates[index] % PLACES] % BLOCK if by_table else place_of(reader, candidates[index])
        hits.candidates[found], hits.places[found] = index, place
        found += reader.numbers[place] == candidates[index]
        index += 1
    hits.count = found
    return index


cdef inline size_t frequency_at(const ListReader* reader, size_t place) noexcept nogil:
    return <size_t>number_at(reader.frequencies, place) + 1


cdef inline ssize_t frequency_of(ListReader* reader, u32 number) except -1 nogil:
    """0 if the list lacks the record. Calls must come in the order of numbers."""
    if not reach(reader, number):
        return 0
    cdef size_t place = place_of(reader, number)
    return frequency_at(reader, place) if reader.numbers[place] == number else 0
