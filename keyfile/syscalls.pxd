from keyrange.keyfile.bytes cimport Slice, u8, u64

# These two return 0 or an errno, so that a caller can release its locks before it raises.
cdef int try_write(int fd, Slice data, u64 offset) noexcept nogil
cdef int try_sync(int fd) noexcept nogil
cdef int check(int error, object path) except -1 nogil
cdef void start_writeback(int fd, u64 offset, u64 size) noexcept nogil
cdef void read_ahead(const u8* data, size_t size) noexcept nogil
cdef bint read_in_order(const u8* data, size_t size) noexcept nogil
cdef bint observed() noexcept nogil


cdef class Mapping:
    cdef u8* data
    cdef readonly size_t size
