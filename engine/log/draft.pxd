from keyrange.keyfile.bytes cimport u64
from keyrange.keyfile.descriptor cimport Descriptor
from keyrange.log.batch cimport Batch
from keyrange.log.frame cimport LogHeader


cdef class LogDraft:
    cdef Descriptor file
    cdef bytes name
    cdef const char* c_name  # Points into `name`.
    cdef LogHeader header
    cdef Batch batch  # The log's first frame; None if it starts empty.
    cdef u64 follows  # The number of the log that this one is to seal; 0 if it may follow any.
    cdef u64 size  # Of the file, once it has its header.
    cdef u64 last_checksum  # That of the first frame, or 0.

    cdef int write_frame(self, int fd) noexcept nogil
    cdef int write_header(self, u64 tail) noexcept nogil
    cdef int write_stamp(self, u64* last_stamp) noexcept nogil
