from keyrange.keyfile.bytes cimport Buffer, u64
from keyrange.log.logreader cimport LogReader


cdef class ReadSet:
    cdef public u64 since
    cdef u64 tag  # The tenant's. Only its frames and loads' markers can conflict.
    cdef list intervals  # Keeps alive the Intervals that `tables` points to.
    cdef Buffer tables  # A TableReads for each table that was read, usable without the GIL.

    cdef int changed_by(self, LogReader log, u64 end) except -1 nogil
