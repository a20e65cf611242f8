"""Finding the lists of a search's terms in each chunk. lists.pxd has their layout."""

cimport cython
from libc.stdlib cimport free
from libc.string cimport memset

from keyrange.caches cimport remember
from keyrange.chunks.chunk cimport id_at, is_dead
from keyrange.chunks.numbers cimport PADDING
from keyrange.keyfile.bytes cimport (append, compare, compare_prefix, contents, copy, extend, load64, slice_of, span,
                                     store64)
from keyrange.layers.deadspans cimport step_on
from keyrange.search.ranking.bitmap cimport IdBitmap
from keyrange.search.text.entries cimport POSTING_DETAILS, details_at

cdef enum:
    KEPT_COUNTS = 4096  # For how many terms a chunk remembers the number of live postings.


cdef inline size_t take_varint(Slice* rest) except? 0:
    cdef size_t value = 0, at = 0
    while at < min(rest.size, 5):
        value |= <size_t>(rest.data[at] & 127) << 7 * at
        at += 1
        if rest.data[at - 1] < 128:
            rest[0] = after(rest[0], at)
            return value
    return malformed()


cdef int open_row(RowReader* row, Slice value) except -1:
    if value.size < PADDING:
        malformed()
    row.rest, row.term_size = span(value.data, value.size - PADDING), 0
    return 0


cdef bint next_list(RowReader* row, StoredList* stored) except -1:
    """Reads the next term into `row`, and its list into `stored`. False at the end of the row."""
    if row.rest.size == 0:
        return False
    if row.rest.size < 2 or row.rest.data[0] > min(row.term_size, 255) or row.rest.data[1] > row.rest.size - 2:
        malformed()
    cdef size_t shared = row.rest.data[0], own = row.rest.data[1]
    # The row's padding allows a whole word to be read, which is quicker than a call.
    if own <= PADDING:
        store64(row.term + shared, load64(row.rest.data + 2))
    else:
        copy(row.term + shared, span(row.rest.data + 2, own))
    row.term_size, row.rest = shared + own, after(row.rest, 2 + own)
    cdef size_t count = take_varint(&row.rest), size = take_varint(&row.rest)
    if not 0 < count < PAST_RECORDS or size > row.rest.size:
        malformed()
    stored.count, stored.data, row.rest = count, span(row.rest.data, size), after(row.rest, size)
    return True


cdef int find_list(Cursor cursor, Slice key, Slice term, StoredList* stored) except -1:
    """`key` is the start of the keys of a chunk's rows of postings, and then `term`."""
    cdef RowReader row
    cdef int order = -1
    cursor.seek(key)
    # Only the rows of chunks that have been replaced are deleted, and those come after this chunk's.
    if cursor.valid and not cursor.deleted and not compare_prefix(cursor.key, span(key.data, key.size - term.size)):
        open_row(&row, cursor.value)
        while order < 0 and next_list(&row, stored):
            order = compare(span(row.term, row.term_size), term)
    if order:
        stored.count = 0
    return 0


cdef list deaths_since(Chunk chunk, tuple earlier, size_t most):
    """The numbers of the records that it has lost since then. None if they are too many, or that is not its past."""
    cdef list numbers = []
    cdef tuple death = chunk.last_death
    while death is not earlier:
        if death is None or <size_t>len(numbers) == most:
            return None
        number, death = death
        numbers.append(number)
    return numbers


@cython.final
cdef class TermLists:
    """The lists of some terms in all of an index's chunks. `counts` has for each term how many live records have it."""

    def __init__(self, Layer entries not None, list chunks not None, list terms not None):
        cdef Chunk chunk
        cdef size_t place, term, total, start
        cdef Cursor cursor = entries.merged(False)
        cdef Buffer key = Buffer(NULL, 0, 0)
        cdef StoredList* stored
        self.entries, self.chunks, self.terms, self.counts = entries, chunks, len(terms), []
        self.lists = <StoredList*>extend(&self.memory, len(chunks) * self.terms * sizeof(StoredList))
        memset(self.lists, 0, self.memory.size)
        try:
            for term in range(self.terms):
                total = 0
                for place in range(len(chunks)):
                    chunk, key.size = <Chunk?>chunks[place], 0
                    append(&key, slice_of(chunk.start))
                    extend(&key, 1)[0] = POSTINGS
                    start = key.size
                    append(&key, slice_of(<bytes?>terms[term]))
                    stored = self.lists + place * self.terms + term
                    find_list(cursor, contents(&key), after(contents(&key), start), stored)
                    total += self.live_postings(chunk, stored, terms[term]) if chunk.dead_count else stored.count
                self.counts.append(total)
        finally:
            free(key.data)

    def __dealloc__(self):
        free(self.memory.data)

    cdef size_t live_postings(self, Chunk chunk, StoredList* stored, term) except? 0:
        cdef ListReader reader
        cdef size_t live = stored.count, place
        cdef u32 block
        cdef tuple known = chunk.memo.get(term) if stored.count > BLOCK else None
        if known is not None and known[1] is chunk.last_death:
            return known[0]
        open_list(&reader, stored, chunk.records)
        # A search after each write would otherwise read the whole list of a common word each time.
        cdef list deaths = None if known is None else deaths_since(chunk, known[1], reader.blocks)
        if deaths is not None:
            live = known[0]
            for number in sorted(deaths):
                live -= frequency_of(&reader, number) > 0
        else:
            for block in range(reader.blocks):
                read_block(&reader, block)
                for place in range(reader.size):
                    live -= is_dead(chunk, reader.numbers[place])
        if stored.count > BLOCK:
            remember(chunk.memo, term, (live, chunk.last_death), KEPT_COUNTS)
        return live

    def add_ids(self, IdBitmap bitmap not None, size_t term):
        """Adds those of the records that have this one of the terms."""
        cdef ListReader reader
        cdef Chunk chunk
        cdef size_t index, place
        cdef u32 block
        for index in range(len(self.chunks) if term < self.terms else 0):
            chunk = self.chunks[index]
            chunk.open_ids(self.entries)
            open_list(&reader, self.lists + index * self.terms + term, chunk.records)
            for block in range(reader.blocks):
                read_block(&reader, block)
                for place in range(reader.size):
                    bitmap.add(id_at(chunk, reader.numbers[place]))


def add_loose_ids(IdBitmap bitmap not None, Layer entries not None, bytes term not None):
    cdef Cursor cursor = entries.merged(False)
    cursor.seek(slice_of(term))
    while details_at(cursor, slice_of(term)):
        if not cursor.deleted:
            bitmap.add(after(cursor.key, len(term) + POSTING_DETAILS))
        step_on(entries, cursor, span(NULL, 0))
