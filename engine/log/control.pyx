"""The one page that all processes of a store share. It is a cache: the first writer to open the store rebuilds it."""

cimport cython
from libc.errno cimport ENOSPC
from libc.string cimport memcpy, memset
from posix.unistd cimport pwrite

from keyrange.host.watch cimport watch
from keyrange.keyfile.bytes cimport bytes_of, span, u8
from keyrange.keyfile.checksum cimport checksum
from keyrange.keyfile.syscalls cimport check

cdef extern from * nogil:
    """
    #include <sys/mman.h>
    #include <sys/stat.h>
    #ifdef __linux__
    /* MADV_POPULATE_WRITE, from Linux 5.14, does what a store would, and fails where that would raise SIGBUS. */
    #define would_fault(page) (madvise(page, 4096, 23) && errno == EFAULT)
    #define changed_at(status) ((status).st_ctim.tv_sec * 1000000000ull + (status).st_ctim.tv_nsec)
    #else
    #define would_fault(page) 0
    #define changed_at(status) 0
    #endif
    """
    ctypedef struct Status "struct stat":
        long st_size
    int fstatat(int folder, const char* name, Status* status, int flags)
    bint would_fault(void* page)
    u64 changed_at(Status status)

cdef enum:
    PAGE = 4096

PAGE_SIZE = PAGE
cdef PageWords sample
EPOCH_OFFSET = <u8*>&sample.epoch - <u8*>&sample
# No page has this epoch: those of writers are odd, and any other is 0.
cdef u64 NEVER = 2


@cython.final
@cython.no_gc
cdef class Control:
    """One opening's access to the control page, whose fields control.pxd describes.

    It starts with a private page that holds the `stored` bytes. controlfile.py moves it to the live one.
    """

    def __init__(self, u64 seed, bytes stored=b""):
        self.seed, self.words, self.epoch = seed, &self.private, &self.private.epoch
        memcpy(self.words, <const char*>stored, min(<size_t>len(stored), sizeof(PageWords)))
        self.joined = self.private.epoch

    def share(self, Mapping memory not None, Mapping file=None, Descriptor backing=None):
        """Switches to the live page in `memory`.

        If that is shared memory, `file` maps the control file, and `save` writes to that file through `backing`.
        """
        self.memory, self.words, self.backing = memory, <PageWords*>memory.data, backing
        self.watch_file(file or memory)

    def share_file(self, Mapping file not None, bint writable):
        """Switches to a live page that is the mapped control file itself."""
        self.share(file)
        self.stores_into_file = writable

    def watch_file(self, Mapping file not None):
        """Makes the page count as moved once the epoch in `file` changes."""
        self.file, self.epoch = file, &(<PageWords*>file.data).epoch
        self.joined = shared_load(self.epoch)

    def await_file(self, Descriptor folder not None):
        """For a store with no whole control file: each read asks the system whether a writer has made one."""
        self.awaited_in, self.joined = folder, self.private.epoch + 1

    def await_copy(self, Descriptor folder not None, Mapping file not None, u64 change_time):
        """As `watch_file`, for overlayfs, where a writer copies the file to the upper layer and this mapping misses
        that.

        So the file's ctime is also compared with `change_time`, once in each tick of the coarse clock.
        """
        self.await_file(folder)
        self.file, self.awaited_change = file, change_time
        self.awaited_epoch = shared_load(&(<PageWords*>file.data).epoch)

    def retire(self):
        """For closing: makes the page count as moved for good, so that no binding or file set passes for current."""
        self.joined = NEVER if self.epoch[0] != NEVER else 0
        self.awaited_in, self.retired = None, True

    def as_page(self, u64 epoch, u64 memory_id, u64 inode):
        """Stamps the page with these three fields, and returns the bytes for the control file."""
        self.words.epoch, self.words.memory_id, self.words.inode = epoch, memory_id, inode
        memset(self.words.old_mutex, 0xFF, sizeof(self.words.old_mutex))
        return bytes_of(span(<u8*>self.words, sizeof(PageWords))).ljust(PAGE, b"\0")

    def copy_into(self, Mapping memory not None):
        memcpy(memory.data, self.words, sizeof(PageWords))

    def watch_notices(self, callback):
        """A Watch on `last_notice`."""
        return watch(&self.words.last_notice, self, callback)

    @property
    def moved(self):
        """Whether a writer has put another page in the place of this one."""
        return has_moved(self)

    @property
    def is_live(self):
        return self.memory is not None

    @property
    def inode(self):
        return self.words.inode

    @property
    def committed(self):
        return shared_load(&self.words.committed)

    @property
    def generation(self):
        return shared_load(&self.words.generation)

    @property
    def last_drop(self):
        return shared_load(&self.words.last_drop)

    @property
    def tail(self):
        return shared_load(&self.words.tail)

    @property
    def synced(self):
        return shared_load(&self.words.synced)

    @property
    def failed(self):
        return shared_load(&self.words.failed)

    @property
    def dirty(self):
        return shared_load(&self.words.dirty) != 0

    def last_write(self, u64 tag):
        """A position after which the tenant has no frame and no load. Other tenants' writes may have raised it."""
        return last_write_of(self.words, tag)

    def require_room(self):
        """Raises StorageError if storing into the page would raise SIGBUS."""
        check(lack_of_room(self), "control")

    def witnessed(self):
        """A position and a generation that the files must have reached; 0 where nothing is known."""
        cdef Witness log = self.words.log_witness, generation = self.words.generation_witness
        return (
            log.value if log.checksum == self.checksum_of(log.value) else 0,
            generation.value if generation.checksum == self.checksum_of(generation.value) else 0,
        )

    def announce(self, u64 generation):
        """Tells all processes that `generation` has been committed. The caller holds the publish lock."""
        self.require_room()
        shared_raise(&self.words.generation, generation)
        if self.words.generation_witness.value != generation:
            self.attest(&self.words.generation_witness, generation)
            self.save()

    def rebuild(self, u64 generation, u64 tail):
        """Resets a private page's words that are only ever raised, for a store that has been recovered up to `tail`."""
        cdef size_t slot
        self.words.generation, self.words.committed = generation, tail
        self.words.last_drop = self.words.synced = self.words.write_lock = self.words.expects_syncs = 0
        # Above a new Watch's `handled`, so that watchers look for jobs that were queued before the page was built.
        self.words.last_notice = 1
        for slot in range(WRITE_SLOTS):
            self.words.last_writes[slot] = tail

    def restart(self, u64 tail, u64 last_frame, u64 previous, u64 allocated, bint synced):
        """Sets the state of the log after a recovery. If it was `synced`, all its frames become visible.

        A live page needs the write lock.
        """
        self.words.previous, self.words.last_frame, self.words.allocated = previous, last_frame, allocated
        shared_store(&self.words.tail, tail)
        if synced:
            shared_raise(&self.words.synced, tail)
            shared_store(&self.words.failed, 0)
            self.attest(&self.words.log_witness, last_frame)
            shared_raise(&self.words.committed, tail)
        shared_store(&self.words.dirty, False)

    def attest_durable(self, u64 position):
        """Sets the log's witness, in the page of a copy that is known to be synced up to `position`."""
        self.attest(&self.words.log_witness, position)

    def note_flushed(self, u64 position):
        """Raises `synced` to the start of the first log, since what was before it is durable in other files."""
        if not (has_moved(self) or lack_of_room(self)):
            shared_raise(&self.words.synced, position)

    def expect_syncs(self):
        if not lack_of_room(self):
            self.words.expects_syncs = True

    def commit_tail(self):
        """Makes every appended frame visible."""
        shared_raise(&self.words.committed, shared_load(&self.words.tail))

    cdef bint still_awaits_file(self) noexcept:
        """After `await_file` or `await_copy`: whether there is still no sign of a writer. Otherwise False."""
        cdef Status status
        if self.awaited_in is None or not self.awaited_in.is_open():
            return False
        if self.file is None:
            return fstatat(self.awaited_in.fd, b"control", &status, 0) != 0 or status.st_size < PAGE
        cdef u64 tick = coarse_tick()
        if tick != self.looked_at:
            if fstatat(self.awaited_in.fd, b"control", &status, 0) == 0 and changed_at(status) != self.awaited_change:
                return False
            self.looked_at = tick
        return shared_load(&(<PageWords*>self.file.data).epoch) == self.awaited_epoch

    cdef int ask_for_room(self) noexcept:
        """The slow half of `lack_of_room`.

        Even XFS needs room once the file shares its block with a copy, as by `cp`.
        """
        cdef u64 tick = coarse_tick()
        if would_fault(self.words):
            return ENOSPC
        self.had_room_at = tick
        return 0

    cpdef u64 position_in(self, u64 generation, u64 log) noexcept:
        """The committed position, if the files of `generation` and the logs up to `log` are enough to read it; or 0."""
        # In this order: a generation is announced before any frame that depends on it, and an epoch before either.
        cdef u64 committed = shared_load(&self.words.committed)
        if shared_load(&self.words.generation) > generation or committed >> 32 != log or has_moved(self):
            return 0
        return committed

    cdef void save(self) noexcept:
        """Copies `failed` and the witnesses from shared memory to the control file, so that they outlast it.

        Errors are ignored: a store is sound without them.
        """
        cdef u8* page = <u8*>self.words
        cdef size_t start = <u8*>&self.words.failed - page, stop = <u8*>&self.words.last_stamp - page
        if self.backing is not None and self.backing.is_open() and not has_moved(self):
            pwrite(self.backing.fd, page + start, stop - start, start)

    cdef u64 checksum_of(self, u64 value) noexcept nogil:
        return checksum(span(<const u8*>&value, 8), self.seed)

    cdef void attest(self, Witness* witness, u64 value) noexcept nogil:
        if witness.value != value:
            witness[0] = Witness(value, self.checksum_of(value))
