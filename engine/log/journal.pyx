"""Appending to the log, and starting the next: all that is usually done under the write lock.

Lock, validate, write and unlock are one compiled call. Beside a busy thread, every step that gave up the GIL would wait
5 ms to get it back, with all other writers waiting behind it. So an append either keeps the GIL for as long as it holds
the write lock, or gives it up before taking the lock and takes it back after unlocking.

A method marked `nogil` does not release the GIL: it runs with or without it, as its caller does.
"""

cimport cython

from keyrange.host cimport forks
from keyrange.keyfile.bytes cimport round_up, span, u8, u32
from keyrange.keyfile.syscalls cimport observed, start_writeback, try_write
from keyrange.log.control cimport (has_moved, lack_of_room, last_write_of, note_write, shared_load, shared_raise,
                                   shared_store)
from keyrange.log.frame cimport LOAD_TAG, LOG_HEADER, Puts, frame_size, header_checksum, position_of
from keyrange.log.mutex cimport mutex_give, mutex_try
from keyrange.log.syncing cimport sync_header, sync_to, sync_unrecorded
from keyrange.log.tuning cimport (ALLOWANCE, JOB_AHEAD, LARGE_FRAME, LEAST_AHEAD, MAX_AHEAD, SMALL_FRAME,
                                  TINY_FRAME, WALKED_UNDER_LOCK, WRITEBACK_STEP, ZERO_STEP)
from keyrange.log.writelock cimport is_usable

cdef u8[ZERO_STEP] zeros


cdef inline size_t admission_slot(Batch batch) noexcept:
    return (batch.tag >> 1) % ADMISSION_SLOTS


cdef inline KnownLog known_log(OpenLog log) noexcept nogil:
    cdef KnownLog known
    known.number, known.fd = 0, -1
    if log is not None:
        known.number, known.fd = log.reader.number, log.fd
    return known


@cython.final
cdef class OpenLog:
    """The log that is appended to: mapped for reading, and open for writing.

    Whoever uses `fd` without the GIL must borrow `file`, or a rotation or a closing could close it meanwhile.
    """

    def __init__(self, LogReader reader not None, Descriptor file not None):
        self.reader, self.file, self.fd = reader, file, file.fd


@cython.final
cdef class Journal:
    """Appends one opening's frames, and returns an Outcome for whatever Python must deal with.

    A frame with `notice_tag` also moves the control page's `last_notice`, which wakes idle processes.
    """

    def __init__(self, Control control not None, Descriptor directory not None, bint sync, u64 notice_tag):
        self.control, self.words, self.sync, self.notice_tag = control, control.words, sync, notice_tag
        self.folder = LogFolder(directory)
        self.large_frame, self.allowance, self.zeroing_credit = LARGE_FRAME, ALLOWANCE, ZERO_STEP

    @property
    def has_written(self):
        """Whether this process has appended a frame. A parent's appends do not count in a forked child."""
        return self.written_at == forks.depth + 1

    def use_lock(self, WriteLock lock):
        """Replaces the WriteLock. The old one is freed last, when the field has its new value."""
        replaced, self.lock = self.lock, lock
        del replaced

    def use_log(self, OpenLog log):
        # Freeing the old log gives up the GIL, so by then the field must have its new value.
        cdef OpenLog replaced = self.log
        self.log = log
        if replaced is not None:
            replaced.file.close()

    def drop_stale_log(self):
        """Lets go of the open log if the tail has left it, so that an idle process keeps no flushed log on the disk."""
        cdef OpenLog log = self.log
        if log is not None and log.reader.number != shared_load(&self.words.tail) >> 32:
            self.log = None
            log.file.close()

    def note_admitted(self, Batch batch not None):
        """Starts the count of the batch's tenant afresh, and lets this batch pass whatever its size."""
        self.unadmitted[admission_slot(batch)], batch.admitted = 0, True

    cpdef int append(self, Batch batch, ReadSet reads) except -1:
        """As `try_append`, for a handle's blind write. What is refused for now goes to `slow_commit`.

        Otherwise the handle would redo it as a transaction, which copies and indexes the whole batch.
        """
        cdef int outcome = self.try_append(batch, reads)
        if outcome == DONE or outcome == CONFLICT or outcome == UNWELL or reads is not None:
            return outcome
        commit = None if self.slow_commit is None else self.slow_commit()
        return outcome if commit is None else DONE if commit(batch) else CONFLICT

    cpdef int try_append(self, Batch batch, ReadSet reads) except -1:
        """Commits `batch`, unless `reads` conflict. Any outcome but DONE has committed nothing.

        A small blind write that needs no sync, and finds the lock free, keeps the GIL. Any other write goes through
        `append_carefully`.
        """
        cdef WriteLock lock = self.lock
        cdef OpenLog log = self.log
        cdef u64 end = 0, size = batch.buffer.size
        cdef u64* unadmitted = &self.unadmitted[admission_slot(batch)]
        cdef int outcome
        if self.attention or self.is_unwell(lock):
            return UNWELL
        if batch.tag == LOAD_TAG:
            return OWN_LOG
        if unadmitted[0] + size > self.allowance and not batch.admitted:
            return UNADMITTED
        if size > self.large_frame:
            return OWN_LOG
        if log is None:
            return OTHER_LOG
        if (
            reads is not None or size > SMALL_FRAME or self.sync or observed()
            or not mutex_try(lock.word, &lock.own, lock.token, lock.fd)
        ):
            self.borrow(lock, log)
            try:
                outcome = self.append_carefully(lock, log, batch, reads)
            finally:
                self.give_back(lock, log)
        else:
            # The GIL is kept and no Python code runs until the lock is free, so nothing can close the store or call
            # into it, and no descriptor needs borrowing. A test's observer is Python code, and so rules this path out.
            batch.complete()
            outcome = self.place(log, batch, None, &end)
            mutex_give(lock.word, &lock.own, lock.fd)
            self.show(lock, known_log(log), outcome, end)
        if outcome == DONE:
            unadmitted[0] += size
        return outcome

    def start_log(self, LogDraft draft not None, ReadSet reads):
        """Seals the log and makes `draft` the next, which commits its first frame, unless `reads` conflict.

        It syncs only as an append of that frame would.
        """
        cdef WriteLock lock = self.lock
        cdef OpenLog log = self.log
        cdef KnownLog known = known_log(log)
        cdef Batch batch = draft.batch
        cdef int outcome = BUSY
        cdef u64 end = 0
        if self.is_unwell(lock):
            return UNWELL
        self.borrow(lock, log)
        try:
            draft.file.borrow()
            try:
                with nogil:
                    if lock.take_soon():
                        try:
                            outcome = self.switch_to(draft, log, reads, &end)
                        finally:
                            lock.give()
                    if batch is not None:
                        if outcome == DONE:
                            known.number, known.fd = end >> 32, draft.file.fd
                        self.show(lock, known, outcome, end)
            finally:
                draft.file.give_back()
        finally:
            self.give_back(lock, log)
        if outcome == DONE and batch is not None and batch.tag != LOAD_TAG:
            self.unadmitted[admission_slot(batch)] += batch.buffer.size
        self.drop_stale_log()
        return outcome

    def sync_tail(self):
        """Makes every frame so far durable and visible, giving up the GIL. It needs no write lock.

        UNWELL means that nothing was done, because this process has no usable WriteLock.
        """
        cdef WriteLock lock = self.lock
        cdef OpenLog log = self.log
        cdef u64 tail = shared_load(&self.words.tail)
        if not is_usable(lock):
            return UNWELL
        cdef bint may_store = not lack_of_room(self.control)
        self.borrow(lock, log)
        try:
            with nogil:
                if may_store:
                    sync_to(self.control, self.folder, lock, known_log(log), tail)
                    shared_raise(&self.words.committed, tail)
                else:
                    sync_unrecorded(self.control, self.folder, known_log(log))
        finally:
            self.give_back(lock, log)
        return DONE

    def sync_log(self, u64 number):
        """As `sync_tail`, to make one log's header durable. Earlier logs, and its name, are left as they are."""
        cdef WriteLock lock = self.lock
        cdef OpenLog log = self.log
        if not is_usable(lock) or lack_of_room(self.control):
            return self.sync_tail()
        self.borrow(lock, log)
        try:
            with nogil:
                sync_header(self.control, self.folder, lock, known_log(log), number)
        finally:
            self.give_back(lock, log)
        return DONE

    def attest_synced(self):
        """Sets the log's witness to what is synced, and saves it. It is left to the holder of a lock that is busy.

        The witness stops before the last frame, so that recovery can still take that one for a torn write.
        """
        cdef WriteLock lock = self.lock
        cdef PageWords* words = self.words
        if self.is_unwell(lock):
            return
        lock.borrow()
        with nogil:
            if lock.take_soon():
                if not words.dirty:
                    self.control.attest(&words.log_witness, min(shared_load(&words.synced), words.last_frame))
                lock.give()
        lock.give_back()
        self.control.save()

    cdef bint is_unwell(self, WriteLock lock) noexcept:
        return not is_usable(lock) or has_moved(self.control) or lack_of_room(self.control)

    cdef int borrow(self, WriteLock lock, OpenLog log) except -1:
        """Keeps open every descriptor that appending and syncing use. `log` may be None."""
        self.folder.directory.borrow()
        try:
            lock.borrow()
            try:
                if log is not None:
                    log.file.borrow()
            except BaseException:
                lock.give_back()
                raise
        except BaseException:
            self.folder.directory.give_back()
            raise
        return 0

    cdef void give_back(self, WriteLock lock, OpenLog log) noexcept:
        if log is not None:
            log.file.give_back()
        lock.give_back()
        self.folder.directory.give_back()

    cdef int append_carefully(self, WriteLock lock, OpenLog log, Batch batch, ReadSet reads) except -1:
        """The append in which other threads may run, so the caller has borrowed the descriptors.

        A small unsynced frame that gets the lock at once is still checked and written with the GIL. Otherwise the GIL
        is given up before taking the lock, and taken back at the end: a sync must give it up anyway, and many threads
        that sync are limited by how long each holds it. Under the lock, Python code runs only to raise for a damaged
        log, or for a test's observer.
        """
        cdef u64 end = 0, size = batch.buffer.size, steps
        cdef int outcome = BUSY
        if size <= SMALL_FRAME and not self.sync and not observed() and lock.try_take():
            batch.complete()
            outcome = self.place_and_unlock(lock, log, batch, reads, &end)
            self.show(lock, known_log(log), outcome, end)
            return outcome
        with nogil:
            batch.complete()
            if lock.take_soon():
                outcome = self.place_and_unlock(lock, log, batch, reads, &end)
            self.show(lock, known_log(log), outcome, end)
            # This keeps the next sync short. It can wait for a busy disk, which writers of small frames are spared.
            steps = <u32>end // WRITEBACK_STEP * WRITEBACK_STEP
            if outcome == DONE and not self.sync and size > SMALL_FRAME and steps + size > <u32>end and steps:
                if self.words.expects_syncs:
                    start_writeback(log.fd, 0, steps)
        return outcome

    cdef int show(self, WriteLock lock, KnownLog known, int outcome, u64 end) except -1 nogil:
        """Ends an append after the unlock: syncs if need be, and makes frames visible.

        With `sync` it may wait for the disk, and so is called without the GIL.
        """
        # A frame that conflicts may still be waiting for its sync. A retry must see it, so it is shown here too.
        if outcome == DONE or (outcome == CONFLICT and shared_load(&self.words.committed) < end):
            if self.sync:
                sync_to(self.control, self.folder, lock, known, end)
            shared_raise(&self.words.committed, end)
        return 0

    cdef int place_and_unlock(self, WriteLock lock, OpenLog log, Batch batch, ReadSet reads, u64* end) except -1 nogil:
        try:
            return self.place(log, batch, reads, end)
        finally:
            lock.give()

    cdef int obstacle(self, OpenLog log, Batch batch, ReadSet reads) except -1 nogil:
        """The Outcome that forbids a commit at the tail, or DONE. It needs the lock; any argument may be None."""
        cdef PageWords* words = self.words
        if shared_load(&words.failed):
            return UNWELL
        if words.dirty:
            return DIRTY
        if batch is not None and (words.last_drop > batch.checked_at or not self.has_room(log, batch)):
            return CONFLICT
        if reads is None or reads.is_quiet(words):
            return DONE
        if known_log(log).number != words.tail >> 32 or reads.since >> 32 != words.tail >> 32:
            return OTHER_LOG
        return CONFLICT if reads.changed_by(log.reader, <u32>words.tail) else DONE

    cdef bint has_room(self, OpenLog log, Batch batch) except -1 nogil:
        """Whether the tenant's newest frames are known to have left the room that its quota has for `batch`."""
        cdef u64 tail = self.words.tail
        cdef Puts since = Puts(0, 0)
        if not batch.room_at or last_write_of(self.words, batch.tag) <= batch.room_at:
            return True
        if known_log(log).number != tail >> 32 or tail > batch.room_at + WALKED_UNDER_LOCK:
            return False
        log.reader.add_tenants_puts(batch.tag, <u32>batch.room_at, <u32>tail, &since)
        return since.count <= batch.room.count and since.size <= batch.room.size

    cdef int place(self, OpenLog log, Batch batch, ReadSet reads, u64* end) except -1 nogil:
        """Checks for conflicts, and writes the completed frame at the tail. The caller holds the write lock.

        Returns an Outcome. `end` gets the tail: past the frame if it was written.
        """
        cdef PageWords* words = self.words
        cdef Frame* frame = <Frame*>batch.buffer.data
        cdef u64 tail = words.tail, offset = <u32>tail, synced = shared_load(&words.synced), size = frame_size(frame)
        end[0] = tail
        cdef int outcome = self.obstacle(log, batch, reads)
        if outcome != DONE:
            return outcome
        if log.reader.number != tail >> 32:
            return OTHER_LOG
        if offset + size > log.reader.capacity:
            return FULL
        if batch.stamp_at:
            batch.stamp_after(&words.last_stamp)
        frame.synced = <u32>synced if synced >> 32 == tail >> 32 else 0
        frame.previous = words.previous
        frame.checksum = header_checksum(frame, log.reader.salt, offset)

        # If the write fails, or this process dies, whoever takes the lock next finds this and cleans up.
        shared_store(&words.dirty, True)
        cdef int error = try_write(log.fd, span(<const u8*>frame, size), offset)
        if error:
            return WRITE_FAILED + error
        self.zero_ahead(log, batch, offset + size)
        end[0] = tail + size
        self.move_tail(batch, tail, end[0], frame.checksum)
        return DONE

    cdef int switch_to(self, LogDraft draft, OpenLog log, ReadSet reads, u64* end) except -1 nogil:
        """As `place`, for a draft: gives it its header and its name, and moves the tail to its end."""
        cdef PageWords* words = self.words
        cdef u64 tail = words.tail, number = (tail >> 32) + 1
        end[0] = tail
        cdef int outcome = self.obstacle(log, draft.batch, reads)
        if outcome != DONE:
            return outcome
        if draft.follows and draft.follows != tail >> 32:
            return OVERTAKEN
        shared_store(&words.dirty, True)
        cdef int error = draft.write_stamp(&words.last_stamp) or draft.write_header(tail)
        error = error or self.folder.name_as_log(draft.c_name, number)
        if error:
            shared_store(&words.dirty, False)
            return WRITE_FAILED + error
        end[0], words.allocated = position_of(number, draft.size), draft.size
        self.move_tail(draft.batch, position_of(number, LOG_HEADER), end[0], draft.last_checksum)
        # Readers may move on to an empty log, unless that would show them frames which still await their sync.
        if draft.batch is None and (not self.sync or shared_load(&words.committed) == tail):
            shared_raise(&words.committed, end[0])
        return DONE

    cdef void move_tail(self, Batch batch, u64 start, u64 end, u64 checksum) noexcept nogil:
        """Records in the dirty page that `batch` lies between these positions; None stands for an empty log."""
        cdef PageWords* words = self.words
        cdef size_t index
        words.previous, words.last_frame = checksum, start
        if batch is not None:
            if batch.tag != LOAD_TAG:
                note_write(words, batch.tag, end)
            for index in range(batch.loaded_tags.size // sizeof(u64)):
                note_write(words, (<const u64*>batch.loaded_tags.data)[index], end)
            if batch.drops:
                shared_store(&words.last_drop, end)
            if batch.tag == self.notice_tag:
                shared_store(&words.last_notice, end)
            self.written_at = forks.depth + 1
        shared_store(&words.tail, end)
        cdef u64 synced = shared_load(&words.synced)
        if words.log_witness.value != synced:
            self.control.attest(&words.log_witness, synced)
        shared_store(&words.dirty, False)

    cdef void zero_ahead(self, OpenLog log, Batch batch, u64 end) noexcept nogil:
        """After `batch` was written up to `end`: if it has grown the file, may grow that further with zeros.

        Writing into a file that does not grow is faster, and so is syncing it. But those bytes are written twice, which
        pays only for short frames. A failure is ignored, since no frame depends on the zeros.
        """
        cdef PageWords* words = self.words
        cdef bint grew = end > words.allocated
        cdef u64 size = frame_size(<Frame*>batch.buffer.data), goal, piece
        words.allocated = max(words.allocated, end)
        if size > (SMALL_FRAME if self.sync or batch.gives_way else TINY_FRAME):
            self.zeroing_credit -= min(size, self.zeroing_credit)
            return
        self.zeroing_credit = min(self.zeroing_credit + size, <u64>(JOB_AHEAD if batch.gives_way else MAX_AHEAD))
        if not grew or self.zeroing_credit < LEAST_AHEAD:
            return
        goal = min(round_up(end + min(end, self.zeroing_credit), 4096), log.reader.capacity)
        while words.allocated < goal:
            piece = min(goal - words.allocated, ZERO_STEP - words.allocated % ZERO_STEP)
            if try_write(log.fd, span(zeros, piece), words.allocated):
                return
            words.allocated += piece
