from keyrange.keyfile.bytes cimport u64
from keyrange.keyfile.descriptor cimport Descriptor


cdef class LogFolder:
    cdef Descriptor directory  # Callers borrow it before they give up the GIL.

    cdef int open_log(self, u64 number) noexcept nogil
    cdef int open_listing(self) noexcept nogil
    cdef int sync_listing(self, int listing) noexcept nogil
    cdef int name_as_log(self, const char* draft, u64 number) noexcept nogil
    cdef int announce_rename(self, const char* draft, const char* name) noexcept with gil
    cdef int ask_observer(self, tuple event) noexcept
