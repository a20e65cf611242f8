"""Thresholds of this folder's compiled code. setup.py turns them into C constants."""

# A frame of up to this size is written without giving up the GIL. If it is synced, the log is zeroed ahead of it.
SMALL_FRAME = 32 << 10
# Ahead of an unsynced frame, the log is zeroed only if the frame has at most this size.
TINY_FRAME = 512
# A batch's buffer of up to this size is kept for the next batch.
SPARE_BUFFER = 8 << 10
# A larger frame is written outside the write lock, as the first of a new log.
LARGE_FRAME = 4 << 20
# A write that has more than this of the log to check does so before it takes the write lock.
WALKED_UNDER_LOCK = 128 << 10
# The log is zeroed ahead of its tail in writes of this size.
ZERO_STEP = 64 << 10
# It is zeroed at most as far as the second size, and not at all if less than the first is likely to pay.
LEAST_AHEAD, MAX_AHEAD = 4 << 10, 512 << 10
# A job beside other writers zeroes this far. One of their writes waits for that, which must be rarer than 1 in 100.
JOB_AHEAD = 2 << 20
# The kernel is asked to start writing out unsynced frames that are not small, in steps of this size.
WRITEBACK_STEP = 2 << 20
# How many bytes a process appends for a tenant before upkeep is asked whether the tenant must slow down.
ALLOWANCE = 256 << 10
# How many such counts a process keeps. Tenants that share one are only asked about sooner.
ADMISSION_SLOTS = 256
# How long compiled code waits for the write lock, in nanoseconds, before it lets Python decide whether to go on.
LONGEST_LOCK_WAIT = 2_000_000
# How many random tokens for the write lock a process tries, should they be in use.
TOKEN_ATTEMPTS = 16
