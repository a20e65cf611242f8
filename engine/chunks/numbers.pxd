"""Numbers of up to 32 bits, stored side by side in as many bits each as the largest needs.

One is read by loading eight bytes, so whatever holds them must end with PADDING more bytes.
"""

from libc.string cimport memset

from keyrange.keyfile.bytes cimport Buffer, extend, leading_zeros, load64, reserve, store64, u8, u32, u64

cdef enum:
    PADDING = 8
    WIDEST = 32

ctypedef struct Numbers:
    const u8* data
    size_t width


cdef inline size_t packed_size(size_t count, size_t width) noexcept nogil:
    return (count * width + 7) // 8


cdef inline u32 number_at(Numbers numbers, size_t index) noexcept nogil:
    cdef size_t bit = index * numbers.width
    return load64(numbers.data + (bit >> 3)) >> (bit & 7) & ((<u64>1 << numbers.width) - 1)


cdef inline size_t width_of(const u32* values, size_t count) noexcept nogil:
    cdef u64 bits = 0
    cdef size_t index
    for index in range(count):
        bits |= values[index]
    return 64 - leading_zeros(bits) if bits else 0


cdef inline int append_packed(Buffer* target, const u32* values, size_t count, size_t width) except -1 nogil:
    cdef size_t index, bits = 0, size = packed_size(count, width)
    # The bits of an unfinished byte are kept here, since reading them back would wait for the store before.
    cdef u64 pending = 0
    reserve(target, size + PADDING)
    cdef u8* byte = extend(target, size)
    for index in range(count if width else 0):
        pending, bits = pending | <u64>values[index] << bits, bits + width
        store64(byte, pending)
        byte, pending, bits = byte + (bits >> 3), pending >> (bits - (bits & 7)), bits & 7
    return 0


cdef inline int append_padding(Buffer* target) except -1 nogil:
    memset(extend(target, PADDING), 0, PADDING)
    return 0
