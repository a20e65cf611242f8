"""Thresholds of this folder's compiled code. setup.py turns them into C constants."""

# How many opened ranges a process remembers, at about 600 bytes each. Beyond that, a file keeps only the second number.
OPEN_RANGES, OPEN_RANGES_PER_FILE = 1 << 16, 2048
# A range of up to this size is prefetched whole when it is opened.
SMALL_RANGE = 2048
