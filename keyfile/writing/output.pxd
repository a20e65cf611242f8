from keyrange.keyfile.bytes cimport Buffer, Slice, u8, u64
from keyrange.keyfile.descriptor cimport Descriptor
from keyrange.keyfile.syscalls cimport Mapping
from keyrange.keyfile.writing.overlap cimport PendingWrite


cdef class Output:
    cdef Buffer buffer  # What follows the first `written` bytes, and has not gone to the file yet.
    cdef u64 written
    cdef int fd  # -1 until a nameless file has been made, and after closing.
    cdef object path
    cdef object folder
    cdef Descriptor file
    cdef u64 depth  # The fork depth of the process that is writing.
    cdef Mapping mapped  # What `read_back` last mapped.
    cdef bint durable  # The file was given, and will be synced, so its writeback is started early.
    cdef PendingWrite behind  # The chunk that a second thread may be writing.
    cdef public bint overlapped  # Whether full chunks are written on a second thread.
    cdef public bint cancelled  # Any thread may set this, to make the next write to the file raise ClosedError.
    cdef public object progress  # None, or called with `written` after each `spill`.
    # Once the file has `limit` bytes, cutting.pxd ends the range and calls `on_full(offset, length, bound)`, which must
    # `switch` to another file. The keys from `bound` on go there.
    cdef public u64 limit
    cdef public object on_full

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
