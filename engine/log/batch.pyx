"""Building one frame of the log."""

cimport cython
from libc.stdlib cimport free

from keyrange.keyfile.bytes cimport (append, bytes_of, compare_prefix, copy, extend, load64, reserve, slice_of, span,
                                     store16, store32, store64, swap64, u8)
from keyrange.keyfile.checksum cimport checksum
from keyrange.limits cimport MAX_BATCH
from keyrange.log.frame cimport (DELETE, DELETE_FROM, DELETE_RANGE, DIRECTORY, LOAD_NOTE, LOAD_TAG, OPERATION_HEADER,
                                 PUT, SECTION_HEADER, SILENT_NOTE, Section, checksum_past_head, head_of_payload, key_of,
                                 kind_of, take_operation, take_section, value_of)
from keyrange.log.tuning cimport SPARE_BUFFER

from keyrange.checks import batch_too_large

DIRECTORY_ID, LOAD_MARKER_TAG = DIRECTORY, LOAD_TAG

cdef extern from *:
    # `make fuzz` turns this off, so that AddressSanitizer sees every allocation.
    const bint CYTHON_USE_FREELISTS

# The buffer of a batch that has gone, which spares the next put an allocation. The GIL guards it.
cdef Buffer spare = Buffer(NULL, 0, 0)


cdef Batch new_batch(u64 tag, size_t room):
    global spare
    cdef Batch batch = Batch.__new__(Batch)
    batch.buffer, spare = spare, Buffer(NULL, 0, 0)
    batch.tag, batch.checked_at = tag, <u64>-1
    reserve(&batch.buffer, sizeof(Frame) + room)
    batch.buffer.size = sizeof(Frame)
    return batch


def directory_batch(u64 tag, changes):
    """A batch that creates and drops tables. Each change is (table key, encoded identity or None to drop)."""
    cdef Batch batch = new_batch(tag, 64)
    batch.open(DIRECTORY, slice_of(b""))
    for key, identity in changes:
        batch.add(DELETE if identity is None else PUT, slice_of(key), slice_of(identity))
        batch.drops |= identity is None
    return batch


def rows_batch(u64 tag, changes):
    """A batch from (table key, table id, rows), each row being (key, value or None to delete).

    The sizes of keys and values are not checked.
    """
    cdef Batch batch = new_batch(tag, 512)
    for name, table, rows in changes:
        if rows:
            batch.open(table, slice_of(name))
            for key, value in rows:
                batch.add(DELETE if value is None else PUT, slice_of(key), slice_of(value))
    return batch


cdef inline bint is_note(const u8* operation, bytes notes) noexcept:
    if notes is None or value_of(operation).size:
        return False
    return key_of(operation).size == 0 or compare_prefix(key_of(operation), slice_of(notes)) == 0


def deletes_batch(u64 tag, bytes name not None, u64 table, deletes):
    """A batch for one table. Each of `deletes` is (key, None), or the (start, stop) of an interval."""
    cdef Batch batch = new_batch(tag, 512)
    batch.open(table, slice_of(name))
    for key, stop in deletes:
        batch.add(DELETE if stop is None else DELETE_RANGE, slice_of(key), slice_of(stop))
    return batch


def load_marker(tags, table_ids, listed, bytes note not None):
    """The frame that commits a load into the tenants with these tags. `LogReader.load_note` gives its note back.

    To transactions it says that any key of these tables may have changed, and that the tables with the `listed` keys
    have been created, replaced or dropped.
    """
    cdef Batch batch = new_batch(LOAD_TAG, 64)
    cdef u64 tag
    for tag in set(tags):
        store64(extend(&batch.loaded_tags, sizeof(u64)), tag)
    batch.open(LOAD_NOTE, slice_of(b""))
    batch.add(PUT, slice_of(b""), slice_of(note))
    batch.open(DIRECTORY, slice_of(b""))
    for key in listed:
        batch.add(DELETE, slice_of(key), span(NULL, 0))
        batch.drops = True
    for table in table_ids:
        batch.open(table, slice_of(b""))
        batch.add(DELETE_FROM, slice_of(b""), span(NULL, 0))
    return batch


@cython.final
@cython.freelist(8)
cdef class Batch:
    """One tenant's operations, encoded as the frame that will commit them together. frame.pxd has the bytes."""

    def __dealloc__(self):
        global spare
        if CYTHON_USE_FREELISTS and spare.data == NULL and self.buffer.capacity <= SPARE_BUFFER:
            spare = Buffer(self.buffer.data, 0, self.buffer.capacity)
        else:
            free(self.buffer.data)
        if self.loaded_tags.data:
            free(self.loaded_tags.data)

    @property
    def size(self):
        """An upper bound of the room that the frame takes in the log."""
        return self.buffer.size + PADDING

    def tables_put(self, bytes notes=None):
        """The set of the keys of the tables in which it has puts. Creating a table is not one.

        With `notes`, neither is an empty value under a key that is empty or starts with those bytes.
        """
        cdef Slice rest = self.payload()
        cdef Section section
        cdef const u8* operation
        keys = set()
        while take_section(&rest, &section):
            operation = take_operation(&section.operations) if section.name.size else NULL
            while operation != NULL and (kind_of(operation) != PUT or is_note(operation, notes)):
                operation = take_operation(&section.operations)
            if operation != NULL:
                keys.add(bytes_of(section.name))
        return keys

    def tables_written(self):
        """By id, the keys of the tables that it has sections for, directories and notes aside."""
        cdef Slice rest = self.payload()
        cdef Section section
        keys = {}
        while take_section(&rest, &section):
            if section.name.size:
                keys[section.table] = bytes_of(section.name)
        return keys

    def extend(self, Batch other not None):
        self.add_batch(other)

    cdef int add_batch(self, Batch other) except -1:
        self.add_sections(other.payload())
        self.count += other.count
        self.drops |= other.drops
        return 0

    def mark(self):
        return self.buffer.size, self.count

    def rewind(self, mark):
        """Takes back whole sections added since `mark`."""
        self.buffer.size, self.count = mark

    def silence(self):
        """Keeps the batch, which must still be empty, from conflicting with users' transactions."""
        self.open(SILENT_NOTE, slice_of(b""))

    def readdress(self, u64 table):
        """Sets the table id in a batch of one section. A table gets a new id when its tenant moves to another shard."""
        store64(self.buffer.data + sizeof(Frame), table)

    cdef int add_sections(self, Slice sections) except -1:
        self.admit(sections.size)
        append(&self.buffer, sections)
        return reserve(&self.buffer, PADDING)

    cdef int open(self, u64 table, Slice name) except -1:
        """Starts the section that later operations go to."""
        self.section = self.buffer.size
        cdef u8* header = extend(&self.buffer, SECTION_HEADER + name.size)
        store64(header, table)
        store32(header + 8, 0)
        store16(header + 12, name.size)
        copy(header + SECTION_HEADER, name)
        self.operations = self.buffer.size
        return reserve(&self.buffer, PADDING)

    cdef int admit(self, size_t size) except -1:
        """Raises if `size` more bytes would make the batch too large."""
        if self.buffer.size + size > MAX_BATCH:
            raise batch_too_large()
        return 0

    cdef int add(self, int kind, Slice key, Slice value) except -1:
        cdef size_t size = OPERATION_HEADER + key.size + value.size
        self.admit(size)
        reserve(&self.buffer, size + PADDING)
        cdef u8* operation = extend(&self.buffer, size)
        store16(operation, key.size | kind << 14)
        store32(operation + 2, value.size)
        copy(operation + OPERATION_HEADER, key)
        copy(operation + OPERATION_HEADER + key.size, value)
        store32(self.buffer.data + self.section + 8, self.buffer.size - self.operations)
        self.count += 1
        return 0

    cdef Slice payload(self) noexcept nogil:
        return span(self.buffer.data + sizeof(Frame), self.buffer.size - sizeof(Frame))

    cdef Frame* complete(self) noexcept nogil:
        """Fills in the fields that do not depend on where the frame lands, so the lock is not held for it."""
        cdef Frame* frame = <Frame*>self.buffer.data
        store64(self.buffer.data + self.buffer.size, 0)
        frame.tag, frame.payload_size = self.tag, self.payload().size
        self.seed = checksum_past_head(frame)
        frame.payload_checksum = checksum(head_of_payload(frame), self.seed)
        return frame

    cdef void stamp_after(self, u64* last_stamp) noexcept nogil:
        """Raises the completed frame's stamp above `last_stamp`, and then that to it. The caller has the write lock."""
        cdef Frame* frame = <Frame*>self.buffer.data
        cdef u64 own = swap64(load64(self.buffer.data + self.stamp_at))
        last_stamp[0] = max(own, last_stamp[0] + 1)
        if last_stamp[0] != own:
            store64(self.buffer.data + self.stamp_at, swap64(last_stamp[0]))
            frame.payload_checksum = checksum(head_of_payload(frame), self.seed)
