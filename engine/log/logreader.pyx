"""Finding the frames of one mapped log. Callers say where it ends: the mapping is longer than the file."""

cimport cython

from keyrange.keyfile.bytes cimport Slice, after, bytes_of
from keyrange.log.batch cimport Batch, new_batch
from keyrange.log.frame cimport (LOAD_NOTE, LOAD_TAG, LOG_HEADER, OPERATION_HEADER, PAST_EVERY_LOG, SILENT_NOTE,
                                 STAMPED_NOTE, Section, add_puts, frame_size, header_checksum, payload_checksum,
                                 payload_of, take_section)

from keyrange.keyfile.envelope import damage

# What Python needs of frame.pxd.
HEADER_SIZE, EVERYTHING = LOG_HEADER, PAST_EVERY_LOG


@cython.final
cdef class LogReader:
    def __init__(self, Mapping mapping not None, str name, u64 number, u64 salt, u64 previous_end):
        self.mapping, self.data, self.capacity = mapping, mapping.data, mapping.size
        self.name, self.number, self.salt, self.previous_end = name, number, salt, previous_end

    def sound_part(self, u64 size):
        """Where the unbroken chain of frames ends, where its last frame starts, and that one's checksum."""
        cdef u64 offset = LOG_HEADER, last = LOG_HEADER, previous = 0
        cdef const Frame* frame
        with nogil:
            while True:
                frame = self.whole_at(offset, size)
                if frame == NULL or frame.previous != previous:
                    break
                last, previous = offset, frame.checksum
                offset += frame_size(frame)
        return offset, last, previous

    def synced_at(self, u64 offset, u64 end):
        """The `synced` of the frame at `offset`; 0 if there is none before `end`."""
        cdef const Frame* frame = self.header_at(offset, end)
        return 0 if frame == NULL else frame.synced

    def load_note(self, u64 end):
        """The note of the load whose marker is the log's first frame, if that lies before `end`; otherwise None.

        Raises CorruptionError if the marker is damaged, or the header of whichever frame comes first.
        """
        cdef Section section
        if end <= LOG_HEADER:
            return None
        cdef const Frame* frame = self.committed_at(LOG_HEADER, end)
        if frame.tag != LOAD_TAG:
            return None
        if frame.payload_checksum != payload_checksum(frame):
            self.damaged(frame)
        cdef Slice rest = payload_of(frame)
        if not take_section(&rest, &section) or section.table != LOAD_NOTE:
            return None
        if section.operations.size < OPERATION_HEADER:
            self.damaged(frame)
        return bytes_of(after(section.operations, OPERATION_HEADER))

    def leftovers(self, u64 end, u64 size):
        """What lies past `end`: where the non-zero bytes stop, and the highest `synced` of any frame header there.

        If that is above `end`, frames that were once durable have been damaged.
        """
        cdef u64 offset = end, synced = 0
        cdef const Frame* frame
        size = min(size, self.capacity)
        cdef u64 used = size
        with nogil:
            while used > end and self.data[used - 1] == 0:
                used -= 1
            while offset < used:
                frame = self.header_at(offset, size)
                if frame != NULL:
                    synced = max(synced, frame.synced)
                offset += 8
        return max(used, end), synced

    def salvage(self, u64 size):
        """Yields (start, end, batch) of each whole frame, skipping damage. A load's marker has no batch."""
        cdef u64 offset = LOG_HEADER
        cdef const Frame* frame
        cdef Batch batch
        while offset < min(size, self.capacity):
            frame = self.whole_at(offset, size)
            if frame == NULL:
                offset += 8
                continue
            batch = None
            if frame.tag != LOAD_TAG:
                batch = new_batch(frame.tag, frame.payload_size)
                batch.add_sections(payload_of(frame))
            yield offset, offset + frame_size(frame), batch
            offset += frame_size(frame)

    def frame_at(self, u64 offset, u64 end):
        """(tag, where it ends, sections) of the frame at `offset`; None unless its header is sound.

        The sections are (table id, table key), with (0, b"") for any rest that is none. They are from the payload,
        which is unchecked, and so may be wrong.
        """
        cdef const Frame* frame = self.header_at(offset, end)
        cdef Section section
        if frame == NULL:
            return None
        cdef Slice rest = payload_of(frame)
        sections = []
        while offset + frame_size(frame) <= min(end, self.capacity) and take_section(&rest, &section):
            if section.table not in (SILENT_NOTE, STAMPED_NOTE) or section.operations.size:
                sections.append((section.table, bytes_of(section.name)))
        return frame.tag, offset + frame_size(frame), sections + [(0, b"")] * bool(rest.size)

    def next_header(self, u64 offset, u64 end):
        """Where the first sound header of a frame is, from `offset` on; `end` if there is none before that."""
        while offset < min(end, self.capacity) and self.header_at(offset, self.capacity) == NULL:
            offset += 8
        return offset if offset < min(end, self.capacity) else end

    cdef const Frame* header_at(self, u64 offset, u64 end) noexcept nogil:
        """The frame at `offset` if its header lies before `end` and passes its checksum; else NULL."""
        cdef const Frame* frame = <const Frame*>(self.data + offset)
        if offset + sizeof(Frame) > min(end, self.capacity):
            return NULL
        return frame if frame.checksum == header_checksum(frame, self.salt, offset) else NULL

    cdef const Frame* whole_at(self, u64 offset, u64 end) noexcept nogil:
        """The frame at `offset` if all of it lies before `end` and passes both checksums; else NULL."""
        cdef const Frame* frame = self.header_at(offset, end)
        if frame == NULL or offset + frame_size(frame) > min(end, self.capacity):
            return NULL
        return frame if frame.payload_checksum == payload_checksum(frame) else NULL

    cdef const Frame* committed_at(self, u64 offset, u64 end) except NULL nogil:
        """The frame at an offset where one was committed; raises if it is damaged. The payload is left unchecked."""
        cdef const Frame* frame = self.header_at(offset, end)
        if frame == NULL or offset + frame_size(frame) > min(end, self.capacity):
            self.damaged(self.data + offset)
        return frame

    cdef int add_tenants_puts(self, u64 tag, u64 offset, u64 end, Puts* puts) except -1 nogil:
        """Adds those of the tenant's frames between two offsets."""
        cdef const Frame* frame
        while offset < end:
            frame = self.committed_at(offset, end)
            if frame.tag == tag:
                add_puts(payload_of(frame), puts)
            offset += frame_size(frame)
        return 0

    cdef int damaged(self, const void* place) except -1 with gil:
        raise damage(f"{self.name}: the frame at offset {<const u8*>place - self.data} is damaged")
