"""The compiled half of the file-system seam (fs.py is the other): write, sync and map."""

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_FillInfo, PyBuffer_Release, PyObject_GetBuffer
from libc.errno cimport EINTR, EIO, ENOSPC, errno
from posix.mman cimport MADV_RANDOM, MADV_WILLNEED, MAP_FAILED, MAP_SHARED, PROT_READ, PROT_WRITE, madvise, mmap, munmap
from posix.unistd cimport _SC_PAGESIZE, pwrite, sysconf

from keyrange.keyfile.bytes cimport Slice, after, bytes_of, span, u8, u64
from keyrange.keyfile.tuning cimport READ_AHEAD_CALL

import os

from keyrange.errors import StorageError

cdef extern from * nogil:
    """
    #include <fcntl.h>
    #ifdef __linux__
    #include <sys/mman.h>
    #include <sys/stat.h>
    #include <sys/vfs.h>
    enum { populate_read = 22 };
    /* On tmpfs, reading a hole through a mapping takes room, and raises SIGBUS if there is none. So the holes are
       filled beforehand by MADV_POPULATE_READ, from Linux 5.14, which fails instead. */
    static int holes_lack_room(int fd, void* address, size_t size) {
        const long tmpfs = 0x01021994;
        struct stat file;
        struct statfs disk;
        if (fstat(fd, &file) || file.st_blocks * 512 >= file.st_size) return 0;
        if (fstatfs(fd, &disk) || disk.f_type != tmpfs) return 0;
        return madvise(address, size < (size_t)file.st_size ? size : file.st_size, populate_read) && errno == EFAULT;
    }
    /* The advice is taken back at once, so that lookups in these pages go on reading only what they touch. */
    static int fault_in_order(void* pages, size_t size) {
        int done = !madvise(pages, size, MADV_NORMAL) && !madvise(pages, size, populate_read);
        madvise(pages, size, MADV_RANDOM);
        return done;
    }
    #else
    #define holes_lack_room(fd, address, size) 0
    #define fault_in_order(pages, size) 0
    #endif
    #ifdef F_FULLFSYNC  /* On macOS, fsync stops at the drive's cache. */
    #define sync_data(fd) fcntl(fd, F_FULLFSYNC)
    #else
    #define sync_data(fd) fdatasync(fd)
    #endif
    #ifdef SYNC_FILE_RANGE_WRITE
    #define begin_writeback(fd, offset, size) sync_file_range(fd, offset, size, SYNC_FILE_RANGE_WRITE)
    #else
    #define begin_writeback(fd, offset, size) 0
    #endif
    """
    bint holes_lack_room(int fd, void* address, size_t size)
    bint fault_in_order(void* pages, size_t size)
    int sync_data(int fd)
    int begin_writeback(int fd, u64 offset, u64 size)

cdef enum:
    SKIPPED = -1  # From `ask_observer`, in the place of an errno: the sync is not to be made.

cdef size_t page_size = sysconf(_SC_PAGESIZE)
cdef object observer = None
cdef bint has_observer = False


def observe(function):
    """Has `function(operation, *arguments)` called before every change to a file; None stops that.

    It fails the operation by raising OSError, and skips a sync by returning True.
    """
    global observer, has_observer
    observer, has_observer = function, function is not None


def announce(*event):
    """Tells the observer, if there is one, of a change about to be made. A true result asks to skip a sync."""
    return has_observer and observer(*event)


cdef bint observed() noexcept nogil:
    return has_observer


cdef int ask_observer(int fd, Slice data, u64 offset) noexcept with gil:
    """Announces a write, or a sync if `data` is null. Returns 0, SKIPPED, or the errno to fail with."""
    try:
        if data.data == NULL:
            return SKIPPED if announce("sync", fd) else 0
        announce("write", fd, offset, bytes_of(data))
        return 0
    except OSError as error:
        return error.errno or EIO


cdef int try_write(int fd, Slice data, u64 offset) noexcept nogil:
    cdef ssize_t written
    cdef int verdict = ask_observer(fd, data, offset) if has_observer and data.size else 0
    if verdict:
        return verdict
    while data.size:
        written = pwrite(fd, data.data, data.size, offset)
        if written >= 0:
            data = after(data, written)
            offset += written
        elif errno != EINTR:
            return errno
    return 0


cdef int try_sync(int fd) noexcept nogil:
    cdef int verdict = ask_observer(fd, span(NULL, 0), 0) if has_observer else 0
    if verdict:
        return 0 if verdict == SKIPPED else verdict
    while sync_data(fd) < 0:
        if errno != EINTR:
            return errno
    return 0


cdef int fail(int error, object path) except -1 with gil:
    raise StorageError(error, os.strerror(error), path)


cdef int check(int error, object path) except -1 nogil:
    """Raises the StorageError for a non-zero errno, taking the GIL only then."""
    return fail(error, path) if error else 0


cdef void start_writeback(int fd, u64 offset, u64 size) noexcept nogil:
    """A hint that keeps the later sync short. It promises nothing, so errors are left to that sync."""
    begin_writeback(fd, offset, size)


cdef void read_ahead(const u8* data, size_t size) noexcept nogil:
    """Starts reading these mapped bytes from the disk, and does not wait for them. As a hint, it cannot fail."""
    cdef size_t at = <size_t>data & ~(page_size - 1), end = <size_t>data + size
    while size and at < end:
        madvise(<void*>at, min(end - at, <size_t>READ_AHEAD_CALL), MADV_WILLNEED)
        at += READ_AHEAD_CALL


cdef bint read_in_order(const u8* data, size_t size) noexcept nogil:
    """Waits for these mapped bytes, and lets the kernel's own read-ahead run on past them. False if it cannot.

    That fills the page cache in large pieces. `read_ahead` does so a page at a time, which takes the processor
    longer than a fast disk needs to deliver them.
    """
    cdef size_t skipped = <size_t>data & (page_size - 1)
    return fault_in_order(<void*>(data - skipped), skipped + size)


def write(int fd, data, u64 offset, path):
    cdef Py_buffer view
    cdef int error
    PyObject_GetBuffer(data, &view, PyBUF_SIMPLE)
    with nogil:
        error = try_write(fd, span(<u8*>view.buf, view.len), offset)
    PyBuffer_Release(&view)
    check(error, path)


def sync(int fd, path):
    with nogil:
        check(try_sync(fd), path)


cdef class Mapping:
    """`size` bytes of a file, as a read-only buffer. Unlike mmap.mmap it holds no descriptor."""

    def __init__(self, int fd, size_t size, path, bint writable=False):
        if size == 0:
            return
        cdef void* address = mmap(NULL, size, PROT_READ | (PROT_WRITE if writable else 0), MAP_SHARED, fd, 0)
        if address == MAP_FAILED:
            fail(errno, path)
        self.data = <u8*>address
        self.size = size
        if holes_lack_room(fd, address, size):
            fail(ENOSPC, path)

    def expect_random_reads(self):
        """Makes a page fault read its own page only. Whatever reads the mapping in order must then read ahead."""
        if self.size:
            madvise(self.data, self.size, MADV_RANDOM)

    def read_ahead(self, size_t offset, size_t size):
        """Starts reading `size` bytes from `offset`, or as many as the mapping has, and does not wait for them."""
        if offset < self.size:
            with nogil:
                read_ahead(self.data + offset, min(size, self.size - offset))

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, self.data, self.size, 1, flags)

    def __dealloc__(self):
        if self.data != NULL:
            # Letting go of a deleted file frees its blocks, which takes a while.
            with nogil:
                munmap(self.data, self.size)
