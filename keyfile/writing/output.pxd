from keyrange.keyfile.bytes cimport Buffer, Slice, u8, u64
from keyrange.keyfile.descriptor cimport Descriptor
from keyrange.keyfile.syscalls cimport Mapping
from keyrange.keyfile.writing.overlap cimport PendingWrite


cdef class Output:
    cdef Buffer buffer
    cdef u64 written
    cdef int fd
    cdef object path
    cdef object folder
    cdef Descriptor file
    cdef u64 depth
    cdef Mapping mapped
    cdef bint durable
    cdef PendingWrite behind
    cdef public bint overlapped
    cdef public bint cancelled
    cdef public object progress

    cdef int use(self, Descriptor file) except -1
    cdef int require_file(self) except -1 nogil
    cdef u64 position(self) noexcept nogil
    cdef u8* claim(self, size_t size) except NULL nogil
    cdef int pad(self, size_t alignment, size_t trailing) except -1 nogil
    cdef int add(self, Slice data) except -1 nogil
    cdef int drain(self) except -1 nogil
    cdef int open_scratch(self) except -1 with gil
    cdef int spill(self, size_t size) except -1 nogil
    cdef int hand_over(self, size_t size) except -1 nogil
    cdef int read_back(self, u64 offset, Slice* data) except -1 nogil
    cdef int report(self) except -1 with gil
    cdef int map_written(self) except -1 with gil
    cdef void rewind(self, u64 offset) noexcept nogil
