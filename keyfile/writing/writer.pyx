"""Writing ranges from rows in key order. rangeformat.pxd has the bytes."""

cimport cython
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from keyrange.keyfile.bytes cimport (after, append, contents, copy, extend, head_of, load64, round_up, shared_prefix,
                                     span, store16, store32, store64, u8, u32)
from keyrange.keyfile.checksum cimport checksum
from keyrange.keyfile.intervals cimport Interval
from keyrange.keyfile.rangeformat cimport (BLOCK_CHECKSUM, BLOCK_HEADER, DELETED, EXPIRY_SIZE, NEVER, NO_STOP, PAGE,
                                           PAGED_INDEX, RANGE_ALIGNMENT, ROW_OVERHEAD, TIMED, WHOLE_INDEX, Fence,
                                           expiry_of, filter_bits, filter_word, page_of, pages_in)
from keyrange.keyfile.tuning cimport FILTER_BITS_PER_KEY, MAX_FILTER_WORDS, PAGED_INDEX_SIZE

from keyrange.checks import require_block_size

ctypedef struct StagedRow:
    u32 start
    u32 key_size
    u32 value_size
    bint deleted

# Spooled for each finished block, followed by its fence key.
ctypedef packed struct BlockNote:
    u64 offset
    u64 key_size
    Fence fence


cdef inline const BlockNote* next_note(const BlockNote* note) noexcept nogil:
    return <const BlockNote*>(<const u8*>(note + 1) + note.key_size)


cdef inline Slice note_key(const BlockNote* note, size_t shared) noexcept nogil:
    """The block's fence key, without the `shared` bytes that all the range's keys start with."""
    return after(span(<const u8*>(note + 1), note.key_size), min(shared, note.key_size))


@cython.final
cdef class RangeWriter:
    """Writes one range after another. An index too large for memory is spooled in `folder`."""

    def __init__(self, Output output not None, folder, Py_ssize_t block_size):
        require_block_size(block_size)
        self.output, self.folder, self.block_size = output, folder, block_size
        self.block_notes, self.hashes = Output(folder), Output(folder)

    def __dealloc__(self):
        free(self.staged.data)
        free(self.staged_rows.data)
        free(self.first_key.data)
        free(self.last_key.data)
        free(self.filter.data)
        free(self.page_array.data)

    def close(self):
        self.output.close()
        self.block_notes.close()
        self.hashes.close()

    cdef void begin(self, bint filtered) noexcept nogil:
        self.start, self.filtered, self.earliest = self.output.position(), filtered, NEVER
        memset(&self.footer, 0, sizeof(RangeFooter))
        self.staged.size = self.staged_rows.size = self.staged_size = self.first_key.size = 0
        self.block_notes.rewind(0)
        self.hashes.rewind(0)

    cdef int add(self, Slice key, Slice value, bint deleted) except -1 nogil:
        """Adds a row or a tombstone. Keys must ascend strictly."""
        cdef size_t size = key.size + value.size
        if self.staged_size and self.staged_size + size + ROW_OVERHEAD > self.block_size:
            self.write_block()
        (<StagedRow*>extend(&self.staged_rows, sizeof(StagedRow)))[0] = StagedRow(
            self.staged.size, key.size, value.size, deleted
        )
        cdef u8* target = extend(&self.staged, size)
        copy(target, key)
        copy(target + key.size, value)
        self.staged_size += size + ROW_OVERHEAD
        if self.filtered:
            store64(self.hashes.claim(8), checksum(key, 0))
        return 0

    cdef int write_block(self) except -1 nogil:
        cdef StagedRow* rows = <StagedRow*>self.staged_rows.data
        cdef size_t count = self.staged_rows.size // sizeof(StagedRow), index, size
        cdef Slice first = span(self.staged.data, rows[0].key_size)
        cdef Slice last = span(self.staged.data + rows[count - 1].start, rows[count - 1].key_size)
        cdef size_t shared = shared_prefix(first, last)
        for index in range(count):
            # Only a forged input, with its keys out of order, has a shorter key between those two.
            shared = min(shared, rows[index].key_size)
        cdef size_t heads = BLOCK_HEADER + shared, slots = heads + 4 * count, at = slots + 4 * count, gap = 0
        cdef const u8* suffix
        cdef BlockNote note
        note.offset = self.output.position() - self.start
        note.fence.rows_before, note.fence.bytes_before = self.footer.rows, self.footer.live_bytes
        if self.staged_size > self.block_size:
            # One oversized row. Its suffix is empty, so this aligns its value, for callers that compute on it in place.
            gap = round_up(note.offset + at, RANGE_ALIGNMENT) - note.offset - at
        cdef u8* block = self.output.claim(at + gap + self.staged.size - count * shared + BLOCK_CHECKSUM)
        store16(block, count)
        store16(block + 2, shared)
        copy(block + BLOCK_HEADER, span(first.data, shared))
        memset(block + at, 0, gap)
        at += gap
        for index in range(count):
            suffix, size = self.staged.data + rows[index].start + shared, rows[index].key_size - shared
            store32(block + heads + 4 * index, head_of(span(suffix, size)) >> 32)
            store16(block + slots + 4 * index, at)
            store16(block + slots + 4 * index + 2, size | (DELETED if rows[index].deleted else 0))
            size += rows[index].value_size
            copy(block + at, span(suffix, size))
            at += size
            if rows[index].deleted:
                self.footer.tombstones += 1
            else:
                self.footer.rows += 1
                self.footer.live_bytes += shared + size
        for index in range(count if self.timed else 0):
            suffix = self.staged.data + rows[index].start + rows[index].key_size
            self.earliest = min(self.earliest, expiry_of(span(suffix, rows[index].value_size)))
        # The seed keeps a sound block from passing in the place of another.
        store64(block + at, checksum(span(block, at), note.offset))

        # The fence is the shortest start of the first key that is above the block before.
        note.key_size = 0
        if self.footer.blocks:
            note.key_size = min(shared_prefix(contents(&self.last_key), first) + 1, first.size)
        else:
            append(&self.first_key, first)
        self.block_notes.add(span(<u8*>&note, sizeof(BlockNote)))
        self.block_notes.add(span(first.data, note.key_size))
        self.footer.blocks += 1
        self.last_key.size = self.staged.size = self.staged_rows.size = self.staged_size = 0
        return append(&self.last_key, last)

    cdef int write_fences(self) except -1 nogil:
        """Writes the heads, block offsets, fences and fence keys, a pass over the notes for each; then the prefix."""
        cdef Slice notes
        cdef Fence fence
        cdef const BlockNote* note
        cdef size_t shared = 0, part, _
        if self.footer.blocks > 1:
            shared = shared_prefix(contents(&self.first_key), contents(&self.last_key))
        self.block_notes.read_back(0, &notes)
        for part in range(4):
            note = <const BlockNote*>notes.data
            for _ in range(self.footer.blocks):
                if part == 0:
                    store64(self.output.claim(8), head_of(note_key(note, shared)))
                elif part == 1:
                    store64(self.output.claim(8), note.offset)
                elif part == 2:
                    self.footer.fence_keys_size += note_key(note, shared).size
                    fence = note.fence
                    fence.key_end = self.footer.fence_keys_size
                    memcpy(self.output.claim(sizeof(Fence)), &fence, sizeof(Fence))
                else:
                    self.output.add(note_key(note, shared))
                note = next_note(note)
            if part == 0 and self.footer.layout == PAGED_INDEX:
                self.output.pad(PAGE, 0)
            elif part == 1:
                store64(self.output.claim(8), self.footer.blocks_size)
        self.footer.prefix_size = shared
        return self.output.add(span(self.first_key.data, shared))

    cdef int write_masks(self, Intervals masks) except -1 nogil:
        cdef Interval* mask
        cdef size_t index
        cdef u8* sizes
        for index in range(masks.count):
            mask, sizes = masks.at(index), self.output.claim(4)
            store16(sizes, mask.start.size)
            store16(sizes + 2, NO_STOP if mask.stop.data == NULL else mask.stop.size)
            self.output.add(mask.start)
            self.output.add(mask.stop)
            self.footer.masks_size += 4 + mask.start.size + mask.stop.size
        return 0

    cdef size_t filter_words(self) noexcept nogil:
        if not self.filtered:
            return 0
        return min(self.hashes.position() // 8 * FILTER_BITS_PER_KEY // 64 + 1, <size_t>MAX_FILTER_WORDS)

    cdef int write_filter(self) except -1 nogil:
        cdef Slice hashes
        cdef size_t index
        cdef u64 hash
        self.hashes.read_back(0, &hashes)
        cdef size_t words = self.filter_words()
        self.filter.size = 0
        cdef u64* filter = <u64*>extend(&self.filter, 8 * words)
        memset(filter, 0, 8 * words)
        for index in range(hashes.size // 8):
            hash = load64(hashes.data + 8 * index)
            filter[filter_word(hash, words)] |= filter_bits(hash)
        self.footer.filter_words = words
        return self.output.add(contents(&self.filter))

    cdef int write_pages(self, u64 heads) except -1 nogil:
        """Writes the samples and the page checksums of the index that starts at `heads` in the output."""
        cdef Slice index
        cdef size_t page
        self.page_array.size = 0
        self.output.read_back(heads, &index)
        for page in range(pages_in(8 * self.footer.blocks)):
            append(&self.page_array, span(index.data + page * PAGE, 8))
        self.output.add(contents(&self.page_array))
        self.page_array.size = 0
        self.output.read_back(heads, &index)
        for page in range(pages_in(index.size)):
            store64(extend(&self.page_array, 8), checksum(page_of(index, page), page))
        return self.output.add(contents(&self.page_array))

    cdef int finish(self, Intervals masks) except -1 nogil:
        cdef Slice covered
        if self.staged_size:
            self.write_block()
        cdef u64 covered_from = self.output.position()
        self.footer.blocks_size = covered_from - self.start
        # A block's note is as large as its entries in the index.
        cdef bint paged = self.block_notes.position() + 8 * self.filter_words() > PAGED_INDEX_SIZE
        self.footer.layout = PAGED_INDEX if paged else WHOLE_INDEX
        self.output.pad(PAGE if paged else 8, 0)
        cdef u64 heads = self.output.position()
        self.footer.gap = (heads - covered_from) // RANGE_ALIGNMENT
        self.write_fences()
        if masks is not None:
            self.write_masks(masks)
        self.output.pad(8, 0)
        if self.filtered:
            self.write_filter()
        if paged:
            self.write_pages(heads)
            covered_from = self.output.position()
        self.output.pad(RANGE_ALIGNMENT, sizeof(RangeFooter) + (EXPIRY_SIZE if self.timed else 0))
        if self.timed:
            self.footer.layout |= TIMED
            store64(self.output.claim(EXPIRY_SIZE), self.earliest)
        self.output.add(span(<u8*>&self.footer, sizeof(RangeFooter) - 8))
        self.output.read_back(covered_from, &covered)
        self.footer.checksum = checksum(covered, 0)
        store64(self.output.claim(8), self.footer.checksum)
        return 0
