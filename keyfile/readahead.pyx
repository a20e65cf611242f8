"""When to ask for bytes before they are touched. In a keyfile's mapping, a fault reads only its own page.

Asking is a system call, which costs more than a whole get from the page cache. So a touch is timed now and then,
and reading ahead starts only once one has had to wait. mincore would not do: it is a system call too, and calls
every page resident in a file that the process may not write.
"""

from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec

from keyrange.keyfile.bytes cimport u64
from keyrange.keyfile.rangeformat cimport PAGE
from keyrange.keyfile.syscalls cimport read_ahead, read_in_order
from keyrange.keyfile.tuning cimport (COLD_READS, DISK_WAIT_NS, KERNEL_MARGIN, KERNEL_STEP, LONG_SCAN, LOOK_INTERVAL,
                                      MAX_WINDOW, MIN_WINDOW)

cdef extern from * nogil:
    """
    #define touch_byte(address) ((void)*(const volatile unsigned char*)(address))
    """
    void touch_byte(const u8* address)

# A process that has just started is the likeliest to find the disk cold.
cold_reads_expected = COLD_READS


cdef inline u64 nanoseconds() noexcept nogil:
    cdef timespec now
    clock_gettime(CLOCK_MONOTONIC, &now)
    return <u64>now.tv_sec * 1_000_000_000 + now.tv_nsec


cdef inline bint waits_for(const u8* address, u64 since) noexcept nogil:
    """Touches `address`, and tells whether the time from `since` is that of a read from the disk."""
    touch_byte(address)
    return nanoseconds() - since > DISK_WAIT_NS


cdef void fetch(Slice data) noexcept nogil:
    """Comes before reading all of `data`, so that its pages arrive from the disk together and not one by one."""
    global cold_reads_expected
    if <size_t>data.data % PAGE + data.size <= PAGE:
        return
    cdef int expected = cold_reads_expected
    cdef u64 began = nanoseconds()
    if expected:
        read_ahead(data.data, data.size)
    # The pages at either end may be there for a neighbour's sake.
    if waits_for(data.data + data.size // 2, began):
        cold_reads_expected = COLD_READS
        if not expected:
            read_ahead(data.data, data.size)
    elif expected:
        cold_reads_expected = expected - 1


cdef inline const u8* byte_at(Window* window, Slice blocks, size_t position) noexcept nogil:
    return blocks.data + (blocks.size - 1 - position if window.reverse else position)


cdef void move_window(Window* window, Slice blocks, size_t start) noexcept nogil:
    """Reads ahead of the block at `start`, in proportion to the way come, so that a short scan wastes little."""
    cdef size_t come = window.reached - window.origin, ahead, stop
    if not window.cold:
        window.cold = waits_for(byte_at(window, blocks, min(window.reached + PAGE, blocks.size) - 1), nanoseconds())
        # An interrupt can pass for a wait, and a warm scan that asks for all its pages takes twice as long.
        if window.cold and come >= LONG_SCAN:
            ahead = min(window.reached + LOOK_INTERVAL, blocks.size) - 1
            window.cold = waits_for(byte_at(window, blocks, ahead), nanoseconds())
        if not window.cold:
            window.due = window.reached + min(come, <size_t>LOOK_INTERVAL)
            return
    start, stop = max(start, window.asked), window.reached + KERNEL_STEP
    if come >= LONG_SCAN and not window.reverse and stop + KERNEL_MARGIN <= blocks.size:
        if stop <= start or read_in_order(blocks.data + start, stop - start):
            window.due = window.asked = max(start, stop)
            return
    ahead = min(max(2 * come, <size_t>MIN_WINDOW), <size_t>MAX_WINDOW)
    stop = min(window.reached + ahead, blocks.size)
    if start < stop:
        read_ahead(byte_at(window, blocks, stop - 1 if window.reverse else start), stop - start)
        window.asked = stop
    window.due = window.reached + ahead // 2
