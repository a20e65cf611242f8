"""Thresholds of this folder's compiled code. setup.py turns them into C constants."""

# A frame of up to this size is written without giving up the GIL, and into space that was zeroed ahead.
SMALL_FRAME = 32 << 10
# The log is zeroed ahead of its tail in writes of the first size, and at most as far as the second.
ZERO_STEP, MAX_AHEAD = 64 << 10, 512 << 10
# Without `sync`, the kernel is asked to start writing the log out each time that it has grown by this much.
WRITEBACK_STEP = 2 << 20
# How long compiled code waits for the write lock, in nanoseconds, before it lets Python decide whether to go on.
LONGEST_LOCK_WAIT = 2_000_000
# How many random tokens for the write lock a process tries, should they be in use.
TOKEN_ATTEMPTS = 16
