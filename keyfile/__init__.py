"""The file format on its own: write sorted ranges to a file, get their extents back, search one.

A keyfile is ranges and a trailer that lists them. Reading goes down this list, and writing/ makes the files:

file                       A whole file: its header, its trailer, and the public Keyfile.
rangeformat, reader        The bytes of one range, and the binary search in it.
indexpages, readahead      Reading little from a cold disk: a large index by the page, and blocks before their touch.
cursor, merge, intervals   Walking a range in order, several cursors as one, and the intervals that range deletes mask.
survey                     What an interval of a range holds, and what it makes dead.
salvage                    Reading what is left of a damaged range.
bytes, checksum, envelope  What all compiled code works on, XXH3, and small structures sealed by a checksum.
fs, syscalls, descriptor   The file-system seam. Every change to a file passes through these, so tests can fail any one.
locks                      Locks between threads and processes.
filesystem, sharedmemory   What the control page needs of Linux.
tuning                     Thresholds of the compiled code, here and in writing/.
"""

from keyrange.keyfile.file import Extent, Keyfile
from keyrange.keyfile.writing.building import KeyfileWriter

__all__ = ["Extent", "Keyfile", "KeyfileWriter"]
