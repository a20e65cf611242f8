"""Buffered sequential writing that can read back what it wrote, in bounded memory."""

cimport cython
from libc.errno cimport errno
from libc.stdlib cimport free
from libc.string cimport memmove, memset
from posix.unistd cimport ftruncate

from keyrange.host cimport forks
from keyrange.keyfile.bytes cimport after, append, copy, extend, round_up, slice_of, span
from keyrange.keyfile.syscalls cimport check, start_writeback, try_write
from keyrange.keyfile.tuning cimport CHUNK
from keyrange.keyfile.writing.overlap cimport finish_write, start_write

from keyrange.errors import ClosedError

NO_LIMIT = 1 << 63


cdef int stop() except -1 with gil:
    raise ClosedError("the store was closed while this file was being written")


cdef int forked() except -1 with gil:
    raise ClosedError("this file was being written when the process forked, and belongs to the parent")


@cython.final
@cython.no_gc_clear
cdef class Output:
    """Writes to a Descriptor; or, given a Folder, to a nameless file in it, which is made once it is needed."""

    def __init__(self, place):
        self.path, self.fd, self.durable = place.path, -1, isinstance(place, Descriptor)
        self.limit = NO_LIMIT
        if self.durable:
            self.use(place)
        else:
            self.folder = place

    def __dealloc__(self):
        finish_write(&self.behind)
        if self.file is not None:
            self.file.give_back()
        free(self.behind.data.data)
        free(self.buffer.data)

    @property
    def size(self):
        return self.position()

    def write(self, bytes data not None):
        self.add(slice_of(data))

    def flush(self):
        with nogil:
            self.spill(self.buffer.size)

    def switch(self, Descriptor file not None):
        """Goes on at the start of another file. The last one must have been flushed."""
        cdef Descriptor finished = self.file
        self.use(file)
        self.path, self.written, self.mapped = file.path, 0, None
        finished.give_back()

    def truncate(self, u64 size):
        """Takes back what was written after the first `size` bytes, and frees its room on the disk."""
        finish_write(&self.behind)
        self.rewind(min(size, self.position()))
        if self.fd >= 0 and self.file.status().st_size > self.written:
            self.mapped = None
            check(errno if ftruncate(self.fd, self.written) else 0, self.path)

    def close(self):
        cdef Descriptor file = self.file
        finish_write(&self.behind)
        self.progress = self.on_full = None
        mapped, self.mapped = self.mapped, None
        self.fd, self.file, self.cancelled = -1, None, True
        if file is not None:
            file.give_back()
        del mapped

    cdef int use(self, Descriptor file) except -1:
        """Borrows `file` until closing, so that its number stays good for writes made without the GIL."""
        self.fd = file.borrow()
        self.file, self.depth = file, forks.depth
        return 0

    cdef int require_file(self) except -1 nogil:
        """Comes before each write: parks for a fork, raises if cancelled or forked, and makes the nameless file."""
        forks.step_aside()
        if self.cancelled:
            stop()
        if self.fd < 0:
            self.open_scratch()
        return forked() if self.file.private and self.depth != forks.depth else 0

    cdef u64 position(self) noexcept nogil:
        return self.written + self.buffer.size

    cdef u8* claim(self, size_t size) except NULL nogil:
        """Adds `size` bytes for the caller to fill in. The pointer lasts until the next call that writes."""
        self.drain()
        return extend(&self.buffer, size)

    cdef int pad(self, size_t alignment, size_t trailing) except -1 nogil:
        """Adds zeros, so that `trailing` more bytes end on a multiple of `alignment`."""
        cdef size_t size = round_up(self.position() + trailing, alignment) - self.position() - trailing
        memset(self.claim(size), 0, size)
        return 0

    cdef int add(self, Slice data) except -1 nogil:
        cdef size_t size
        while data.size:
            self.drain()
            size = min(data.size, CHUNK - self.buffer.size)
            copy(extend(&self.buffer, size), span(data.data, size))
            data = after(data, size)
        return 0

    cdef int drain(self) except -1 nogil:
        """Once the buffer holds a CHUNK, writes it out up to a multiple of CHUNK in the file."""
        if self.buffer.size >= CHUNK and self.overlapped:
            self.hand_over(self.buffer.size - self.position() % CHUNK)
        elif self.buffer.size >= CHUNK:
            self.spill(self.buffer.size - self.position() % CHUNK)
        return 0

    cdef int open_scratch(self) except -1 with gil:
        return self.use(self.folder.scratch())

    cdef int spill(self, size_t size) except -1 nogil:
        """Writes the first `size` bytes of the buffer to the file."""
        self.require_file()
        check(finish_write(&self.behind), self.path)
        check(try_write(self.fd, span(self.buffer.data, size), self.written), self.path)
        if self.durable and size >= CHUNK // 2:
            start_writeback(self.fd, self.written, size)
        memmove(self.buffer.data, self.buffer.data + size, self.buffer.size - size)
        self.buffer.size -= size
        self.written += size
        return 0 if self.progress is None else self.report()

    cdef int hand_over(self, size_t size) except -1 nogil:
        """As `spill`, but on a second thread. The write's error is raised by the next one, or by `flush`."""
        self.require_file()
        check(finish_write(&self.behind), self.path)
        self.behind.data.size = 0
        append(&self.behind.data, after(span(self.buffer.data, self.buffer.size), size))
        self.buffer, self.behind.data = self.behind.data, self.buffer
        self.behind.data.size, self.behind.offset, self.behind.fd = size, self.written, self.fd
        self.written += size
        start_write(&self.behind)
        return 0

    cdef int report(self) except -1 with gil:
        self.progress(self.written)
        return 0

    cdef int map_written(self) except -1 with gil:
        self.mapped = Mapping(self.fd, self.written, self.path)
        return 0

    cdef int read_back(self, u64 offset, Slice* data) except -1 nogil:
        """What was written from `offset` on. It lasts until the next call on this output."""
        if offset >= self.written:
            data[0] = span(self.buffer.data + (offset - self.written), self.position() - offset)
        else:
            self.spill(self.buffer.size)
            self.map_written()
            data[0] = span(self.mapped.data + offset, self.written - offset)
        return 0

    cdef void rewind(self, u64 offset) noexcept nogil:
        """Makes writing go on from `offset`. Unlike `truncate`, it leaves the file as it is."""
        self.written = min(self.written, offset)
        self.buffer.size = offset - self.written
