from keyrange.keyfile.bytes cimport u64

cpdef u64 wall_clock() except 0
cpdef u64 expiry_after(u64 now, object ttl) except 0
