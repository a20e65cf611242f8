"""An open file that cannot leak, be closed twice, or be closed under a thread that is using it.

A bare number from os.open has no owner until the next line of Python has run, and a signal handler may raise first.
"""

cimport cython
from libc.errno cimport EAGAIN, EINTR, ENOSPC, errno
from libc.string cimport memcmp
from posix.fcntl cimport O_EXCL
from posix.unistd cimport close, pread, pwrite

from keyrange.host cimport forks
from keyrange.keyfile.syscalls cimport Mapping, check

import os

from keyrange.errors import ClosedError, Error, StorageError
from keyrange.keyfile import syscalls

cdef extern from "<sys/file.h>" nogil:
    int LOCK_SH, LOCK_EX, LOCK_NB, LOCK_UN
    int flock(int fd, int operation)


def storage_error(error, path):
    """The StorageError for an OSError from the system.

    Any other is returned as it is, such as one of ours, or a TimeoutError that a signal handler has raised.
    """
    if isinstance(error, Error) or error.errno is None:
        return error
    return StorageError(error.errno, error.strerror, path)


@cython.final
cdef class Descriptor:
    """Opens `name`, inside the folder `at` if there is one. It is closed by `close`, or else when it is freed.

    A `private` one is closed in forked children, and its lock is this process's alone. Children share any other, and
    its lock lasts until the last of them has closed it.
    """

    def __cinit__(self):
        self.fd = -1

    def __init__(self, name, int flags, Descriptor at=None, *, bint private=False, int mode=0o666):
        cdef uint64_t children
        self.path = name if at is None else os.path.join(at.path, name)
        folder = None if at is None else at.borrow()
        try:
            while True:
                children = forks.children
                self.fd = os.open(name, flags, mode, dir_fd=folder)
                self.depth = forks.depth
                if not private or children == forks.children:
                    break
                # Another thread has forked meanwhile, and that child may have a copy that it knows nothing of.
                self.release()
                flags &= ~O_EXCL
        except OSError as error:
            raise storage_error(error, self.path) from None
        finally:
            if at is not None:
                at.give_back()
        self.private = private
        forks.close_in_children(self.fd, private)

    def __dealloc__(self):
        self.release()

    def close(self):
        """Closes the file as soon as no borrower is using it. Later uses raise ClosedError."""
        self.is_open()
        self.closed = True
        if not self.users:
            self.release()

    def borrowed(self):
        """A guard that gives the descriptor's number, which stays valid inside it."""
        return Borrowed(self)

    def status(self):
        cdef int fd = self.borrow()
        try:
            return os.fstat(fd)
        except OSError as error:
            raise storage_error(error, self.path) from None
        finally:
            self.give_back()

    def read(self, size, offset):
        cdef int fd = self.borrow()
        try:
            return os.pread(fd, size, offset)
        except OSError as error:
            raise storage_error(error, self.path) from None
        finally:
            self.give_back()

    def write(self, data, offset):
        with Borrowed(self) as fd:
            syscalls.write(fd, data, offset, self.path)

    def sync(self):
        with Borrowed(self) as fd:
            syscalls.sync(fd, self.path)

    def map(self, size, bint writable=False):
        with Borrowed(self) as fd:
            return Mapping(fd, size, self.path, writable)

    def try_lock(self, *, bint shared=False):
        """Takes its flock, or changes the kind of the one that it has. False if another holder stands in the way."""
        cdef int fd = self.borrow()
        cdef int error = errno if flock(fd, (LOCK_SH if shared else LOCK_EX) | LOCK_NB) else 0
        self.locked |= error == 0
        self.give_back()
        if error != EAGAIN and error != EINTR:
            check(error, self.path)
        return error == 0

    def exchange(self, bytes old not None, bytes new not None, long offset):
        """Compare-and-swap under the file's flock: writes `new` at `offset` if `old` is there.

        Returns what was there, or None if the flock is taken. What lies past the end reads as zeros. No Python code
        runs under the flock, so signal handlers need not be put off.
        """
        cdef bytes found = bytes(len(old))
        cdef ssize_t written
        cdef int fd = self.borrow(), error = 0
        cdef bint locked = flock(fd, LOCK_EX | LOCK_NB) == 0
        if not locked or pread(fd, <char*>found, len(old), offset) < 0:
            error = errno
        elif memcmp(<char*>found, <char*>old, len(old)) == 0:
            written = pwrite(fd, <char*>new, len(new), offset)
            error = errno if written < 0 else ENOSPC if written < len(new) else 0
        if locked:
            flock(fd, LOCK_UN)
        self.give_back()
        if locked or error != EAGAIN:
            check(error, self.path)
        return found if locked else None

    cdef bint is_open(self) noexcept:
        """Whether it may be borrowed. The first call in a forked child also resets what was true only of the parent."""
        if self.depth != forks.depth:
            # The threads that were using it are gone, and so is a private descriptor.
            self.depth, self.users = forks.depth, 0
            if self.private:
                self.fd = -1
        return self.fd >= 0 and not self.closed

    cdef int borrow(self) except -1:
        """The descriptor's number, which stays open until `give_back`. Both need the GIL, which guards `users`."""
        if not self.is_open():
            raise ClosedError("the store is closed" if self.closed else f"{self.path} belongs to the parent process")
        self.users += 1
        return self.fd

    cdef void give_back(self) noexcept:
        self.users = max(self.users - 1, 0)
        if self.closed and not self.users:
            self.release()

    cdef void release(self) noexcept:
        self.is_open()
        cdef int fd = self.fd
        if fd < 0:
            return
        self.fd = -1
        if self.private:
            if self.locked:
                # A child forked a moment ago may not have closed its copy yet.
                flock(fd, LOCK_UN)
            forks.close_in_children(fd, False)
        close(fd)


@cython.final
cdef class Borrowed:
    cdef Descriptor file
    cdef int fd

    def __init__(self, Descriptor file not None):
        self.fd = file.borrow()
        self.file = file

    def __enter__(self):
        return self.fd

    def __exit__(self, *_):
        self.drop()

    def __del__(self):
        self.drop()

    cdef drop(self):
        cdef Descriptor file = self.file
        if file is not None:
            self.file = None
            file.give_back()
