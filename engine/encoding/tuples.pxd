from keyrange.keyfile.bytes cimport Slice

cpdef bytes pack_tuple(tuple elements)
cpdef tuple unpack_tuple(bytes packed)
cpdef object uuid_class()
cpdef object in_utc(moment)
cdef int utf8(str text, Slice* encoded) except -1
