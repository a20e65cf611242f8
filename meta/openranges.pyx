"""Finding a table's range in one file of a store, and keeping it open."""

cimport cython

from keyrange.caches cimport remember
from keyrange.keyfile.bytes cimport after, prefetch, slice_of
from keyrange.keyfile.reader cimport FOUND
from keyrange.meta.tuning cimport OPEN_RANGES, OPEN_RANGES_PER_FILE, SMALL_RANGE

cdef Py_ssize_t open_in_process = 0


@cython.final
@cython.no_gc
cdef class DamageLabel:
    """What a Range makes its errors with. It is a quarter of the size of a `partial`, and there is one for each."""

    cdef object report
    cdef bytes key

    def __call__(self, reason):
        return self.report(self.key, reason)


@cython.final
@cython.no_gc
cdef class OpenRange:
    """A range, and the id of the table that it belongs to."""


cdef class OpenRanges:
    """A Range remembers which blocks have passed their checksums, so it is kept from one generation to the next.

    `report(key, reason)` gives the error for damage in a table's range.
    """

    def __init__(self, Mapping contents not None, Range trailer not None, report):
        self.contents, self.trailer, self.report, self.opened = contents, trailer, report, {}

    def __dealloc__(self):
        global open_in_process
        open_in_process -= self.counted

    def fresh_range(self, entry):
        """A Range that is not shared with readers, and so checks every block anew."""
        return new_range(self, entry.name, entry.offset, entry.length)

    def range(self, entry):
        cdef OpenRange found = self.opened.get(entry.name)
        if found is None:
            found = self.keep_open(entry.name, entry.offset, entry.length, table_id_in(slice_of(<bytes?>entry.detail)))
        return found.range

    def range_of(self, bytes key not None, bytes identity not None):
        """The table's range, if the file has one for the table with this encoded identity."""
        cdef bint listed = False
        cdef OpenRange found = self.listed_range(key, table_id_in(slice_of(identity)), &listed)
        return None if found is None else found.range

    cdef bint lists(self, bytes key, Slice* identity) except -1:
        """Whether the trailer names the table. If so, `identity` gets what it says of it: nothing if it was dropped."""
        if self.trailer.find(slice_of(key), identity) != FOUND:
            return False
        if identity.size < PLACE_SIZE:
            self.trailer.damaged("an entry is cut short")
        identity[0] = after(identity[0], PLACE_SIZE)
        return True

    cdef OpenRange listed_range(self, bytes key, u64 table, bint* listed):
        """The range of the table with this id, or None. `listed` gets whether the file names any table so."""
        cdef OpenRange found = self.opened.get(key)
        cdef Slice identity
        listed[0] = found is not None or self.lists(key, &identity)
        if found is not None:
            return found if found.table == table else None
        if not listed[0] or not table or table_id_in(identity) != table:
            return None
        return self.keep_open(key, load64(identity.data - PLACE_SIZE), load64(identity.data - PLACE_SIZE + 8), table)

    cdef OpenRange keep_open(self, bytes key, u64 offset, u64 length, u64 table):
        global open_in_process
        cdef u64 at
        # The first read checks all of a small range, and would otherwise wait for its footer, index and block in turn.
        for at in range(offset, offset + length if length <= SMALL_RANGE else offset, 64):
            prefetch(self.contents.data + at)
        cdef OpenRange found = OpenRange.__new__(OpenRange)
        found.table, found.range = table, new_range(self, key, offset, length)
        remember(self.opened, key, found, OPEN_RANGES if open_in_process < OPEN_RANGES else OPEN_RANGES_PER_FILE)
        open_in_process += len(self.opened) - self.counted
        self.counted = len(self.opened)
        return found


def any_lists(list files not None, bytes key not None):
    """Whether one of the files names the table."""
    cdef Slice identity
    for file in files:
        if (<OpenRanges?>file).lists(key, &identity):
            return True
    return False


cdef Range new_range(OpenRanges file, bytes key, u64 offset, u64 length):
    cdef DamageLabel label = DamageLabel.__new__(DamageLabel)
    label.report, label.key = file.report, key
    return Range(file.contents, offset, length, label)
