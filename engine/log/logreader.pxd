from keyrange.keyfile.bytes cimport u8, u64
from keyrange.keyfile.syscalls cimport Mapping
from keyrange.log.frame cimport Frame, Puts


cdef class LogReader:
    cdef const u8* data
    cdef readonly Mapping mapping
    cdef readonly u64 number
    cdef readonly u64 salt  # Random for each log. It seeds the checksums of the frames' headers.
    cdef readonly u64 capacity  # The size of the mapping, to which the file may grow.
    cdef readonly u64 previous_end  # The offset at which the log before this one ends.
    cdef readonly str name

    cdef const Frame* header_at(self, u64 offset, u64 end) noexcept nogil
    cdef const Frame* whole_at(self, u64 offset, u64 end) noexcept nogil
    cdef const Frame* committed_at(self, u64 offset, u64 end) except NULL nogil
    cdef int add_tenants_puts(self, u64 tag, u64 offset, u64 end, Puts* puts) except -1 nogil
    cdef int damaged(self, const void* place) except -1 with gil
