from keyrange.keyfile.bytes cimport u64
from keyrange.log.control cimport Control
from keyrange.log.logfolder cimport LogFolder
from keyrange.log.writelock cimport WriteLock

# A log that the caller has open already; a number of 0 stands for none. Linux reports a failed writeback to every
# descriptor that was open at the time, but to a later one only if nobody else has been told. So it is preferred.
ctypedef struct KnownLog:
    u64 number
    int fd


cdef int sync_to(Control control, LogFolder folder, WriteLock lock, KnownLog known, u64 end) except -1 nogil
cdef int sync_header(Control control, LogFolder folder, WriteLock lock, KnownLog known, u64 number) except -1 nogil
cdef int sync_unrecorded(Control control, LogFolder folder, KnownLog known) except -1 nogil
