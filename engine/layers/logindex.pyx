"""The memtables of one log.

Following the log only notes where each tenant's frames are. They are applied when that tenant is next
read, so nobody pays for replaying a neighbour's writes.
"""

cimport cython
from libc.stdlib cimport calloc, free

from keyrange.keyfile.bytes cimport bytes_of, extend, load32, out_of_memory, prefetch, slice_of, store32, u8
from keyrange.layers.memtable cimport NONE, apply, count_before, destroy, expect, find
from keyrange.log.batch cimport Batch
from keyrange.log.frame cimport (DIRECTORY, LOAD_TAG, LOG_HEADER, PUT, Frame, Section, frame_size, key_of, kind_of,
                                 payload_checksum, payload_of, take_operation, take_section, value_of)

from keyrange.errors import CorruptionError


cdef inline size_t place_of(u64 tag, u64 table) noexcept nogil:
    return ((tag ^ table) * <u64>0x9E3779B97F4A7C15ULL) >> 32


cdef ssize_t count_operations(Slice operations) noexcept nogil:
    cdef ssize_t count = 0
    while operations.size:
        if take_operation(&operations) == NULL:
            return -1
        count += 1
    return count


cdef bint well_formed(Slice payload) noexcept nogil:
    cdef Section section
    while payload.size:
        if not take_section(&payload, &section) or count_operations(section.operations) < 0:
            return False
    return True


@cython.final
cdef class LogIndex:
    """The memtables of one log; or, without a log, of a transaction's own writes.

    An index that threads share has no lock but the GIL. Following the log and applying frames move its arrays, so they
    keep the GIL throughout, `nogil` though they are marked: they run Python code only to raise. Only `apply_all` gives
    it up. Pointers into `slots` or a memtable's `entries` are stale after anything that can run Python code.
    """

    def __init__(self, LogReader log=None):
        self.log, self.end, self.batches = log, LOG_HEADER, []
        self.number = 0 if log is None else log.number

    def __dealloc__(self):
        cdef size_t index
        for index in range(self.slot_mask + 1 if self.slots else 0):
            if self.slots[index]:
                destroy(self.slots[index])
        free(self.slots)

    def follow(self, u64 end):
        """Notes each frame up to the offset `end` under its tenant, without applying it."""
        self.walk(end)

    def apply_all(self, u64 end):
        """Replays the whole log without the GIL, so only for an index that is not shared."""
        cdef size_t index, done = 0
        cdef Memtable* memtable
        with nogil:
            self.walk(end)
            # Applying can add memtables and move the slots, so go round until nothing has moved.
            while self.slots and done != self.slot_mask:
                done = self.slot_mask
                for index in range(done + 1):
                    memtable = self.slots[index]
                    if memtable and memtable.pending.size:
                        self.apply_pending(memtable)

    def add(self, Batch batch not None):
        """Applies a batch that is in no log. It must not change afterwards: the memtables point into it."""
        if not well_formed(batch.payload()):
            raise CorruptionError("a batch is malformed")
        self.batches.append(batch)
        self.apply_payload(batch.tag, batch.payload(), NULL, 0)

    def listed(self, u64 tag, bytes key not None, u64 offset):
        """The last that this log says of the table `key` before `offset`.

        That is its encoded identity if it was created, b"" if it was dropped, and None if neither.
        """
        cdef Slice identity
        return bytes_of(identity) if self.lists(tag, slice_of(key), offset, &identity) else None

    cdef bint lists(self, u64 tag, Slice key, u64 offset, Slice* identity) except -1:
        cdef Memtable* directory
        self.memtable(tag, DIRECTORY, &directory)
        cdef u32 entry = find(directory, key, self.bound(directory, offset))
        if entry != NONE:
            identity[0] = value_of(directory.entries[entry].operation)
        return entry != NONE

    def directory_changes(self, tag, u64 offset):
        """For each table that the tenant created or dropped before `offset`: its encoded identity, or b"" if dropped.

        A `tag` of None takes in all tenants.
        """
        cdef Memtable* directory
        changes = {}
        for each in [each for each, table, _ in self.tables() if table == DIRECTORY] if tag is None else [tag]:
            self.memtable(each, DIRECTORY, &directory)
            self.list_changes(directory, offset, changes)
        return changes

    cpdef bint quiet_since(self, u64 tag, u64 offset) noexcept:
        """Whether the tenant has no frame from `offset` on, as far as the log has been followed."""
        cdef Memtable* directory = self.existing(tag, DIRECTORY)
        return directory == NULL or directory.last_frame < offset

    def changed_since(self, u64 tag, u64 offset):
        """The keys of the tenant's tables that were created, dropped or written to from `offset` on, with repeats."""
        cdef Memtable* memtable
        cdef u32 entry
        keys = []
        self.memtable(tag, DIRECTORY, &memtable)
        if memtable != NULL:
            for entry in range(self.bound(memtable, offset), memtable.count):
                keys.append(bytes_of(key_of(memtable.entries[entry].operation)))
            while memtable.older != NULL and memtable.older.last_frame >= offset:
                memtable = memtable.older
                keys.append(bytes_of(memtable.name))
        return keys

    cpdef bint mentions(self, u64 tag, u64 table) except -1:
        """Whether the log, as far as it has been followed, writes to the table. Deletes count too."""
        cdef Memtable* memtable
        self.memtable(tag, table, &memtable)
        return memtable != NULL

    def puts(self, u64 tag, u64 table):
        """The number of the table's puts, and the bytes of their keys and values; overwritten ones included."""
        cdef Memtable* memtable
        cdef const u8* operation
        cdef size_t count = 0, size = 0, entry
        self.memtable(tag, table, &memtable)
        for entry in range(memtable.count if memtable else 0):
            operation = memtable.entries[entry].operation
            if kind_of(operation) == PUT:
                count += 1
                size += key_of(operation).size + value_of(operation).size
        return count, size

    def put_by_tenants(self):
        """By tag, the bytes of the keys and values that each tenant has put. It is for after `apply_all`."""
        cdef size_t index
        sizes = {}
        for index in range(self.slot_mask + 1 if self.slots else 0):
            if self.slots[index] and self.slots[index].table == DIRECTORY:
                sizes[self.slots[index].tag] = self.slots[index].put_bytes
        return sizes

    def tables(self):
        """(tag, table id, table key) of each memtable so far. Frames that are not yet applied have made none.

        Each tenant's directory is among them, with an empty key.
        """
        cdef size_t index = 0
        # The loop makes only ints and bytes, which start no collection. A tuple could, and a finalizer could then lose
        # the GIL to a thread that moves `slots`.
        fields = []
        while self.slots and index <= self.slot_mask:
            if self.slots[index]:
                fields.append(self.slots[index].tag)
                fields.append(self.slots[index].table)
                fields.append(bytes_of(self.slots[index].name) if self.slots[index].name.size else b"")
            index += 1
        return list(zip(fields[::3], fields[1::3], fields[2::3]))

    cdef int list_changes(self, Memtable* directory, u64 offset, dict changes) except -1:
        cdef const u8* operation
        cdef u32 entry
        for entry in range(self.bound(directory, offset)):
            operation = directory.entries[entry].operation
            changes[bytes_of(key_of(operation))] = bytes_of(value_of(operation)) if kind_of(operation) == PUT else b""
        return 0

    cdef Memtable* existing(self, u64 tag, u64 table) noexcept nogil:
        if self.slots == NULL:
            return NULL
        cdef size_t index = place_of(tag, table) & self.slot_mask
        while self.slots[index] and (self.slots[index].tag != tag or self.slots[index].table != table):
            index = (index + 1) & self.slot_mask
        return self.slots[index]

    cdef Memtable* obtain(self, u64 tag, u64 table) except NULL nogil:
        """Finds a memtable, or makes an empty one."""
        cdef Memtable* memtable = self.existing(tag, table)
        cdef Memtable** slots
        cdef size_t size, index
        if memtable:
            return memtable
        if 2 * self.count >= self.slot_mask:
            size = max(4 * (self.slot_mask + 1), 8)
            slots = <Memtable**>calloc(size, sizeof(Memtable*))
            if slots == NULL:
                out_of_memory()
            for index in range(self.slot_mask + 1 if self.slots else 0):
                if self.slots[index]:
                    place(slots, size - 1, self.slots[index])
            free(self.slots)
            self.slots, self.slot_mask = slots, size - 1
        memtable = <Memtable*>calloc(1, sizeof(Memtable))
        if memtable == NULL:
            out_of_memory()
        memtable.tag, memtable.table = tag, table
        place(self.slots, self.slot_mask, memtable)
        self.count += 1
        return memtable

    cdef int walk(self, u64 end) except -1 nogil:
        """Adds each frame up to `end` to the pending ones of its tenant's directory. Loads' markers are skipped."""
        cdef const Frame* frame
        cdef Memtable* directory
        while self.end < end:
            frame = self.log.committed_at(self.end, end)
            if frame.tag != LOAD_TAG:
                directory = self.obtain(frame.tag, DIRECTORY)
                store32(extend(&directory.pending, 4), self.end)
                directory.last_frame = self.end
            self.end += frame_size(frame)
        return 0

    cdef int apply_payload(self, u64 tag, Slice payload, Memtable* directory, u32 offset) except -1 nogil:
        """For a frame of the log, `directory` is its tenant's and `offset` its own; for any other, NULL and 0."""
        cdef Section section
        cdef Memtable* memtable
        cdef const u8* operation
        while take_section(&payload, &section):
            memtable = self.obtain(tag, section.table)
            memtable.name = section.name
            if directory != NULL and memtable != directory:
                put_first(directory, memtable, offset)
            expect(memtable, count_operations(section.operations))
            while section.operations.size:
                operation = take_operation(&section.operations)
                apply(memtable, operation)
                if directory != NULL and kind_of(operation) == PUT:
                    directory.puts += 1
                    directory.put_bytes += key_of(operation).size + value_of(operation).size
        return 0

    cdef int apply_pending(self, Memtable* directory) except -1 nogil:
        """Applies to a tenant's memtables the frames that `walk` has noted in its `directory`."""
        cdef const Frame* frame
        while directory.applied < directory.pending.size:
            if directory.applied + 16 < directory.pending.size:
                frame = <const Frame*>(self.log.data + load32(directory.pending.data + directory.applied + 16))
                prefetch(frame)
                prefetch(<const u8*>frame + 64)
                prefetch(<const u8*>frame + 128)
            frame = <const Frame*>(self.log.data + load32(directory.pending.data + directory.applied))
            # Checked whole before any of it is applied, so that no reader sees half a batch.
            if frame.payload_checksum != payload_checksum(frame) or not well_formed(payload_of(frame)):
                self.log.damaged(frame)
            self.apply_payload(frame.tag, payload_of(frame), directory, <const u8*>frame - self.log.data)
            directory.applied += 4
        directory.applied = directory.pending.size = 0
        return 0

    cdef int memtable(self, u64 tag, u64 table, Memtable** found) except -1 nogil:
        """Finds a memtable, up to date with what has been followed; NULL if the log has none."""
        cdef Memtable* directory = self.existing(tag, DIRECTORY)
        if directory and directory.pending.size:
            self.apply_pending(directory)
        found[0] = directory if table == DIRECTORY else self.existing(tag, table)
        return 0

    cdef u32 bound(self, Memtable* memtable, u64 offset) noexcept nogil:
        """How many of the memtable's entries were written before `offset`."""
        if memtable == NULL:
            return 0
        if self.log is None or offset >= self.end:
            return memtable.count
        return count_before(memtable, self.log.data + offset)


cdef inline void put_first(Memtable* directory, Memtable* memtable, u32 offset) noexcept nogil:
    """Moves a memtable to the front of its tenant's list, for the frame at `offset`."""
    memtable.last_frame = offset
    if directory.older == memtable:
        return
    if memtable.newer != NULL:
        memtable.newer.older = memtable.older
    if memtable.older != NULL:
        memtable.older.newer = memtable.newer
    memtable.newer, memtable.older = directory, directory.older
    if directory.older != NULL:
        directory.older.newer = memtable
    directory.older = memtable


cdef void place(Memtable** slots, size_t mask, Memtable* memtable) noexcept nogil:
    cdef size_t index = place_of(memtable.tag, memtable.table) & mask
    while slots[index]:
        index = (index + 1) & mask
    slots[index] = memtable
