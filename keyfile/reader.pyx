"""Searching one range. Nothing outside its start and length is ever read."""

cimport cython
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memset

from keyrange.keyfile.bytes cimport (after, bytes_of, compare, compare_prefix, copy, head_of, load32, load64,
                                     out_of_memory, prefetch, round_up, slice_of, u32)
from keyrange.keyfile.checksum cimport checksum
from keyrange.keyfile.indexpages cimport check_pages, expect_page
from keyrange.keyfile.rangeformat cimport (BLOCK_CHECKSUM, BLOCK_HEADER, EXPIRY_SIZE, FORMAT_1, HEADS_PER_PAGE, NO_STOP,
                                           PAGE, PAGED_INDEX, RANGE_ALIGNMENT, ROW_OVERHEAD, TIMED, expiry_of, pages_in)
from keyrange.keyfile.readahead cimport fetch, follow, worth_fetching
from keyrange.keyfile.tuning cimport NEAR_FENCES
from keyrange.limits cimport MAX_KEY

from keyrange.keyfile.envelope import damage


cdef inline size_t first_head(const Block* block, u32 head) noexcept nogil:
    """The first row whose head is not below `head`. Written to compile without branches."""
    cdef size_t low = 0, left = block.rows, half
    while left > 1:
        half = left >> 1
        low += half & -<size_t>(load32(block.heads + 4 * (low + half - 1)) < head)
        left -= half
    return low + (load32(block.heads + 4 * low) < head)


cdef void prefetch_rows(const Block* block, Slice key, size_t lines, bint reverse) noexcept nogil:
    """Prefetches that many cache lines, from the row where the block's heads say that `key` is."""
    cdef size_t index = 0, line
    cdef Row row
    if key.size >= block.prefix.size:
        index = first_head(block, head_of(after(key, block.prefix.size)) >> 32)
    read_row(block, min(index, block.rows - 1), &row)
    for line in range(lines):
        prefetch(row.suffix.data + (-64 if reverse else 64) * line)


@cython.final
@cython.no_gc
cdef class Range:
    """One mapped range. A small index is checked on opening; each block, and each page of a large one, on first use."""

    def __init__(self, Mapping mapping not None, u64 offset, u64 length, label):
        self.mapping, self.label, self.length = mapping, label, length
        if offset > mapping.size or length > mapping.size - offset:
            self.damaged("the range runs past the end of the file")
        if length < sizeof(RangeFooter) or (offset | length) % RANGE_ALIGNMENT:
            self.damaged("the extent is not that of a range")
        self.data = mapping.data + offset
        self.read_index()
        if self.footer.masks_size:
            self.read_masks(span(self.prefix.data + self.prefix.size, self.footer.masks_size))

    def __dealloc__(self):
        free(self.checked)

    @property
    def rows(self):
        return self.footer.rows

    @property
    def live_bytes(self):
        return self.footer.live_bytes

    @property
    def tombstones(self):
        return self.footer.tombstones

    def get(self, bytes key not None):
        cdef Slice value
        return bytes_of(value) if self.find(slice_of(key), &value) == FOUND else None

    def measure(self, bytes start not None, bytes stop):
        """The live rows in [start, stop) and their bytes, from the fences and two blocks."""
        cdef Totals low, high
        self.totals_before(slice_of(start), &low)
        self.totals_before(slice_of(stop), &high)
        return high.rows - low.rows, high.bytes - low.bytes

    @property
    def is_empty(self):
        """Whether it has no row, tombstone or mask, and so says only that its table exists."""
        return not (self.rows or self.tombstones or self.masks)

    def block_offset(self, bytes key):
        """`offset_of`, with None for no bound."""
        return self.offset_of(slice_of(key))

    def verify(self):
        """Checks every checksum afresh, the order of the keys, and the index against the rows."""
        with nogil:
            self.check_index()
            self.check_rows()

    cdef int damaged(self, const char* reason) except -1 with gil:
        if callable(self.label):
            raise self.label(reason.decode())
        raise damage(f"{self.label}: {reason.decode()}")

    cdef int read_index(self) except -1 nogil:
        """Finds the arrays of the index, and checks the footer, the shared prefix and the masks."""
        cdef RangeFooter* footer = &self.footer
        cdef size_t room = self.length - sizeof(RangeFooter), page_count = 0
        memcpy(footer, self.data + room, sizeof(RangeFooter))
        if footer.layout & TIMED and room >= EXPIRY_SIZE:
            room, footer.layout = room - EXPIRY_SIZE, footer.layout & ~TIMED
            self.earliest = load64(self.data + room)
        if max(footer.blocks, footer.blocks_size, footer.fence_keys_size, footer.masks_size) > room:
            self.damaged("the footer of the range is damaged")
        if footer.layout > PAGED_INDEX:
            self.damaged("the footer of the range names an unknown layout")
        cdef bint paged = footer.layout == PAGED_INDEX
        cdef size_t heads = round_up(footer.blocks_size, 8), offsets = heads + 8 * footer.blocks
        if paged:
            heads = round_up(heads, RANGE_ALIGNMENT) + RANGE_ALIGNMENT * footer.gap
            offsets = heads + round_up(8 * footer.blocks, PAGE)
        self.fence_size = sizeof(Fence) + (BLOCK_CHECKSUM if footer.layout == FORMAT_1 else 0)
        cdef size_t fences = offsets + 8 * (footer.blocks + 1), fence_keys = fences + self.fence_size * footer.blocks
        cdef size_t prefix = fence_keys + footer.fence_keys_size
        cdef size_t filter = round_up(prefix + footer.prefix_size + footer.masks_size, 8)
        cdef size_t samples = filter + 8 * <size_t>footer.filter_words, end = samples
        if paged:
            end += 8 * pages_in(8 * footer.blocks)
            page_count = pages_in(end - heads)
        if end + 8 * page_count > room:
            self.damaged("the index does not fit its range")

        self.heads, self.offsets = <const u64*>(self.data + heads), <const u64*>(self.data + offsets)
        self.fences, self.fence_keys = self.data + fences + self.fence_size - sizeof(Fence), self.data + fence_keys
        self.prefix = span(self.data + prefix, footer.prefix_size)
        self.filter = <const u64*>(self.data + filter) if footer.filter_words else NULL
        self.search_part = IndexPart(not paged, 0, span(self.data + heads, fences - heads))
        self.fence_part = IndexPart(not paged, 0, span(self.data + fences, prefix - fences))
        self.filter_part = IndexPart(not paged, 0, span(self.data + filter, samples - filter))
        self.sample_part = IndexPart(not paged, 0, span(self.data + samples, end - samples))
        self.checked = <u8*>calloc(footer.blocks + 1 + page_count, 1)
        if self.checked == NULL:
            out_of_memory()
        if paged:
            self.pages.data, self.pages.checksums = span(self.data + heads, end - heads), <const u64*>(self.data + end)
            self.pages.checked = self.checked + footer.blocks + 1
        self.check_footer()
        if paged and not check_pages(&self.pages, span(self.prefix.data, self.prefix.size + footer.masks_size)):
            self.damaged("the index of the range fails its checksum")
        return 0

    cdef int check_footer(self) except -1 nogil:
        """Checks the footer's checksum, which covers the index too unless that is paged."""
        cdef const u8* start = self.data + self.footer.blocks_size
        cdef const u8* end = self.data + self.length - 8
        if self.footer.layout == PAGED_INDEX:
            start = <const u8*>(self.pages.checksums + pages_in(self.pages.data.size))
        fetch(span(start, end - start))
        if checksum(span(start, end - start), 0) != load64(end):
            self.damaged("the index of the range fails its checksum")
        return 0

    cdef int check_index(self) except -1 nogil:
        """Checks afresh all that follows the blocks."""
        cdef size_t at
        self.check_footer()
        if self.footer.layout != PAGED_INDEX:
            return 0
        memset(self.pages.checked, 0, pages_in(self.pages.data.size))
        cdef bint sound = check_pages(&self.pages, self.pages.data)
        self.search_part.checked = self.fence_part.checked = sound
        self.filter_part.checked = self.sample_part.checked = sound
        if not sound:
            self.damaged("the index of the range fails its checksum")
        for at in range(self.footer.blocks_size, <size_t>(self.pages.data.data - self.data)):
            if self.data[at]:
                self.damaged("the padding before the index is not zeros")
        for at in range(self.sample_part.data.size // 8):
            if load64(self.sample_part.data.data + 8 * at) != self.heads[at * HEADS_PER_PAGE]:
                self.damaged("the samples do not match the heads")
        return 0

    cdef inline int require(self, IndexPart* part, const void* data, size_t size) except -1 nogil:
        """Comes before relying on these bytes of the index."""
        if not is_sound(&self.pages, part, data, size):
            self.damaged("the index of the range fails its checksum")
        return 0

    cdef int read_masks(self, Slice encoded) except -1:
        cdef size_t start, stop, size
        self.masks = Intervals(self.mapping)
        while encoded.size:
            if encoded.size < 4:
                self.damaged("a deleted interval is cut short")
            start, stop = load16(encoded.data), load16(encoded.data + 2)
            size = 4 + start + (0 if stop == NO_STOP else stop)
            if size > encoded.size:
                self.damaged("a deleted interval is cut short")
            self.masks.add(
                span(encoded.data + 4, start),
                span(NULL, 0) if stop == NO_STOP else span(encoded.data + 4 + start, stop),
                0,
            )
            encoded = after(encoded, size)
        return 0

    cdef inline const Fence* fence(self, size_t index) except NULL nogil:
        cdef const u8* fence = self.fences + index * self.fence_size
        self.require(&self.fence_part, fence, sizeof(Fence))
        return <const Fence*>fence

    cdef int fence_key(self, size_t index, Slice* key) except -1 nogil:
        """Points `key` at a block's fence, without the range's shared prefix."""
        cdef const u8* fence = self.fences + index * self.fence_size
        cdef const u8* before = fence - self.fence_size if index else fence
        cdef u64 start = (<const Fence*>before).key_end if index else 0, end = (<const Fence*>fence).key_end
        if not start <= end <= self.footer.fence_keys_size:
            self.damaged("a fence points outside the index")
        key[0] = span(self.fence_keys + start, end - start)
        if not self.fence_part.checked:
            self.require(&self.fence_part, before, fence + sizeof(Fence) - before)
            self.require(&self.fence_part, key.data, key.size)
        return 0

    cdef ssize_t page_for(self, u64 head) except -1 nogil:
        """The last page of heads that does not start above `head`, from the samples."""
        cdef const u64* samples = <const u64*>self.sample_part.data.data
        cdef size_t low = 0, left = self.sample_part.data.size // 8, half
        while left > 1:
            half = left >> 1
            self.require(&self.sample_part, samples + low + half, 8)
            if samples[low + half] <= head:
                low += half
            left -= half
        return low

    cdef ssize_t block_for(self, Slice key) except -1 nogil:
        """The last block whose fence is not above `key`. The first block's fence is below every key."""
        cdef size_t left = self.footer.blocks, half, low, high
        cdef const u64* last = self.heads
        cdef Slice fence
        cdef int side
        if left <= 1:
            return 0
        if self.prefix.size:
            side = compare_prefix(key, self.prefix)
            if side:
                return 0 if side < 0 else left - 1
            key = after(key, self.prefix.size)
        cdef u64 head = head_of(key)
        if not self.search_part.checked:
            low = self.page_for(head) * HEADS_PER_PAGE
            last, left = self.heads + low, min(left - low, <size_t>HEADS_PER_PAGE)
            # The page of offsets is known already, so the disk can read both at once.
            expect_page(&self.pages, <const u8*>(self.offsets + low))
            self.require(&self.search_part, last, 8 * left)
        while left > NEAR_FENCES:
            half = left >> 1
            prefetch(last + (half >> 1))
            prefetch(last + half + (half >> 1))
            last += half & -<size_t>(last[half] <= head)
            left -= half
        # In a large range, each of these would be a cache miss of its own after the search.
        prefetch(self.offsets + (last - self.heads))
        prefetch(self.offsets + (last - self.heads) + 8)
        prefetch(self.offsets + (last - self.heads) + NEAR_FENCES)
        prefetch(self.checked + (last - self.heads))
        while left > 1:
            half = left >> 1
            last += half & -<size_t>(last[half] <= head)
            left -= half
        high = last - self.heads
        if last[0] != head:
            return high
        # Equal heads: widen to the left until they differ, then let the whole fence keys decide.
        half = 1
        while half < high:
            self.require(&self.search_part, self.heads + high - half, 8)
            if self.heads[high - half] != head:
                break
            half *= 2
        low = high - min(half, high)
        while low < high:
            half = (low + high + 1) >> 1
            self.fence_key(half, &fence)
            if compare(fence, key) <= 0:
                low = half
            else:
                high = half - 1
        return low

    cdef void prefetch_block(self, size_t index) noexcept nogil:
        cdef const u8* start = self.data + self.offsets[index]
        cdef int line
        for line in range(6):
            prefetch(start + 64 * line)
        # Most blocks end on another page, and translating its address takes as long as a cache miss does.
        prefetch(start + PAGE - 128)

    cdef inline int locate_block(self, size_t index, Block* block) except -1 nogil:
        """Points `block` at all its bytes, without touching them."""
        self.require(&self.search_part, self.offsets + index, 16)
        cdef u64 start = self.offsets[index], end = self.offsets[index + 1]
        if not start < end <= self.footer.blocks_size or end - start < BLOCK_HEADER + ROW_OVERHEAD:
            self.damaged("a block lies outside its range")
        block.data, block.size = self.data + start, end - start
        return 0

    cdef int check_block(self, size_t index, Block* block) except -1 nogil:
        cdef u64 stored, seed = 0
        if self.footer.layout == FORMAT_1:
            stored = load64(<const u8*>self.fence(index) - BLOCK_CHECKSUM)
        else:
            stored, seed = load64(block.data + block.size), block.data - self.data
        if checksum(span(block.data, block.size), seed) != stored:
            self.damaged("a block fails its checksum")
        self.checked[index] = True
        return 0

    cdef inline int read_block(self, size_t index, Block* block) except -1 nogil:
        """Checks a block that has been located, and reads its header."""
        if self.footer.layout != FORMAT_1:
            block.size -= BLOCK_CHECKSUM
        if not self.checked[index]:
            self.check_block(index, block)
        block.rows = load16(block.data)
        block.prefix = span(block.data + BLOCK_HEADER, load16(block.data + 2))
        block.heads = block.prefix.data + block.prefix.size
        block.slots = block.heads + 4 * block.rows
        if block.rows == 0 or BLOCK_HEADER + block.prefix.size + ROW_OVERHEAD * block.rows > block.size:
            self.damaged("a block's header does not fit it")
        return 0

    cdef int open_block(self, size_t index, Block* block) except -1 nogil:
        self.locate_block(index, block)
        if worth_fetching(index, block.size, self.checked[index]):
            fetch(span(block.data, block.size))
        return self.read_block(index, block)

    cdef int enter_block(self, size_t index, Block* block, Window* window) except -1 nogil:
        """`open_block` for a reader that may go on to the blocks beyond."""
        self.locate_block(index, block)
        if not follow(window, span(self.data, self.footer.blocks_size), block.data, block.size):
            if worth_fetching(index, block.size, self.checked[index]):
                fetch(span(block.data, block.size))
        return self.read_block(index, block)

    cdef int prefetch_row(self, size_t index, Slice key) except -1 nogil:
        cdef Block block
        self.open_block(index, &block)
        prefetch_rows(&block, key, 3, False)
        return 0

    cdef ssize_t seek_in(self, Block* block, Slice key) except -1 nogil:
        """Twice the index of the first row not below `key`, plus one if that row is `key`."""
        cdef size_t low, half, high
        cdef Row row
        cdef int side = compare_prefix(key, block.prefix)
        if side:
            return 0 if side < 0 else 2 * block.rows
        key = after(key, block.prefix.size)
        cdef u32 head = head_of(key) >> 32
        low = first_head(block, head)
        high = low
        while high < block.rows and load32(block.heads + 4 * high) == head:
            high += 1
        while low < high:
            half = (low + high) >> 1
            if not read_row(block, half, &row):
                self.damaged("a row lies outside its block")
            prefetch(row.value.data + 32)
            prefetch(row.value.data + 96)
            side = compare(row.suffix, key)
            if side == 0:
                return 2 * half + 1
            if side < 0:
                low = half + 1
            else:
                high = half
        return 2 * low

    cdef int find_in(self, size_t index, Slice key, Slice* value) except -1 nogil:
        """FOUND, GONE or ABSENT for `key` in the block `index`. Masks are for the caller to apply."""
        cdef Block block
        cdef Row row
        self.open_block(index, &block)
        cdef ssize_t place = self.seek_in(&block, key)
        if not place & 1 or not read_row(&block, place >> 1, &row):
            return ABSENT
        value[0] = row.value
        return GONE if row.deleted else FOUND

    cdef int find(self, Slice key, Slice* value) except -1 nogil:
        if self.footer.blocks == 0:
            return ABSENT
        cdef size_t index = self.block_for(key)
        self.prefetch_block(index)
        return self.find_in(index, key, value)

    cdef int totals_before(self, Slice key, Totals* totals) except -1 nogil:
        """Sets `totals` to the live rows and bytes below `key`; to those of the whole range for no bound."""
        cdef Block block
        cdef Row row
        cdef size_t index
        if key.data == NULL or self.footer.blocks == 0:
            totals[0] = Totals(self.footer.rows, self.footer.live_bytes)
            return 0
        if key.size == 0:
            totals[0] = Totals(0, 0)
            return 0
        index = self.block_for(key)
        self.open_block(index, &block)
        totals[0] = Totals(self.fence(index).rows_before, self.fence(index).bytes_before)
        for index in range(<size_t>self.seek_in(&block, key) >> 1):
            if not read_row(&block, index, &row):
                self.damaged("a row lies outside its block")
            if not row.deleted:
                totals.rows += 1
                totals.bytes += block.prefix.size + row.suffix.size + row.value.size
        return 0

    cdef ssize_t rank(self, Slice key) except -1 nogil:
        """About how many rows come before `key`; tombstones may or may not be among them."""
        cdef Block block
        if key.data == NULL or key.size == 0 or self.footer.blocks == 0:
            return self.footer.rows if key.data == NULL else 0
        cdef size_t index = self.block_for(key)
        self.open_block(index, &block)
        return min(self.fence(index).rows_before, self.footer.rows) + (self.seek_in(&block, key) >> 1)

    cdef ssize_t offset_of(self, Slice key) except -1 nogil:
        """Where in the range the block for `key` starts, from the index alone. For no bound, where the blocks end."""
        if key.data == NULL or key.size == 0 or self.footer.blocks == 0:
            return self.footer.blocks_size if key.data == NULL else 0
        cdef Block block
        self.locate_block(self.block_for(key), &block)
        return block.data - self.data

    cdef int check_rows(self) except -1 nogil:
        cdef u8[2][MAX_KEY] keys
        cdef Slice key, previous = span(NULL, 0)
        cdef u64 rows = 0, live_bytes = 0, tombstones = 0
        cdef size_t index, at
        cdef Block block
        cdef Row row
        cdef u8* whole
        cdef Window window
        memset(&window, 0, sizeof(Window))
        for index in range(self.footer.blocks):
            self.checked[index] = False
            self.enter_block(index, &block, &window)
            if self.fence(index).rows_before != rows or self.fence(index).bytes_before != live_bytes:
                self.damaged("the counts in the index do not match the rows")
            for at in range(block.rows):
                if not read_row(&block, at, &row) or block.prefix.size + row.suffix.size > MAX_KEY:
                    self.damaged("a row lies outside its block")
                whole = keys[(rows + tombstones) & 1]
                copy(whole, block.prefix)
                copy(whole + block.prefix.size, row.suffix)
                key = span(whole, block.prefix.size + row.suffix.size)
                if previous.data != NULL and compare(previous, key) >= 0:
                    self.damaged("the keys are out of order")
                if load32(block.heads + 4 * at) != head_of(row.suffix) >> 32:
                    self.damaged("a key's head does not match it")
                if (at == 0 or at == block.rows - 1) and <size_t>self.block_for(key) != index:
                    self.damaged("the fences do not lead to a key")
                if self.filter and not may_hold(self.filter, self.footer.filter_words, checksum(key, 0)):
                    self.damaged("the filter hides a key")
                previous = key
                if row.deleted:
                    tombstones += 1
                elif self.earliest and expiry_of(row.value) < self.earliest:
                    self.damaged("a row expires before the earliest time in the index")
                else:
                    rows += 1
                    live_bytes += key.size + row.value.size
        if self.footer.rows != rows or self.footer.live_bytes != live_bytes:
            self.damaged("the counts in the footer do not match the rows")
        if self.footer.tombstones != tombstones:
            self.damaged("the counts in the footer do not match the tombstones")
        return 0
