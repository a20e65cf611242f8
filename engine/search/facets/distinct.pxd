"""The fields of DistinctValues."""

from keyrange.keyfile.bytes cimport Buffer, span, u64
from keyrange.records.fields cimport Field

# The bytes of a text, or of a list of tags, are in `texts`.
ctypedef struct DistinctValue:
    u64 hash
    long long integer
    size_t start
    size_t size


cdef class DistinctValues:
    cdef size_t count
    cdef Buffer values, texts
    cdef Buffer slots  # A hash table of u32: a value's number, plus one.

    cdef ssize_t number_of(self, Field* field) except -1 nogil
    cdef int make_slots(self, size_t count) except -1 nogil


cdef inline Field value_at(DistinctValues distinct, size_t number) noexcept nogil:
    """It lasts until the next value is added."""
    cdef DistinctValue* value = <DistinctValue*>distinct.values.data + number
    return Field(False, value.integer, span(distinct.texts.data + value.start, value.size))
