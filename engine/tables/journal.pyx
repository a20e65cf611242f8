"""Appending to the log. Lock, validate, write and unlock are one call: beside a busy thread, every step that
gave up the GIL would wait 5 ms to get it back, with all other writers waiting behind it.
"""

cimport cython
from cpython.pythread cimport (NOWAIT_LOCK, WAIT_LOCK, PyThread_acquire_lock, PyThread_allocate_lock,
                               PyThread_free_lock, PyThread_release_lock)
from libc.errno cimport EINTR
from posix.unistd cimport close

from keyrange.keyfile.bytes cimport round_up, span, u8, u32
from keyrange.keyfile.syscalls cimport check, observed, start_writeback, try_sync, try_write
from keyrange.tables.control cimport shared_load, shared_raise, shared_store
from keyrange.tables.frame cimport LOG_HEADER, frame_size, header_checksum
from keyrange.tables.mutex cimport mutex_give, mutex_take

from keyrange.errors import ClosedError

cdef enum:
    # Up to this size a frame is written without giving up the GIL, and into space zeroed ahead.
    SMALL_FRAME = 32 << 10
    ZERO_STEP = 64 << 10
    MAX_AHEAD = 512 << 10
    WRITEBACK_STEP = 2 << 20

cdef u8[ZERO_STEP] zeros


cdef int closed() except -1 with gil:
    raise ClosedError("the store is closed")


@cython.final
cdef class OpenLog:
    """Owns the descriptor, which so stays open for a thread still syncing it after the log has rotated."""

    def __cinit__(self, LogReader reader not None, int fd):
        self.reader, self.fd = reader, fd

    def __dealloc__(self):
        if self.reader is not None:
            close(self.fd)


@cython.final
cdef class Journal:
    """`with journal:` holds the write lock: one mutex against closing, and one against other writers."""

    def __init__(self, Control control not None, int lock_fd, bint sync):
        self.control, self.words, self.sync = control, control.words, sync
        self.renew(lock_fd)

    def __dealloc__(self):
        if self.writing and self.syncing:
            PyThread_free_lock(self.writing)
            PyThread_free_lock(self.syncing)

    def renew(self, int lock_fd):
        """In a forked child the old mutexes may be held by threads that are not there, so they are left."""
        self.writing, self.syncing = PyThread_allocate_lock(), PyThread_allocate_lock()
        if self.writing == NULL or self.syncing == NULL:
            raise MemoryError
        self.lock_fd, self.has_written = lock_fd, False

    def close(self):
        """Waits for the append under way. The caller then closes the lock's descriptor."""
        with nogil:
            PyThread_acquire_lock(self.writing, WAIT_LOCK)
            self.lock_fd, self.attention = -1, True
            PyThread_release_lock(self.writing)
        self.log = None

    def __enter__(self):
        if not self.try_lock():
            with nogil:
                self.lock()

    def __exit__(self, *_):
        self.unlock()

    def append_locked(self, Batch batch not None):
        """For the holder of the lock. The frame is neither synced nor visible yet."""
        cdef u64 end = 0
        batch.seal()
        return self.place(self.log, batch, None, &end)

    def sync_tail(self):
        cdef OpenLog log = self.log
        cdef u64 tail = shared_load(&self.words.tail)
        if log is None or log.reader.number != tail >> 32:
            return OTHER_LOG
        with nogil:
            self.sync_to(log, tail)
        return DONE

    cpdef int append(self, Batch batch, ReadSet reads) except -1:
        """Commits `batch`, unless `reads` conflict. Any outcome but DONE has written nothing."""
        cdef OpenLog log = self.log
        cdef u64 end = 0
        cdef int outcome
        if self.attention:
            return UNWELL
        if batch.buffer.size <= SMALL_FRAME and not observed() and self.try_lock():
            batch.seal()
            outcome = self.place_and_unlock(log, batch, reads, &end)
            if outcome == DONE and not self.sync:
                shared_raise(&self.words.committed, end)
                if <u32>end // WRITEBACK_STEP == (<u32>end - batch.buffer.size - 8) // WRITEBACK_STEP:
                    return DONE
        else:
            outcome = -1
        with nogil:
            if outcome < 0:
                batch.seal()
                self.lock()
                outcome = self.place_and_unlock(log, batch, reads, &end)
            if outcome == DONE or outcome == CONFLICT:
                # The frame that conflicts may be waiting for its sync. A retry must see it, so help.
                if self.sync if outcome == DONE else shared_load(&self.words.committed) < end:
                    self.sync_to(log, end)
                elif <u32>end // WRITEBACK_STEP != (<u32>end - batch.buffer.size - 8) // WRITEBACK_STEP:
                    # Otherwise rotation would sync the whole log with the lock held.
                    start_writeback(log.fd, 0, <u32>end // WRITEBACK_STEP * WRITEBACK_STEP)
                shared_raise(&self.words.committed, end)
        return outcome

    cdef bint try_lock(self) noexcept nogil:
        if not PyThread_acquire_lock(self.writing, NOWAIT_LOCK):
            return False
        if self.lock_fd >= 0 and mutex_take(self.words.mutex, self.lock_fd, False) == 0:
            return True
        PyThread_release_lock(self.writing)
        return False

    cdef int lock(self) except -1 nogil:
        cdef int error = EINTR
        PyThread_acquire_lock(self.writing, WAIT_LOCK)
        while error == EINTR and self.lock_fd >= 0:
            error = mutex_take(self.words.mutex, self.lock_fd, True)
        if error:
            PyThread_release_lock(self.writing)
            return closed() if self.lock_fd < 0 else check(error, "control")
        return 0

    cdef void unlock(self) noexcept nogil:
        mutex_give(self.words.mutex, self.lock_fd)
        PyThread_release_lock(self.writing)

    cdef int place_and_unlock(self, OpenLog log, Batch batch, ReadSet reads, u64* end) except -1 nogil:
        try:
            return self.place(log, batch, reads, end)
        finally:
            self.unlock()

    cdef int place(self, OpenLog log, Batch batch, ReadSet reads, u64* end) except -1 nogil:
        cdef Words* words = self.words
        cdef Frame* frame = <Frame*>batch.buffer.data
        cdef u64 tail = words.tail, offset = <u32>tail, synced = shared_load(&words.synced)
        end[0] = tail
        if words.dirty or shared_load(&words.failed):
            return UNWELL
        if log is None or log.reader.number != tail >> 32:
            return OTHER_LOG
        if words.last_drop > batch.vouched:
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
        check(self.write(log, frame, offset), log.reader.name)
        end[0] = tail + frame_size(frame)
        words.previous, words.last_frame = frame.checksum, tail
        if batch.drops:
            shared_store(&words.last_drop, end[0])
        shared_store(&words.tail, end[0])
        self.control.attest(&words.log_witness, synced)
        shared_store(&words.dirty, False)
        self.has_written = True
        return DONE

    cdef int write(self, OpenLog log, Frame* frame, u64 offset) noexcept nogil:
        cdef Words* words = self.words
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

    cdef int sync_to(self, OpenLog log, u64 end) except -1 nogil:
        """One thread syncs everything appended so far; those that waited for it find their work done."""
        cdef int error = 0
        cdef u64 tail
        PyThread_acquire_lock(self.syncing, WAIT_LOCK)
        # Rotation raises `synced` past the old log, so if there is work left the tail is in this one.
        tail = shared_load(&self.words.tail)
        if shared_load(&self.words.synced) < end:
            error = shared_load(&self.words.failed) or try_sync(log.fd)
            if error:
                shared_store(&self.words.failed, error)
            else:
                shared_raise(&self.words.synced, tail)
        PyThread_release_lock(self.syncing)
        return check(error, log.reader.name)
