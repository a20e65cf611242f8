"""The next log while it is still a temporary file. All but its header is written here, before the write lock."""

cimport cython
from libc.string cimport memcpy

from keyrange.keyfile.bytes cimport span, u8, u32
from keyrange.keyfile.checksum cimport checksum
from keyrange.keyfile.syscalls cimport check, start_writeback, try_write
from keyrange.log.frame cimport LOG_HEADER, Frame, frame_size, head_of_payload, header_checksum
from keyrange.log.tuning cimport WRITEBACK_STEP


@cython.final
cdef class LogDraft:
    """Writes `batch` as the first frame of `file`. `header` lacks only what depends on the log before."""

    def __init__(self, Descriptor file not None, str name not None, bytes header not None, Batch batch, u64 follows):
        cdef int fd, error
        self.file, self.name, self.batch, self.follows = file, name.encode(), batch, follows
        self.c_name, self.size = self.name, LOG_HEADER
        memcpy(&self.header, <const char*>header, min(<size_t>len(header), sizeof(LogHeader)))
        if batch is not None:
            fd = file.borrow()
            with nogil:
                error = self.write_frame(fd)
            file.give_back()
            check(error, file.path)

    cdef int write_frame(self, int fd) noexcept nogil:
        cdef Frame* frame = self.batch.complete()
        cdef u64 offset = LOG_HEADER, piece
        cdef int error
        frame.synced, frame.previous = 0, 0
        frame.checksum = self.last_checksum = header_checksum(frame, self.header.salt, LOG_HEADER)
        self.size = LOG_HEADER + frame_size(frame)
        while offset < self.size:
            piece = min(self.size - offset, WRITEBACK_STEP - offset % WRITEBACK_STEP)
            error = try_write(fd, span(<const u8*>frame + offset - LOG_HEADER, piece), offset)
            if error:
                return error
            # The first and the last piece are written to again under the write lock, which must not wait for the disk.
            if piece == WRITEBACK_STEP:
                start_writeback(fd, offset, piece)
            offset += piece
        return 0

    cdef int write_stamp(self, u64* last_stamp) noexcept nogil:
        """Gives a stamped frame its place in the order of commits. Otherwise as `write_header`."""
        if self.batch is None or not self.batch.stamp_at:
            return 0
        cdef Frame* frame = <Frame*>self.batch.buffer.data
        self.batch.stamp_after(last_stamp)
        frame.checksum = self.last_checksum = header_checksum(frame, self.header.salt, LOG_HEADER)
        return try_write(self.file.fd, span(<const u8*>frame, sizeof(Frame) + head_of_payload(frame).size), LOG_HEADER)

    cdef int write_header(self, u64 tail) noexcept nogil:
        """Makes this the log after the one that ends at `tail`. Returns 0 or an errno. The caller borrows `file`."""
        cdef const u8* header = <const u8*>&self.header
        self.header.number, self.header.previous_end = (tail >> 32) + 1, <u32>tail
        self.header.checksum = checksum(span(header, LOG_HEADER - 8), 0)
        return try_write(self.file.fd, span(header, LOG_HEADER), 0)
