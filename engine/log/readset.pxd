from keyrange.keyfile.bytes cimport Buffer, u64
from keyrange.log.control cimport PageWords
from keyrange.log.logreader cimport LogReader


cdef class ReadSet:
    cdef public u64 since
    cdef readonly u64 taken_at
    cdef Buffer tags  # The tenants', in order. Only their frames and loads' markers can conflict.
    cdef bint has_everything, heeds_silent
    cdef dict intervals  # By table id. Keeps alive the Intervals that `tables` points to.
    cdef Buffer tables  # A TableReads for each table that was read, in order of id, usable without the GIL.

    cdef bint is_quiet(self, const PageWords* words) noexcept nogil
    cdef int changed_by(self, LogReader log, u64 end) except -1 nogil


cdef ReadSet any_write_after(u64 tag, u64 since)
