"""A log's frames as a backup keeps them: grouped by tenant, each after its u32 offset in the log."""

from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_Resize
from libc.string cimport memcpy

from keyrange.keyfile.bytes cimport Slice, after, bytes_of, load32, span, store32, u8, u64
from keyrange.log.frame cimport LOAD_TAG, LOG_HEADER, Frame, frame_size, header_checksum, payload_checksum
from keyrange.log.logreader cimport LogReader

from keyrange.errors import CorruptionError

cdef enum:
    OFFSET_SIZE = 4

LOAD_MARK = mark_of(LOAD_TAG)


cpdef u64 mark_of(u64 tag) noexcept:
    """What stands for a tenant in a pack's head. Tenants that share a mark only fetch each other's chunks."""
    return tag >> 1 & 0xFFFF


def end_of_piece(LogReader log not None, u64 start, u64 end, u64 most):
    """Takes one frame from `start`, and more up to `most` bytes. Returns where they stop, and where the last starts."""
    cdef u64 last = start, stop = start, size
    with nogil:
        while stop < end:
            size = frame_size(log.committed_at(stop, end))
            if stop > start and stop + size - start > most:
                break
            last, stop = stop, stop + size
    return stop, last


def grouped_frames(LogReader log not None, u64 start, u64 end):
    """The frames between two offsets by their tenants' marks; and the offsets of those that fail their checksums."""
    cdef const Frame* frame
    cdef bytearray group
    cdef size_t used, size
    cdef u8* place
    groups, unsound = {}, []
    while start < end:
        frame = log.committed_at(start, end)
        mark, size = mark_of(frame.tag), frame_size(frame)
        group = groups.get(mark)
        if group is None:
            group = groups[mark] = bytearray()
        used = len(group)
        PyByteArray_Resize(group, used + OFFSET_SIZE + size)
        place = <u8*>PyByteArray_AS_STRING(group) + used
        store32(place, start)
        memcpy(place + OFFSET_SIZE, frame, size)
        if frame.payload_checksum != payload_checksum(frame):
            unsound.append(start)
        start += size
    return groups, unsound


cdef const Frame* take_frame(Slice* rest, u64* offset) except NULL:
    cdef const Frame* frame = <const Frame*>(rest.data + OFFSET_SIZE)
    if rest.size < OFFSET_SIZE + sizeof(Frame) or rest.size < OFFSET_SIZE + frame_size(frame):
        raise CorruptionError("a piece of a saved log is malformed")
    offset[0] = load32(rest.data)
    rest[0] = after(rest[0], OFFSET_SIZE + frame_size(frame))
    return frame


def in_log_order(chunks, u64 start, u64 end):
    """The log's bytes between two offsets, from the chunks that `grouped_frames` of the same offsets has filled."""
    cdef bytearray log = bytearray(end - start)
    cdef const u8[::1] chunk
    cdef const Frame* frame
    cdef Slice rest
    cdef u64 offset, filled = 0
    for chunk in chunks:
        rest = span(&chunk[0], chunk.shape[0])
        while rest.size:
            frame = take_frame(&rest, &offset)
            if offset < start or offset + frame_size(frame) > end:
                raise CorruptionError("a piece of a saved log has another's frames")
            memcpy(PyByteArray_AS_STRING(log) + (offset - start), frame, frame_size(frame))
            filled += frame_size(frame)
    if filled != end - start:
        raise CorruptionError("a piece of a saved log lacks frames")
    return log


def tenants_frames(chunks, u64 tag):
    """The (offset, frame) of the tenant's frames, and of loads' markers."""
    cdef const u8[::1] chunk
    cdef const Frame* frame
    cdef Slice rest
    cdef u64 offset
    found = []
    for chunk in chunks:
        rest = span(&chunk[0], chunk.shape[0])
        while rest.size:
            frame = take_frame(&rest, &offset)
            if frame.tag == tag or frame.tag == LOAD_TAG:
                found.append((offset, bytes_of(span(<const u8*>frame, frame_size(frame)))))
    return found


def chained(list frames not None, u64 salt):
    """Some of a log's frames, from `tenants_frames`, as all that follows the header of a log with this salt."""
    cdef bytearray log = bytearray().join(frames)
    cdef u64 offset = 0, previous = 0
    cdef Frame* frame
    while offset < <u64>len(log):
        frame = <Frame*>(PyByteArray_AS_STRING(log) + offset)
        frame.previous, frame.synced = previous, 0
        frame.checksum = previous = header_checksum(frame, salt, LOG_HEADER + offset)
        offset += frame_size(frame)
    return log
