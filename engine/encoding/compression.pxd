from keyrange.keyfile.bytes cimport Buffer, Slice, u8

# A compressed table's value has a byte before it that says how it is stored. Any other number is a dictionary's.
cdef enum:
    AS_IT_IS = 0
    WITHOUT_DICTIONARY = 1


cdef class Dictionaries:
    cdef list by_number  # A Dictionary or None for each.
    cdef readonly u8 current  # The number with which values are written.
    cdef str subject

    cdef bytes expand(self, Slice stored)
    cdef int compress(self, Slice value, Buffer* target) except -1
