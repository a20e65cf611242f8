"""Thresholds of the compiled code that reads and writes ranges. setup.py turns them into C constants."""

# A scan prefetches this many bytes ahead of its row, since the hardware starts too late for short scans.
LOOKAHEAD = 1024
# A seek prefetches this many cache lines from its row on, which a scan would otherwise wait for one by one.
SOUGHT_LINES = 10
# A cursor puts keys of up to this size together in itself, and allocates room only for longer ones.
SHORT_KEY = 64
# A merge has room in itself for this many sources, and allocates it only for more.
FEW_SOURCES = 6
# One step of a merge drops at most this many deleted rows, so that its reader still notices a long run of them.
PAIRS_AT_ONCE = 32
# After dropping some, it looks for more at this many steps. Otherwise it looks only at a tombstone.
PAIR_TRIES = 4
# Once a binary search is down to this many fences, it prefetches what it will need of their blocks.
NEAR_FENCES = 16

# Linux cuts one request for read-ahead down to the device's limit, which by default is no less than this.
READ_AHEAD_CALL = 128 << 10
# A touch that takes longer has waited for the disk. Mapping a page that is in the page cache takes less.
DISK_WAIT_NS = 15_000
# After such a wait, blocks are asked for before they are touched, until this many in a row have not waited.
COLD_READS = 16
# Otherwise lookups time one block in this many (powers of two), of those not read yet and of those that have been.
TIMED_NEW_BLOCKS = 8
TIMED_OLD_BLOCKS = 256
# A larger block is always timed, since it would be many faults.
LARGE_BLOCK = 64 << 10
# A cursor times a touch once it has come this far in order, and then at intervals that grow to LOOK_INTERVAL.
FIRST_LOOK = 16 << 10
LOOK_INTERVAL = 128 << 10
# The least and the most that a cursor reads ahead. A merge has a window for each of its inputs.
MIN_WINDOW = 16 << 10
MAX_WINDOW = 1 << 20
# A cursor that has come this far forwards hands over to the kernel's read-ahead, which it drives in steps of
# KERNEL_STEP. It takes over again KERNEL_MARGIN before the end of its range, since the kernel would not stop there.
LONG_SCAN = 512 << 10
KERNEL_STEP = 256 << 10
KERNEL_MARGIN = 2 << 20
# An index and filter of more than about this size are checksummed in pages. Smaller ones are read whole on opening.
PAGED_INDEX_SIZE = 32 << 10
# Checking many pages of an index reads this many at a time.
INDEX_PAGES_AT_ONCE = 512

# Whole, aligned writes of this size let the kernel cache the file in huge pages.
CHUNK = 2 << 20
# The size of a range's Bloom filter.
FILTER_BITS_PER_KEY = 12
# A filter is built in memory, so beyond 20 million keys it gets less exact instead of larger.
MAX_FILTER_WORDS = 4 << 20

# The radix sort leaves groups of up to this many keys to an insertion sort.
INSERTION_LIMIT = 24
# Rows that arrive in order are passed on in pieces of this size, while they are still in the processor's cache.
STREAM_CHUNK = 256 << 10
# A sorted run is only ever read from start to end, so its blocks can be large.
RUN_BLOCK_SIZE = 16384
# How many sorted rows ahead of the one being written are prefetched.
SORTED_ROWS_AHEAD = 12

# Blocks of the default size are smaller than this on average, unless some hold one large row.
USUAL_BLOCK = 4400
