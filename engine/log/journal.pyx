"""Appending to the log: the fast path of every write.

Lock, validate, write and unlock are one compiled call. Beside a busy thread, every step that gave up the GIL would wait
5 ms to get it back, with all other writers waiting behind it. So an append either keeps the GIL for as long as it holds
the write lock, or gives it up before taking the lock and takes it back after unlocking.

A method marked `nogil` does not release the GIL: it runs with or without it, as its caller does.
"""

cimport cython
from cpython.pythread cimport WAIT_LOCK, PyThread_acquire_lock, PyThread_release_lock

from keyrange.host cimport forks
from keyrange.keyfile.bytes cimport round_up, span, u8, u32
from keyrange.keyfile.syscalls cimport check, observed, start_writeback, try_sync, try_write
from keyrange.log.control cimport has_moved, lack_of_room, shared_load, shared_raise, shared_store
from keyrange.log.frame cimport LOG_HEADER, frame_size, header_checksum
from keyrange.log.mutex cimport mutex_give, mutex_try
from keyrange.log.tuning cimport MAX_AHEAD, SMALL_FRAME, WRITEBACK_STEP, ZERO_STEP
from keyrange.log.writelock cimport is_usable

cdef enum:
    # `place` returns this plus an errno instead of an Outcome. Raising runs Python code, so it waits for the unlock.
    WRITE_FAILED = 100

cdef u8[ZERO_STEP] zeros


cdef inline bint ends_a_step(Batch batch, u64 end) noexcept nogil:
    """Whether the frame that ends at `end` took the log past a multiple of WRITEBACK_STEP, padding allowed for."""
    return <u32>end // WRITEBACK_STEP != (<u32>end - batch.buffer.size - 8) // WRITEBACK_STEP


@cython.final
cdef class OpenLog:
    """The log that is appended to: mapped for reading, and open for writing.

    Whoever uses `fd` without the GIL must borrow `file`, or a rotation or a closing could close it meanwhile.
    """

    def __init__(self, LogReader reader not None, Descriptor file not None):
        self.reader, self.file, self.fd = reader, file, file.fd


@cython.final
cdef class Journal:
    """Appends one opening's frames, and returns an Outcome for whatever logwriter.py must deal with.

    A frame with `notice_tag` also moves the control page's `last_notice`, which wakes idle processes.
    """

    def __init__(self, Control control not None, bint sync, u64 notice_tag):
        self.control, self.words, self.sync, self.notice_tag = control, control.words, sync, notice_tag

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

    def append_locked(self, Batch batch not None):
        """Appends for a caller that holds the write lock, keeping the GIL. The frame is not synced or made visible."""
        cdef u64 end = 0
        batch.complete()
        cdef OpenLog log = self.log
        cdef int outcome = self.place(log, batch, None, &end)
        return outcome if outcome < WRITE_FAILED else check(outcome - WRITE_FAILED, log.reader.name)

    def sync_tail(self):
        """Syncs the log up to its tail, giving up the GIL. It needs no write lock, and makes nothing visible.

        OTHER_LOG means that nothing was done: this process has no usable lock or open log, or the log has rotated,
        which synced all that this journal wrote.
        """
        cdef WriteLock lock = self.lock
        cdef OpenLog log = self.log
        cdef u64 tail = shared_load(&self.words.tail)
        if not is_usable(lock) or log is None or log.reader.number != tail >> 32:
            return OTHER_LOG
        if lack_of_room(self.control):
            # Recording the sync in the page would raise SIGBUS, so only the file is synced.
            log.file.sync()
            return DONE
        log.file.borrow()
        try:
            with nogil:
                self.sync_to(lock, log, tail)
        finally:
            log.file.give_back()
        return DONE

    cpdef int append(self, Batch batch, ReadSet reads) except -1:
        """Commits `batch`, unless `reads` conflict. Any outcome but DONE has written nothing.

        A small blind write that finds the lock free keeps the GIL until it has unlocked, and gives it up afterwards
        only if `show` is needed. Any other write goes through `append_carefully`.
        """
        cdef WriteLock lock = self.lock
        cdef OpenLog log = self.log
        cdef u64 end = 0
        cdef int outcome
        if self.attention or not is_usable(lock) or has_moved(self.control) or lack_of_room(self.control):
            return UNWELL
        if log is None:
            return OTHER_LOG
        if (
            reads is not None or batch.buffer.size > SMALL_FRAME or observed()
            or not mutex_try(lock.word, &lock.own, lock.token, lock.fd)
        ):
            lock.borrow()
            log.file.borrow()
            try:
                return self.append_carefully(lock, log, batch, reads)
            finally:
                log.file.give_back()
                lock.give_back()
        # The GIL is kept and no Python code runs until the lock is free, so nothing can close the store or call into
        # it, and no descriptor needs borrowing. A test's observer is Python code, and so rules this path out.
        batch.complete()
        outcome = self.place(log, batch, None, &end)
        mutex_give(lock.word, &lock.own, lock.fd)
        if not self.shown_at_once(outcome, batch, end):
            log.file.borrow()
            try:
                with nogil:
                    self.show(lock, log, outcome, batch, end)
            finally:
                log.file.give_back()
        return outcome

    cdef int append_carefully(self, WriteLock lock, OpenLog log, Batch batch, ReadSet reads) except -1:
        """The append in which other threads may run, so the caller has borrowed the descriptors of `lock` and `log`.

        A small frame that gets the lock at once is still checked and written with the GIL. Otherwise the GIL is given
        up before waiting for the lock, and taken back at the end. Under the lock, Python code runs only to raise for a
        damaged log, or for a test's observer.
        """
        cdef u64 end = 0
        cdef int outcome = BUSY
        if batch.buffer.size <= SMALL_FRAME and not observed() and lock.try_take():
            batch.complete()
            outcome = self.place_and_unlock(lock, log, batch, reads, &end)
            if self.shown_at_once(outcome, batch, end):
                return DONE
        with nogil:
            if outcome == BUSY:
                batch.complete()
                if lock.take_soon():
                    outcome = self.place_and_unlock(lock, log, batch, reads, &end)
            self.show(lock, log, outcome, batch, end)
        return outcome

    cdef bint shown_at_once(self, int outcome, Batch batch, u64 end) noexcept nogil:
        """Makes an appended frame visible if no sync or writeback is due. False leaves the rest to `show`."""
        if outcome != DONE or self.sync or ends_a_step(batch, end):
            return False
        shared_raise(&self.words.committed, end)
        return True

    cdef int show(self, WriteLock lock, OpenLog log, int outcome, Batch batch, u64 end) except -1 nogil:
        """Ends an append after the unlock: raises a failed write, syncs if need be, and makes frames visible.

        It may wait for the disk, so it is called without the GIL.
        """
        if outcome >= WRITE_FAILED:
            return check(outcome - WRITE_FAILED, log.reader.name)
        if outcome != DONE and outcome != CONFLICT:
            return 0
        # The frame that conflicts may still be waiting for its sync. A retry must see it, so sync and show it here.
        if self.sync if outcome == DONE else shared_load(&self.words.committed) < end:
            self.sync_to(lock, log, end)
        shared_raise(&self.words.committed, end)
        if outcome == DONE and not self.sync and ends_a_step(batch, end):
            # Otherwise rotation would sync the whole log with the lock held.
            start_writeback(log.fd, 0, <u32>end // WRITEBACK_STEP * WRITEBACK_STEP)
        return 0

    cdef int place_and_unlock(self, WriteLock lock, OpenLog log, Batch batch, ReadSet reads, u64* end) except -1 nogil:
        try:
            return self.place(log, batch, reads, end)
        finally:
            lock.give()

    cdef int place(self, OpenLog log, Batch batch, ReadSet reads, u64* end) except -1 nogil:
        """Checks for conflicts, and writes the completed frame at the tail. The caller holds the write lock.

        Returns an Outcome, or WRITE_FAILED plus an errno. `end` gets the tail: past the frame if it was written.
        """
        cdef PageWords* words = self.words
        cdef Frame* frame = <Frame*>batch.buffer.data
        cdef u64 tail = words.tail, offset = <u32>tail, synced = shared_load(&words.synced)
        end[0] = tail
        if words.dirty or shared_load(&words.failed):
            return UNWELL
        if log is None or log.reader.number != tail >> 32:
            return OTHER_LOG
        if words.last_drop > batch.checked_at:
            return CONFLICT
        if reads is not None:
            if reads.since >> 32 != tail >> 32:
                return OTHER_LOG
            if reads.changed_by(log.reader, offset):
                return CONFLICT
        if offset + frame_size(frame) > log.reader.capacity:
            return FULL
        frame.synced = <u32>synced if synced >> 32 == tail >> 32 else LOG_HEADER
        frame.previous = words.previous
        frame.checksum = header_checksum(frame, log.reader.salt, offset)

        # If the write fails, or this process dies, whoever takes the lock next finds this and cleans up.
        shared_store(&words.dirty, True)
        cdef int error = self.write(log, frame, offset)
        if error:
            return WRITE_FAILED + error
        end[0] = tail + frame_size(frame)
        words.previous, words.last_frame = frame.checksum, tail
        if batch.drops:
            shared_store(&words.last_drop, end[0])
        if batch.tag == self.notice_tag:
            shared_store(&words.last_notice, end[0])
        shared_store(&words.tail, end[0])
        if words.log_witness.value != synced:
            self.control.attest(&words.log_witness, synced)
        shared_store(&words.dirty, False)
        self.written_at = forks.depth + 1
        return DONE

    cdef int write(self, OpenLog log, Frame* frame, u64 offset) noexcept nogil:
        """Writes the frame at `offset`, zeroing ahead of a small one that would grow the file.

        Returns 0 or an errno.
        """
        cdef PageWords* words = self.words
        cdef u64 size = frame_size(frame), end = offset + size, goal, piece
        cdef int error
        if end > words.allocated and size <= SMALL_FRAME:
            # Writing into a file that does not grow is faster, and so is syncing it.
            goal = min(round_up(end + min(end, <u64>MAX_AHEAD), 4096), log.reader.capacity)
            while words.allocated < goal:
                piece = min(goal - words.allocated, ZERO_STEP - words.allocated % ZERO_STEP)
                error = try_write(log.fd, span(zeros, piece), words.allocated)
                if error:
                    return error
                words.allocated += piece
        error = try_write(log.fd, span(<const u8*>frame, size), offset)
        words.allocated = max(words.allocated, end)
        return error

    cdef int sync_to(self, WriteLock lock, OpenLog log, u64 end) except -1 nogil:
        """Makes the log durable up to `end`. Call it without the GIL: it blocks on `lock.syncing` and on the disk.

        One thread syncs everything appended so far; those that waited for it find their work done.
        """
        cdef int error = 0
        cdef u64 tail
        PyThread_acquire_lock(lock.syncing, WAIT_LOCK)
        # Rotation raises `synced` past the old log, so if there is work left the tail is in this one.
        tail = shared_load(&self.words.tail)
        if shared_load(&self.words.synced) < end:
            error = shared_load(&self.words.failed) or try_sync(log.fd)
            if error:
                shared_store(&self.words.failed, error)
            else:
                shared_raise(&self.words.synced, tail)
        PyThread_release_lock(lock.syncing)
        return self.fail(error, log) if error else 0

    cdef int fail(self, int error, OpenLog log) except -1 with gil:
        """Takes the GIL to save a failed sync in the control file, and to raise it."""
        self.control.save()
        return check(error, log.reader.name)
