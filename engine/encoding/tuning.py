"""Thresholds of this folder's compiled code. setup.py turns them into C constants."""

# A msgpack packer keeps its buffer, so one that has packed this many bytes is not used again.
REUSED_PACKER_SIZE = 1 << 16

# zstd's level of compression, and the size of the pieces of samples that it makes a dictionary from.
LEVEL, SEGMENT = 3, 200
# A value below the first size is not compressed. For one above the second, the GIL is given up.
SHORTEST_VALUE, LONG_VALUE = 12, 256 << 10
# How many dictionaries a process keeps digested, for reading and for writing. Digesting one again takes 5 to 100 us.
DIGESTED_READERS, DIGESTED_WRITERS = 1024, 128
# Of the zstandard package's two compiled modules, the one that exports zstd's functions.
ZSTD_LIBRARY = "zstandard._cffi"
