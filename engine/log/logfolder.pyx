"""The calls on a store's folder that the log makes without the GIL. A test's observer hears of them as of any other."""

cimport cython
from libc.errno cimport EINTR, EIO, errno
from libc.stdio cimport snprintf
from libc.string cimport strcmp, strrchr
from posix.fcntl cimport O_RDONLY
from posix.unistd cimport close, fsync

from keyrange.keyfile.syscalls cimport check, observed

import os

from keyrange.keyfile.syscalls import announce

cdef extern from * nogil:
    """
    #include <dirent.h>
    #include <fcntl.h>
    #include <stdio.h>
    #define clear_errno() (errno = 0)
    """
    void clear_errno()
    ctypedef struct DIR
    ctypedef struct Entry "struct dirent":
        char* d_name
    int O_CLOEXEC
    int openat(int folder, const char* name, int flags)
    int renameat(int folder, const char* name, int new_folder, const char* new_name)
    DIR* fdopendir(int fd)
    Entry* readdir(DIR* listing)
    int closedir(DIR* listing)

cdef enum:
    NAME_SIZE = 32
    SKIPPED = -1  # From `ask_observer`, in the place of an errno.


cdef inline void spell_name(char* name, u64 number) noexcept nogil:
    """As `file_name(number, LOG)` in meta/names.py."""
    snprintf(name, NAME_SIZE, "%06u.log", <unsigned int>number)


cdef int open_in(int folder, const char* name) noexcept nogil:
    cdef int fd = openat(folder, name, O_RDONLY | O_CLOEXEC)
    while fd < 0 and errno == EINTR:
        fd = openat(folder, name, O_RDONLY | O_CLOEXEC)
    return fd if fd >= 0 else -errno


cdef int find_log(DIR* listing, const char** name) noexcept nogil:
    """Sets `name` to the listing's next name that ends as a log's does, or to NULL. Returns 0 or an errno."""
    cdef const char* suffix
    cdef Entry* entry
    while True:
        clear_errno()
        entry = readdir(listing)
        if entry == NULL:
            name[0] = NULL
            return errno
        suffix = strrchr(entry.d_name, ord("."))
        if suffix != NULL and strcmp(suffix, ".log") == 0:
            name[0] = entry.d_name
            return 0


@cython.final
cdef class LogFolder:
    def __init__(self, Descriptor directory not None):
        self.directory = directory

    def log_names(self):
        """The names that end in `.log`. The other files, of which there may be thousands, cost no Python objects."""
        cdef const char* name = NULL
        self.directory.borrow()
        cdef int fd = self.open_listing()
        self.directory.give_back()
        check(max(-fd, 0), self.directory.path)
        cdef DIR* listing = fdopendir(fd)
        cdef int error = errno
        if listing == NULL:
            close(fd)
            check(error, self.directory.path)
        try:
            names = []
            while True:
                with nogil:
                    error = find_log(listing, &name)
                check(error, self.directory.path)
                if name == NULL:
                    return names
                names.append(os.fsdecode(<bytes>name))
        finally:
            closedir(listing)

    cdef int open_log(self, u64 number) noexcept nogil:
        """A descriptor that the caller closes, or minus an errno."""
        cdef char[NAME_SIZE] name
        spell_name(name, number)
        return open_in(self.directory.fd, name)

    cdef int open_listing(self) noexcept nogil:
        """As `open_log`, for the folder itself: `directory` can be neither read nor synced."""
        return open_in(self.directory.fd, ".")

    cdef int sync_listing(self, int listing) noexcept nogil:
        """Makes the names in the folder durable. Returns 0 or an errno."""
        cdef int verdict = 0
        if observed():
            with gil:
                verdict = self.ask_observer(("sync_folder", self.directory.path))
        if verdict:
            return 0 if verdict == SKIPPED else verdict
        while fsync(listing) < 0:
            if errno != EINTR:
                return errno
        return 0

    cdef int name_as_log(self, const char* draft, u64 number) noexcept nogil:
        """Renames the file `draft` to be the log of this number. Returns 0 or an errno."""
        cdef char[NAME_SIZE] name
        spell_name(name, number)
        cdef int verdict = self.announce_rename(draft, name) if observed() else 0
        if verdict > 0:
            return verdict
        return errno if renameat(self.directory.fd, draft, self.directory.fd, name) else 0

    cdef int announce_rename(self, const char* draft, const char* name) noexcept with gil:
        path = self.directory.path
        return self.ask_observer(("rename", os.path.join(path, draft.decode()), os.path.join(path, name.decode())))

    cdef int ask_observer(self, tuple event) noexcept:
        """Returns 0, SKIPPED, or the errno to fail with."""
        try:
            return SKIPPED if announce(*event) else 0
        except OSError as error:
            return error.errno or EIO
