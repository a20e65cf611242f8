from keyrange.keyfile.bytes cimport Buffer, Slice


cdef class Decoder:
    cdef Buffer columns
    cdef list names
    cdef bytes fills

    cdef dict decode(self, Slice record)
