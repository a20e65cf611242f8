from keyrange.keyfile.bytes cimport Slice, u64

cdef u64 checksum(Slice data, u64 seed) noexcept nogil
