"""The declarations of decoder.pyx."""

from keyrange.keyfile.bytes cimport Buffer, Slice
from keyrange.records.fields cimport Field


cdef class Decoder:
    cdef Buffer columns  # A Wanted for each of `names`.
    cdef readonly list names
    cdef dict blank
    cdef bytes fills  # A stored record with the values of columns that an older record lacks.

    cdef dict decode(self, Slice record)


cdef object value_of(int type, Field* field)
