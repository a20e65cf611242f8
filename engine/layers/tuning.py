"""Thresholds of this folder's compiled code. setup.py turns them into C constants."""

# How many lookups are made together, so that their cache misses overlap.
PROBES = 32

# How many tables' identities and layers a file set remembers.
FOUND_TABLES = 4096
# How many tables an opening remembers having seen, and so need not look up in Table.meta again.
KNOWN_TABLES = 1 << 16

# A count is remembered if it had to look up more rows than this in older layers.
DEAR_COUNT = 48
# How many such counts are kept for one range or memtable.
KEPT_COUNTS = 4096
# Getting the GIL back can cost 5 ms, so only a count with more rows than this to look up gives it up.
LONG_COUNT = 20000
# A layer that is counted often remembers its totals for stretches of about the first number of rows, and up to the
# second number of those. Other threads may run each time that it has counted the third number of them.
STRETCH_ROWS, KEPT_STRETCHES, STRETCHES_PER_TURN = 64, 1 << 14, 64
# Passing over this many new entries, to update a remembered count, costs about as much as one lookup to count anew.
TALLIES_PER_LOOKUP = 16

# A read that has crossed the first number of deleted rows asks whether an earlier one has noted where they end. If it
# then has to cross the second number, it notes that itself. After the third, its caller gets a turn.
SHORT_SPAN, LONG_SPAN, LONGEST_CROSSING = 8, 32, 256
# Rows that a merge drops a block at a time are cheaper, so this many of them count as one.
DROPS_PER_STEP = 4
# How many such notes are kept for one table.
MAX_SPANS = 4096

# A memtable's masks are in levels, newest first. Each has more than this many times the intervals of the one before.
MASK_LEVEL_RATIO = 4

# The keys that a leaf of a memtable's order can hold, and that it is filled with, which leaves room for inserts.
LEAF_SIZE, LEAF_FILL = 127, 96
# The order is sorted anew, and not inserted into, once the new entries exceed a quarter of the old plus 16.
RESORT_DIVISOR, RESORT_SLACK = 4, 16
# How many rows ahead a scan of a memtable prefetches.
PREFETCH_DISTANCE = 6
# A cursor that has met this many tombstones of a memtable copies the keys of the leaves in which it meets more.
# The head of a queue, whose leaf changes between any two reads, must take fewer.
TOMBSTONES_BEFORE_COPY = 4 * SHORT_SPAN

# A count of expired rows serves from the first number of microseconds before it was made until the second after.
EXPIRIES_BEFORE, EXPIRIES_AFTER = 1_000_000, 10_000_000
# A walk that looks for expired rows lets other threads run after this many rows.
ROWS_PER_TURN = 1 << 15
# A search for expired rows looks at this many for each that it may find.
ROWS_PER_FIND = 16
# This many expired rows in a run are deleted as one range.
LONG_RUN = 32
