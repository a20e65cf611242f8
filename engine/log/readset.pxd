from keyrange.keyfile.bytes cimport Buffer, u64
from keyrange.log.logreader cimport LogReader


cdef class ReadSet:
    cdef public u64 since
    cdef u64 tag
    cdef list intervals
    cdef Buffer tables

    cdef int changed_by(self, LogReader log, u64 end) except -1 nogil
