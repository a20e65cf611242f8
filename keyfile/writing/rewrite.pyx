"""Writing many ranges in one call. Taking the GIL back after each would cost 5 ms beside a busy thread."""

from libc.stdlib cimport free

from keyrange.keyfile.bytes cimport resized, span, u64
from keyrange.keyfile.cursor cimport Cursor
from keyrange.keyfile.intervals cimport Intervals
from keyrange.keyfile.merge cimport merge
from keyrange.keyfile.reader cimport Range
from keyrange.keyfile.writing.writer cimport RangeWriter


cdef class Rewrite:
    """One range to write. Afterwards `offset` and `length` say where it went."""

    cdef readonly u64 offset, length, tombstones

    cdef int write(self, RangeWriter writer) except -1 nogil:
        return 0


cdef class Copy(Rewrite):
    """A range as it is, byte for byte. Its checksums come along, so damage stays detectable."""

    cdef Range source

    def __init__(self, Range source not None):
        self.source = source

    cdef int write(self, RangeWriter writer) except -1 nogil:
        return writer.output.add(span(self.source.data, self.source.length))


cdef class Merge(Rewrite):
    """The merge of the cursors `sources`, newest first.

    With `oldest`, no range of the table lies below this one, so tombstones and masks are left out.
    """

    cdef Cursor rows
    cdef readonly Intervals masks
    cdef bint oldest

    def __init__(self, list sources, bint oldest):
        cdef Cursor source
        self.rows, self.oldest = merge(sources), oldest
        for source in sources:
            if source.masks is not None and not oldest:
                self.masks = self.masks or Intervals()
                self.masks.add_all(source.masks)

    cdef int write(self, RangeWriter writer) except -1 nogil:
        # A filter only saves looking in a range on the way to an older one.
        writer.begin(not self.oldest)
        writer.add_all(self.rows, self.oldest)
        writer.finish(self.masks)
        self.tombstones = writer.footer.tombstones
        return 0


def write_ranges(RangeWriter writer not None, list rewrites):
    """Writes each Rewrite in turn, giving up the GIL once for all of them."""
    cdef size_t count = len(rewrites), index
    cdef void** pointers = <void**>resized(NULL, count * sizeof(void*))
    try:
        for index in range(count):
            pointers[index] = <void*><Rewrite?>rewrites[index]
        with nogil:
            for index in range(count):
                (<Rewrite>pointers[index]).offset = writer.output.position()
                (<Rewrite>pointers[index]).write(writer)
                (<Rewrite>pointers[index]).length = writer.output.position() - (<Rewrite>pointers[index]).offset
    finally:
        free(pointers)
