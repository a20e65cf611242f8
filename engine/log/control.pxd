from keyrange.host.clock cimport coarse_tick
from keyrange.keyfile.bytes cimport u32, u64
from keyrange.keyfile.descriptor cimport Descriptor
from keyrange.keyfile.syscalls cimport Mapping

cdef extern from * nogil:
    """
    #define shared_load(word) __atomic_load_n(word, __ATOMIC_ACQUIRE)
    #define shared_store(word, value) __atomic_store_n(word, value, __ATOMIC_SEQ_CST)
    #define shared_release(word, value) __atomic_store_n(word, value, __ATOMIC_RELEASE)
    static inline void shared_raise(uint64_t* word, uint64_t value) {
        uint64_t seen = shared_load(word);
        while (seen < value && !__atomic_compare_exchange_n(
            word, &seen, value, 1, __ATOMIC_SEQ_CST, __ATOMIC_ACQUIRE)) {}
    }
    """
    u64 shared_load(const u64* word)
    void shared_store(u64* word, u64 value)
    void shared_release(u64* word, u64 value)
    void shared_raise(u64* word, u64 value)

cdef enum:
    # The length of `last_writes`, which fills the page.
    WRITE_SLOTS = 480

# A position or a generation that was durable before it was written here, so it holds even in a stale copy of the page.
# Files that fall short of a witness are damaged, where they would otherwise pass for the result of a crash.
ctypedef struct Witness:
    u64 value
    u64 checksum  # Of `value`, seeded from the store's id. A witness that fails it is ignored.

# The control page. The first writer to open the store builds it in private and shares it under the flock on the control
# file (instance/membership.py). Each field says who writes it after that. Readers take no lock.
ctypedef struct PageWords:
    # The first cache line has what readers watch. The state of the log's writers starts the second, at `tail`.

    # The position up to which frames are visible. Only ever raised, atomically: by an appender once it has unlocked
    # and, with `sync`, synced; by a writer that met a conflict; by whoever syncs the tail; and by a rotation.
    u64 committed
    # The newest generation that has been announced. Only ever raised, atomically: by `announce` under the publish lock,
    # and by recovery under the write lock.
    u64 generation
    # The end of the last frame that dropped a table, or 0 if none has since the page was built. Blind writes compare it
    # with the position at which they found their table alive. Written by the appender, under the write lock.
    u64 last_drop
    # Random and odd, and new each time that the page is built, which is how read-only openings notice a new page. It is
    # 0 in a file that was never made live. Like `memory_id` and `inode`, it never changes in a live page.
    u64 epoch
    u64 memory_id  # One more than the id of the shared memory that the live page is in; 0 if it is in the file.
    # The end of the last frame of the store's own tenant, which holds the job queue; 1 in a new page. Idle processes
    # watch it for jobs. Written by the appender, under the write lock.
    u64 last_notice
    u64 inode  # The inode of the control file that was made live. A copy put in its place has another, and is refused.
    u64 unused  # Fills the cache line.
    u64 tail  # The position at which the next frame goes. Written under the write lock; syncing reads it without.
    # The position up to which the log is durable. Only ever raised, atomically: by whoever has synced, which needs no
    # write lock; after a flush; and by `restart`.
    u64 synced
    # The next three describe the log that `tail` is in, and are read and written only under the write lock.
    u64 previous  # The last frame's checksum, which the next frame repeats; 0 in an empty log.
    u64 last_frame  # The position at which the last frame starts; `tail` in an empty log.
    u64 allocated  # The size of the log's file, with the zeros that were written ahead of the tail.
    # Set by the holder of the write lock while it appends or rotates. A holder that finds it set
    # knows that the last one died or failed halfway, and recovers the log before it writes.
    u64 dirty
    # The errno of a failed sync of the log, or 0. Set by the thread that synced, which needs no write lock. All writes
    # are refused until an opening recovers the log and `restart` clears this, under the write lock.
    u64 failed
    # On Linux, the write lock itself: 0, or its holder's token with a bit for waiters. Changed only atomically, by the
    # functions in mutex.pxd.
    u32 write_lock
    # Set for good by each opening that will sync its appends. Until then nobody is likely to wait for the log to be
    # written out, so that is not hurried, and a log that is flushed soon never reaches the disk.
    u32 expects_syncs
    # A position up to which the log was durable; it lags `synced`. Written under the write lock, by appends, `restart`
    # and the journal's `attest_synced`.
    Witness log_witness
    Witness generation_witness  # A generation that was committed. Written by `announce`, under the publish lock.
    u64 last_stamp  # The highest stamp that a frame has had since the page was built. Kept under the write lock.
    u64 reserved[3]  # Unused.
    # Version 0.1.0 has its mutex here. The page is built with all ones in it, an invalid mutex, which keeps that
    # version's writers out.
    u64 old_mutex[8]
    # Each tenant has two of these slots, which it shares with others. Both are at or past the end of its last frame,
    # and of the marker of its last load. Written under the write lock, before `tail`.
    u64 last_writes[480]


cdef class Control:
    cdef PageWords* words  # The page in use: `private`, or the live one in `memory`.
    # `epoch` points into `file` if that is watched, and otherwise into `private`. Once it differs from `joined`, the
    # page has moved: a writer has built another.
    cdef const u64* epoch
    cdef u64 joined
    cdef readonly bint retired  # The store was closed.
    cdef PageWords private
    cdef Mapping memory  # The live page, in the file or in shared memory; None while the page is private.
    cdef Mapping file  # The control file, mapped to watch its epoch.
    # The store's folder, if only a stat of the control file can tell that a writer has come; otherwise None.
    cdef Descriptor awaited_in
    # For `await_copy`: the file's epoch and ctime when it was mapped, and the last tick that found the ctime the same.
    cdef u64 awaited_epoch, awaited_change, looked_at
    # Whether this process stores into the file's own page, and the tick at which the file system last had room for it.
    cdef bint stores_into_file
    cdef u64 had_room_at
    cdef Descriptor backing  # The control file, for `save`. Only a writer whose page is in shared memory has it.
    cdef u64 seed  # Of the witnesses' checksums.

    cdef bint still_awaits_file(self) noexcept
    cdef int ask_for_room(self) noexcept
    cpdef u64 position_in(self, u64 generation, u64 log) noexcept
    cdef void save(self) noexcept
    cdef u64 checksum_of(self, u64 value) noexcept nogil
    cdef void attest(self, Witness* witness, u64 value) noexcept nogil


cdef inline bint has_moved(Control control) noexcept:
    """Whether the page is out of date: a writer has built another, or the store was closed. It keeps the GIL."""
    return shared_load(control.epoch) != control.joined and not control.still_awaits_file()


cdef inline int lack_of_room(Control control) noexcept:
    """ENOSPC if storing into the page would raise SIGBUS on a full disk, else 0. Ask before each run of stores."""
    return control.ask_for_room() if control.stores_into_file and control.had_room_at != coarse_tick() else 0


cdef inline size_t first_slot(u64 tag) noexcept nogil:
    return <u32>(tag >> 1) % WRITE_SLOTS


cdef inline size_t second_slot(u64 tag) noexcept nogil:
    return <u32>(tag >> 33) % WRITE_SLOTS


cdef inline void note_write(PageWords* words, u64 tag, u64 end) noexcept nogil:
    shared_release(&words.last_writes[first_slot(tag)], end)
    shared_release(&words.last_writes[second_slot(tag)], end)


cdef inline u64 last_write_of(const PageWords* words, u64 tag) noexcept nogil:
    """The lower of the tenant's slots: it takes writes to both to make a quiet tenant look written to."""
    return min(shared_load(&words.last_writes[first_slot(tag)]), shared_load(&words.last_writes[second_slot(tag)]))
