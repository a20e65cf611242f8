from keyrange.keyfile.bytes cimport Slice, load64, u64
from keyrange.keyfile.reader cimport Range
from keyrange.keyfile.syscalls cimport Mapping

cdef enum:
    # In a trailer, a table's identity follows its range's offset and length.
    PLACE_SIZE = 16
    IDENTITY_SIZE = 10


cdef class OpenRange:
    cdef u64 table
    cdef Range range


cdef class OpenRanges:
    cdef Mapping contents
    cdef Range trailer
    cdef object report
    cdef dict opened
    cdef Py_ssize_t counted  # How many of `opened` are in the process's count.

    cdef bint lists(self, bytes key, Slice* identity) except -1
    cdef OpenRange listed_range(self, bytes key, u64 table, bint* listed)
    cdef OpenRange keep_open(self, bytes key, u64 offset, u64 length, u64 table)


cdef inline u64 table_id_in(Slice identity) noexcept nogil:
    """The id in an encoded identity; 0, which no table has, for the empty one that stands for a drop."""
    return load64(identity.data) if identity.size >= IDENTITY_SIZE else 0
