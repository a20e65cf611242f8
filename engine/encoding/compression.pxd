from keyrange.keyfile.bytes cimport Buffer, Slice, u8

# A compressed table's value has a byte before it that says how it is stored. Any other number is a dictionary's.
cdef enum:
    AS_IT_IS = 0
    WITHOUT_DICTIONARY = 1
    # Added to the number if only a zstd block follows, and no frame. That spares a short value five or six bytes.
    BARE = 0x80
    LONGEST_BARE = 4096


cdef class Dictionaries:
    cdef list by_number  # A Dictionary or None for each.
    cdef u8 current  # The number with which values are written.
    cdef str subject

    cdef bytes expand(self, Slice stored)
    cdef bytes expand_block(self, Slice block, const void* digested, u8* room)
    cdef bytes expand_frame(self, Slice frame, void* context, const void* digested)
    cdef int compress(self, Slice value, Buffer* target) except -1
