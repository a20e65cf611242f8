"""One process's means of taking the write lock, which mutex.pxd implements. A forked child makes its own."""

cimport cython
from libc.errno cimport EACCES, EAGAIN

from keyrange.host cimport forks
from keyrange.keyfile.syscalls cimport check
from keyrange.log.control cimport lack_of_room
from keyrange.log.mutex cimport HAS_WAITERS, byte_is_locked, claim_token, mutex_give, mutex_try, mutex_wait
from keyrange.log.syncturns cimport init_turns
from keyrange.log.tuning cimport LONGEST_LOCK_WAIT, TOKEN_ATTEMPTS

import os

cdef extern from * nogil:
    """
    static __thread int write_locks_here;
    """
    int write_locks_here


def holds_a_write_lock():
    """Whether this thread holds any store's write lock. A holder never sleeps, so greenlets need not be told apart."""
    return write_locks_here > 0


def has_locked_byte(Descriptor file not None, long offset):
    """Whether anyone has a record lock on that byte."""
    with file.borrowed() as fd:
        return byte_is_locked(fd, offset)


@cython.final
cdef class WriteLock:
    """`file` is a private descriptor of the control file.

    `membership` is the descriptor of Table.meta whose shared flock tells other processes that the page is live.
    """

    def __init__(self, Control control not None, Descriptor file not None, Descriptor membership not None):
        cdef int error = 0
        self.control, self.word, self.file, self.membership = control, &control.words.write_lock, file, membership
        self.fd, self.depth = file.fd, forks.depth
        init_turns(&self.syncs)
        for _ in range(TOKEN_ATTEMPTS):
            self.token = int.from_bytes(os.urandom(4)) & ~HAS_WAITERS | 1
            self.borrow()
            # Claiming the token that a dead holder left in the word would make that holder look alive.
            error = EAGAIN if self.token == self.word[0] & ~HAS_WAITERS else claim_token(self.fd, self.token)
            self.give_back()
            if error != EAGAIN and error != EACCES:
                break
        check(error, file.path)

    @property
    def usable(self):
        return is_usable(self)

    @property
    def sync_count(self):
        """How often this process has synced the log through this lock."""
        return self.syncs.taken if self.depth == forks.depth else 0

    def attempt(self):
        """A guard that gives whether it got the lock within a few milliseconds."""
        return Attempt(self)

    cdef int borrow(self) except -1:
        """Keeps both descriptors open, so that closing the store cannot make a holder look dead or gone."""
        self.file.borrow()
        try:
            self.membership.borrow()
        except BaseException:
            self.file.give_back()
            raise
        return 0

    cdef void give_back(self) noexcept:
        self.membership.give_back()
        self.file.give_back()

    cdef bint try_take(self) noexcept nogil:
        global write_locks_here
        cdef bint taken = mutex_try(self.word, &self.own, self.token, self.fd)
        write_locks_here += taken
        return taken

    cdef bint take_soon(self) noexcept nogil:
        """Waits up to LONGEST_LOCK_WAIT for the lock, so it is called without the GIL."""
        global write_locks_here
        if self.try_take():
            return True
        cdef bint taken = mutex_wait(self.word, &self.own, self.token, self.fd, LONGEST_LOCK_WAIT)
        write_locks_here += taken
        return taken

    cdef void give(self) noexcept nogil:
        global write_locks_here
        write_locks_here -= 1
        # A child that was forked inside the lock has only a copy of its parent's hold.
        if self.depth == forks.depth:
            mutex_give(self.word, &self.own, self.fd)


@cython.final
cdef class Attempt:
    """The guard behind `WriteLock.attempt`. It gives up the GIL only if it has to wait."""

    cdef WriteLock lock
    cdef bint taken

    def __init__(self, WriteLock lock not None):
        lock.borrow()
        self.lock = lock

    def __enter__(self):
        cdef WriteLock lock = self.lock
        check(lack_of_room(lock.control), lock.file.path)
        self.taken = lock.try_take()
        if not self.taken:
            with nogil:
                self.taken = lock.take_soon()
        return self.taken

    def __exit__(self, *_):
        self.leave()

    def __del__(self):
        self.leave()

    cdef leave(self):
        cdef WriteLock lock = self.lock
        if lock is not None:
            self.lock = None
            if self.taken:
                lock.give()
            lock.give_back()
