from keyrange.host.clock cimport coarse_tick
from keyrange.keyfile.bytes cimport u32, u64
from keyrange.keyfile.descriptor cimport Descriptor
from keyrange.keyfile.syscalls cimport Mapping

cdef extern from * nogil:
    """
    #define shared_load(word) __atomic_load_n(word, __ATOMIC_ACQUIRE)
    #define shared_store(word, value) __atomic_store_n(word, value, __ATOMIC_SEQ_CST)
    static inline void shared_raise(uint64_t* word, uint64_t value) {
        uint64_t seen = shared_load(word);
        while (seen < value && !__atomic_compare_exchange_n(
            word, &seen, value, 1, __ATOMIC_SEQ_CST, __ATOMIC_ACQUIRE)) {}
    }
    """
    u64 shared_load(const u64* word)
    void shared_store(u64* word, u64 value)
    void shared_raise(u64* word, u64 value)

# A fact that was durable before it was written here, so it holds even in a stale copy of the page.
ctypedef struct Witness:
    u64 value
    u64 checksum

ctypedef struct PageWords:
    # What readers watch has a cache line to itself.
    u64 committed  # The position up to which frames are visible.
    u64 generation
    u64 last_drop  # The end of the last frame that dropped a table.
    u64 epoch  # Random, and new each time that a first writer rebuilds the page.
    u64 memory_id  # One more than the id of the shared memory that the live page is in; 0 if it is in the file.
    u64 last_notice  # The end of the last frame that idle processes should look at.
    u64 inode  # Of the file that was made live. A copy of it has another.
    u64 unused
    u64 tail  # Where the next frame goes.
    u64 synced
    u64 previous  # The last frame's checksum.
    u64 last_frame  # Its position.
    u64 allocated  # The size of the log file.
    u64 dirty  # Set while the holder of the write lock changes anything.
    u64 failed  # The errno of a failed sync.
    u32 write_lock
    u32 spare
    Witness log_witness
    Witness generation_witness
    u64 reserved[4]
    # Version 0.1.0 has its mutex here. All ones make that invalid, which keeps its writers out.
    u64 old_mutex[8]


cdef class Control:
    cdef PageWords* words
    # The page has moved once the first is no longer the second.
    cdef const u64* epoch
    cdef u64 joined
    cdef readonly bint retired
    cdef PageWords private
    cdef Mapping memory
    cdef Mapping file
    # The folder, while the file must be asked after. If it is mapped, this is how it was and when that was last so.
    cdef Descriptor awaited_in
    cdef u64 awaited_epoch, awaited_change, looked_at
    # Whether this process stores into the file's own page, and the tick at which the file system last had room for it.
    cdef bint stores_into_file
    cdef u64 had_room_at
    cdef Descriptor backing
    cdef u64 seed

    cdef bint still_awaits_file(self) noexcept
    cdef int ask_for_room(self) noexcept
    cpdef u64 position_in(self, u64 generation, u64 log) noexcept
    cdef void save(self) noexcept
    cdef u64 seal(self, u64 value) noexcept nogil
    cdef void attest(self, Witness* witness, u64 value) noexcept nogil


cdef inline bint has_moved(Control control) noexcept:
    return shared_load(control.epoch) != control.joined and not control.still_awaits_file()


cdef inline int lack_of_room(Control control) noexcept:
    """0, or the errno for a page that a store into would kill the process. Ask before each run of stores."""
    return control.ask_for_room() if control.stores_into_file and control.had_room_at != coarse_tick() else 0
