from keyrange.keyfile.bytes cimport Buffer, Slice, u64
from keyrange.log.frame cimport Frame, Puts

cdef enum:
    # Room for the zeros that bring a frame to a multiple of 8.
    PADDING = 8


cdef class Batch:
    cdef Buffer buffer  # The frame: room for its header, then its sections.
    cdef size_t section  # Where in `buffer` the open section starts.
    cdef size_t operations  # Where that section's operations start.
    cdef readonly u64 tag  # The tenant's, or LOAD_TAG.
    cdef Buffer loaded_tags  # In a load's marker, the tags of the load's tenants.
    cdef bint admitted  # Whether upkeep has let it through, so that the journal's allowance does not apply.
    cdef public bint gives_way  # Whether it is a job's step beside other writers, who are to be spared growing the log.
    cdef readonly size_t count  # Of operations.
    cdef readonly bint drops  # Whether it drops a table, so that appending it must move the control page's `last_drop`.
    # The position at which a blind write found its table alive, and read its tenant's rules. The journal refuses the
    # batch if a table has been dropped since. All ones in any other batch, which turns that check off.
    cdef u64 checked_at
    # Under a quota, the journal also refuses it if the tenant has put more than `room` since the position `room_at`.
    # That is 0 in any other batch.
    cdef u64 room_at
    cdef Puts room
    # In a batch with a row of history: where in `buffer` that row's key is, which holds the stamp. Otherwise 0.
    cdef size_t stamp_at
    cdef u64 seed  # Of the payload's checksum.

    cdef int add_batch(self, Batch other) except -1
    cdef int open(self, u64 table, Slice name) except -1
    cdef int add(self, int kind, Slice key, Slice value) except -1
    cdef int admit(self, size_t size) except -1
    cdef int add_sections(self, Slice sections) except -1
    cdef Slice payload(self) noexcept nogil
    cdef Frame* complete(self) noexcept nogil
    cdef void stamp_after(self, u64* last_stamp) noexcept nogil


cdef Batch new_batch(u64 tag, size_t room)
