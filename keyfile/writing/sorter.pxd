from keyrange.keyfile.bytes cimport Buffer, Slice, u8
from keyrange.keyfile.writing.writer cimport RangeWriter


cdef class Sorter:
    cdef readonly RangeWriter writer
    cdef RangeWriter run_writer  # Writes the sorted runs to a nameless file.
    cdef list runs  # The (offset, length) of each run, oldest first.
    cdef u8* arena  # The waiting rows, each a key and its value, in `used` of `capacity` bytes.
    cdef size_t used
    cdef size_t capacity
    cdef size_t memory  # The budget for the arena and the items together.
    cdef Buffer items  # An Item for each waiting row. Its payload is the value's size, or TOMBSTONE.
    cdef Buffer previous  # The last key, while `ascending`.
    cdef bint ascending  # Every key so far was above the one before.
    cdef bint streaming  # Some rows have gone straight to `writer`.
    cdef bint filtered  # Whether the range gets a Bloom filter.
    cdef readonly size_t rows  # Added since `begin`, counting repeated keys.
    cdef size_t size  # The bytes of their keys and values, tombstones aside.
    # Once `rows` or `size` is above its mark, `check` is called.
    cdef size_t rows_mark, size_mark
    cdef object check

    cdef int add(self, Slice key, Slice value) except -1
    cdef int take_stock(self) except -1
    cdef list read_runs(self)
    cdef int join_runs(self) except -1
    cdef int make_room(self, size_t size) except -1
    cdef int drain(self, RangeWriter writer) except -1 nogil
    cdef int write_run(self) except -1
    cdef int evict_stream(self) except -1
