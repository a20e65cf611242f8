"""The bytes of a log. docs/format.md is the full specification.

    log:        header | frame ...                    frames start on multiples of 8
    frame:      Frame | section ...                   one atomic batch of one tenant
    section:    u64 table id | u32 size of the operations | u16 name size | name | operation ...
    operation:  u16 key size and kind << 14 | u32 value size | key | value

A position is `log number << 32 | offset`. It is the store's sequence number.
"""

from keyrange.keyfile.bytes cimport Slice, after, load16, load32, load64, round_up, span, u8, u32, u64
from keyrange.keyfile.checksum cimport checksum
from keyrange.limits cimport MAX_BATCH, MAX_KEY

cdef enum:
    LOG_HEADER = 64
    SECTION_HEADER = 14
    OPERATION_HEADER = 6

    PUT = 0
    DELETE = 1
    DELETE_RANGE = 2  # The value is where the interval stops.
    DELETE_FROM = 3  # Deletes from the key to the end of the table.

    # Creating and dropping a table are a put and a delete in this table of its tenant.
    DIRECTORY = 0
    # A load's marker starts with a section of this table, whose one put has the load's note. Real ids are odd.
    LOAD_NOTE = 2
    # A frame that starts with an empty section of this table changes nothing that users can read, and so conflicts with
    # none of their transactions: it deletes rows that have expired, or compresses rows anew.
    SILENT_NOTE = 6
    # After an empty section of this table, a frame has a row of its tenant's history, whose key is its stamp. That lies
    # within the first STAMPED_HEAD bytes of the payload.
    STAMPED_NOTE = 8
    STAMPED_HEAD = 256
    # Frames with this tag mark a load. They hold no rows.
    LOAD_TAG = 0

cdef extern from *:
    # An offset beyond the end of any log: reading up to it takes in every frame.
    const u32 PAST_EVERY_LOG "0xFFFFFFFFu"

ctypedef packed struct LogHeader:
    u8[32] owner  # The magic, the version, the flags and the store's id.
    u32 number
    u32 capacity
    u32 previous_end
    u32 unused
    u64 salt
    u64 checksum

ctypedef packed struct Frame:
    u64 checksum  # Of the rest of this header; see `header_checksum`.
    u64 payload_checksum  # Of the sections and their padding.
    u64 tag  # A hash of the tenant's prefix, or LOAD_TAG.
    u32 payload_size
    # The offset up to which this log, and with it every earlier one, was durable at the append; 0 if not even its
    # header was. A bad frame below it is damage, not a tear.
    u32 synced
    u64 previous  # The checksum of the frame before; 0 in a log's first.

ctypedef struct Section:
    u64 table
    Slice name  # The table key; empty for a directory and in a load's marker.
    Slice operations

# A number of puts, and the bytes of their keys and values.
ctypedef struct Puts:
    long long count
    long long size


cdef inline u64 position_of(u64 log, u64 offset) noexcept nogil:
    return log << 32 | offset


cdef inline u64 frame_size(const Frame* frame) noexcept nogil:
    return round_up(sizeof(Frame) + frame.payload_size, 8)


cdef inline Slice payload_of(const Frame* frame) noexcept nogil:
    return span(<const u8*>(frame + 1), frame.payload_size)


cdef inline Slice head_of_payload(const Frame* frame) noexcept nogil:
    """The first part of the padded payload; all of it unless the frame is stamped."""
    cdef size_t size = frame_size(frame) - sizeof(Frame)
    if size > STAMPED_HEAD and load64(<const u8*>(frame + 1)) == STAMPED_NOTE:
        size = STAMPED_HEAD
    return span(<const u8*>(frame + 1), size)


cdef inline u64 checksum_past_head(const Frame* frame) noexcept nogil:
    """The seed of the head's checksum. So a new stamp, which is given under the write lock, costs only that one."""
    cdef Slice head = head_of_payload(frame)
    cdef size_t size = frame_size(frame) - sizeof(Frame) - head.size
    return checksum(span(head.data + head.size, size), 0) if size else 0


cdef inline u64 payload_checksum(const Frame* frame) noexcept nogil:
    return checksum(head_of_payload(frame), checksum_past_head(frame))


cdef inline u64 header_checksum(const Frame* frame, u64 salt, u64 offset) noexcept nogil:
    """Salted, so that neither a value nor a frame from elsewhere can pass for a frame here."""
    return checksum(span(<const u8*>frame + 8, sizeof(Frame) - 8), salt + offset)


cdef inline int kind_of(const u8* operation) noexcept nogil:
    return load16(operation) >> 14


cdef inline Slice key_of(const u8* operation) noexcept nogil:
    return span(operation + OPERATION_HEADER, load16(operation) & 0x3FFF)


cdef inline Slice value_of(const u8* operation) noexcept nogil:
    return span(operation + OPERATION_HEADER + (load16(operation) & 0x3FFF), load32(operation + 2))


cdef inline Slice stop_of(const u8* operation) noexcept nogil:
    """Where a range delete stops; no bound for DELETE_FROM."""
    return value_of(operation) if kind_of(operation) == DELETE_RANGE else span(NULL, 0)


cdef inline bint take_section(Slice* rest, Section* section) noexcept nogil:
    """Moves the first section of `rest` into `section`. False if `rest` does not start with a whole one."""
    if rest.size < SECTION_HEADER:
        return False
    section.table = load64(rest.data)
    section.name = span(rest.data + SECTION_HEADER, load16(rest.data + 12))
    section.operations = span(section.name.data + section.name.size, load32(rest.data + 8))
    cdef size_t size = SECTION_HEADER + section.name.size + section.operations.size
    if size > rest.size:
        return False
    rest[0] = after(rest[0], size)
    return True


cdef inline const u8* take_operation(Slice* rest) noexcept nogil:
    """Takes the first operation off `rest`. NULL if it is cut short, or its key or value is over the limit."""
    cdef const u8* operation = rest.data
    if rest.size < OPERATION_HEADER:
        return NULL
    cdef size_t key = key_of(operation).size, value = value_of(operation).size
    cdef int kind = kind_of(operation)
    # A bound may be one byte longer than the longest key, and a row of history holds a whole batch.
    if key > MAX_KEY + (kind >= DELETE_RANGE) or value > (2 * MAX_BATCH if kind == PUT else MAX_KEY + 1):
        return NULL
    if OPERATION_HEADER + key + value > rest.size:
        return NULL
    rest[0] = after(rest[0], OPERATION_HEADER + key + value)
    return operation


cdef inline void add_puts(Slice payload, Puts* puts) noexcept nogil:
    cdef Section section
    cdef const u8* operation
    while take_section(&payload, &section):
        operation = take_operation(&section.operations)
        while operation != NULL:
            if kind_of(operation) == PUT:
                puts.count += 1
                puts.size += key_of(operation).size + value_of(operation).size
            operation = take_operation(&section.operations)
