"""Byte strings, unaligned little-endian words and a growing buffer: what all compiled code works on."""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize, PyBytes_GET_SIZE
from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport realloc
from libc.string cimport memcpy

ctypedef uint8_t u8
ctypedef uint16_t u16
ctypedef uint32_t u32
ctypedef uint64_t u64

cdef extern from * nogil:
    """
    #if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__ || __SIZEOF_POINTER__ != 8
    #error "keyrange needs a 64-bit little-endian machine"
    #endif
    /* Without the empty statement, GCC takes a function that only prefetches to do nothing, and drops its calls. */
    #define prefetch_line(address) do { __builtin_prefetch(address); __asm__ volatile(""); } while (0)
    """
    u64 swap64 "__builtin_bswap64"(u64)
    int leading_zeros "__builtin_clzll"(u64)
    void prefetch "prefetch_line"(const void*)

# As a bound, a null `data` means "no bound"; the empty key has a non-null one.
ctypedef struct Slice:
    const u8* data
    size_t size

ctypedef struct Buffer:
    u8* data
    size_t size
    size_t capacity


cdef inline Slice span(const u8* data, size_t size) noexcept nogil:
    cdef Slice result
    result.data = data
    result.size = size
    return result


cdef inline Slice after(Slice text, size_t skipped) noexcept nogil:
    return span(text.data + skipped, text.size - skipped)


cdef inline Slice slice_of(bytes text) noexcept:
    if text is None:
        return span(NULL, 0)
    return span(<const u8*>PyBytes_AS_STRING(text), PyBytes_GET_SIZE(text))


cdef inline bytes bytes_of(Slice text):
    return PyBytes_FromStringAndSize(<const char*>text.data, text.size)


cdef inline bytes bound_of(Slice bound):
    return None if bound.data == NULL else bytes_of(bound)


cdef inline u16 load16(const u8* source) noexcept nogil:
    cdef u16 word = 0
    memcpy(&word, source, 2)
    return word


cdef inline u32 load32(const u8* source) noexcept nogil:
    cdef u32 word = 0
    memcpy(&word, source, 4)
    return word


cdef inline u64 load64(const u8* source) noexcept nogil:
    cdef u64 word = 0
    memcpy(&word, source, 8)
    return word


cdef inline void store16(u8* target, u16 word) noexcept nogil:
    memcpy(target, &word, 2)


cdef inline void store32(u8* target, u32 word) noexcept nogil:
    memcpy(target, &word, 4)


cdef inline void store64(u8* target, u64 word) noexcept nogil:
    memcpy(target, &word, 8)


cdef inline size_t round_up(size_t size, size_t unit) noexcept nogil:
    """`unit` must be a power of two."""
    return (size + unit - 1) & ~(unit - 1)


cdef inline u64 head_of(Slice text) noexcept nogil:
    """The first 8 bytes, zero-padded, as a number that orders as they do."""
    cdef size_t size = text.size
    if size >= 8:
        return swap64(load64(text.data))
    if size >= 4:
        return swap64(load32(text.data) | <u64>load32(text.data + size - 4) << (8 * (size - 4)))
    if size == 0:
        return 0
    return swap64(
        text.data[0]
        | <u64>text.data[size >> 1] << (8 * (size >> 1))
        | <u64>text.data[size - 1] << (8 * (size - 1))
    )


cdef inline int compare(Slice left, Slice right) noexcept nogil:
    # Keys are short, so a call to memcmp would cost more than the comparison.
    cdef size_t common = min(left.size, right.size), at = 0
    cdef u64 a, b
    while at + 8 <= common:
        a, b = load64(left.data + at), load64(right.data + at)
        if a != b:
            return -1 if swap64(a) < swap64(b) else 1
        at += 8
    a, b = head_of(span(left.data + at, common - at)), head_of(span(right.data + at, common - at))
    if a != b:
        return -1 if a < b else 1
    return (left.size > right.size) - (left.size < right.size)


cdef inline bint same(const u8* left, const u8* right, size_t size) noexcept nogil:
    """Whether these bytes are equal, which is quicker to tell than their order."""
    cdef size_t at = 8
    if size < 8:
        return head_of(span(left, size)) == head_of(span(right, size))
    cdef u64 differing = load64(left) ^ load64(right) | load64(left + size - 8) ^ load64(right + size - 8)
    while at + 8 < size:
        differing |= load64(left + at) ^ load64(right + at)
        at += 8
    return differing == 0


cdef inline bint before(Slice key, Slice stop) noexcept nogil:
    """Whether `key` is below `stop`, which may be no bound."""
    return stop.data == NULL or compare(key, stop) < 0


cdef inline int compare_prefix(Slice key, Slice prefix) noexcept nogil:
    """0 if `key` starts with `prefix`; else negative if it sorts before the keys that do, and positive if after."""
    return compare(span(key.data, min(key.size, prefix.size)), prefix)


cdef inline size_t shared_prefix(Slice left, Slice right) noexcept nogil:
    cdef size_t common = min(left.size, right.size), at = 0
    while at + 8 <= common and load64(left.data + at) == load64(right.data + at):
        at += 8
    while at < common and left.data[at] == right.data[at]:
        at += 1
    return at


cdef inline void copy(u8* target, Slice source) noexcept nogil:
    """memcpy, without the call for the short strings that keys are."""
    cdef size_t size = source.size
    if size > 16:
        memcpy(target, source.data, size)
    elif size >= 8:
        store64(target, load64(source.data))
        store64(target + size - 8, load64(source.data + size - 8))
    elif size >= 4:
        store32(target, load32(source.data))
        store32(target + size - 4, load32(source.data + size - 4))
    elif size:
        target[0] = source.data[0]
        target[size >> 1] = source.data[size >> 1]
        target[size - 1] = source.data[size - 1]


cdef inline int out_of_memory() except -1 with gil:
    raise MemoryError


cdef inline void* resized(void* memory, size_t size) except NULL nogil:
    """realloc that raises MemoryError."""
    memory = realloc(memory, size or 1)
    if memory == NULL:
        out_of_memory()
    return memory


cdef inline int reserve(Buffer* buffer, size_t extra) except -1 nogil:
    """Makes room for `extra` more bytes without adding them. It may move the buffer."""
    cdef size_t capacity
    if buffer.size + extra >= buffer.capacity:
        capacity = max(2 * buffer.capacity, buffer.size + extra + 64)
        buffer.data = <u8*>resized(buffer.data, capacity)
        buffer.capacity = capacity
    return 0


cdef inline u8* extend(Buffer* buffer, size_t extra) except NULL nogil:
    """Adds `extra` bytes and returns where they start. Earlier pointers into the buffer die."""
    reserve(buffer, extra)
    buffer.size += extra
    return buffer.data + buffer.size - extra


cdef inline int append(Buffer* buffer, Slice text) except -1 nogil:
    copy(extend(buffer, text.size), text)
    return 0


cdef inline Slice contents(Buffer* buffer) noexcept nogil:
    return span(buffer.data, buffer.size)
