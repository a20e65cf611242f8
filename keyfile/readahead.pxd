from keyrange.keyfile.bytes cimport Slice, u8
from keyrange.keyfile.tuning cimport FIRST_LOOK, LARGE_BLOCK, TIMED_NEW_BLOCKS, TIMED_OLD_BLOCKS

# A cursor's read-ahead. Its positions count bytes in the cursor's direction, from that end of the blocks.
ctypedef struct Window:
    size_t origin  # Where the cursor began to move in order.
    size_t reached  # The far end of the block that it is in; 0 before the first.
    size_t due  # Once it has reached this, the window is moved on.
    size_t asked  # How far reading ahead has been asked for.
    bint cold  # Whether it has had to wait for the disk since `origin`.
    bint reverse

# Above 0 while some recent read, of any file, had to wait for the disk. Threads race on it, which a hint can bear.
cdef int cold_reads_expected

cdef void fetch(Slice data) noexcept nogil
cdef void move_window(Window* window, Slice blocks, size_t start) noexcept nogil


cdef inline bint worth_fetching(size_t index, size_t size, bint read_before) noexcept nogil:
    """Whether to `fetch` a block. Even timing costs a warm get too much, so a cold disk is noticed from a sample."""
    cdef size_t sample = TIMED_OLD_BLOCKS - 1 if read_before else TIMED_NEW_BLOCKS - 1
    return index & sample == sample or size > LARGE_BLOCK or cold_reads_expected > 0


cdef inline bint follow(Window* window, Slice blocks, const u8* block, size_t size) noexcept nogil:
    """Tells the window which of `blocks` its cursor enters. False if that is a jump, which starts it afresh."""
    cdef size_t start = blocks.data + blocks.size - block - size if window.reverse else block - blocks.data
    cdef size_t left = window.reached
    window.reached = start + size
    if left == 0 or not left <= window.reached or start > max(window.asked, left + FIRST_LOOK):
        window.origin, window.asked, window.cold = start, 0, False
        window.due = window.reached + (1 if cold_reads_expected > 0 else FIRST_LOOK)
        return False
    if window.reached >= window.due:
        move_window(window, blocks, start)
    return True
