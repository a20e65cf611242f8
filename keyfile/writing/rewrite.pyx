"""Writing many ranges in one call. Taking the GIL back after each would cost 5 ms beside a busy thread."""

from libc.stdlib cimport free

from keyrange.keyfile.bytes cimport Buffer, Slice, after, before, extend, resized, slice_of, span, u64
from keyrange.keyfile.cursor cimport Cursor
from keyrange.keyfile.intervals cimport Interval, Intervals
from keyrange.keyfile.merge cimport merge
from keyrange.keyfile.rangeformat cimport PAGE
from keyrange.keyfile.reader cimport Range
from keyrange.keyfile.syscalls cimport Mapping, read_ahead, read_in_order
from keyrange.keyfile.tuning cimport KERNEL_MARGIN, KERNEL_STEP
from keyrange.keyfile.writing.cutting cimport add_rows
from keyrange.keyfile.writing.masking cimport add_in_any_order
from keyrange.keyfile.writing.writer cimport RangeWriter

ctypedef struct Stretch:
    void* rows
    Slice start
    Slice stop


cdef class Rewrite:
    """One range to write, of at most about `size` bytes; None if that is not known.

    Afterwards `offset` and `length` say where it went; or where its last part did, if the output had a limit.
    """

    cdef readonly u64 offset, length
    cdef public object size
    cdef public bint timed  # Whether its values start with an expiry.

    cdef int write(self, RangeWriter writer) except -1 nogil:
        return 0


cdef class CopyBytes(Rewrite):
    """A range as it is, without a look at it. Its checksums come along, so damage stays detectable."""

    cdef Slice data
    cdef object owner

    def __init__(self, Mapping mapping not None, u64 offset, u64 length):
        offset = min(offset, mapping.size)
        self.data, self.owner = span(mapping.data + offset, min(length, mapping.size - offset)), mapping
        self.size = self.data.size

    cdef int write(self, RangeWriter writer) except -1 nogil:
        cdef Slice left = self.data
        cdef size_t size
        self.offset = writer.output.position()
        while left.size:
            size = min(left.size, <size_t>KERNEL_STEP)
            # The kernel's own read-ahead is faster, but would run on into other tenants' ranges near the end.
            if size > PAGE and not (left.size > KERNEL_MARGIN and read_in_order(left.data, size)):
                read_ahead(left.data, min(left.size, <size_t>(2 * KERNEL_STEP)))
            writer.output.add(span(left.data, size))
            left = after(left, size)
        return 0


cdef class Copy(CopyBytes):
    """An opened range, byte for byte. With `checked`, it is verified first."""

    cdef readonly Range source
    cdef bint checked

    def __init__(self, Range source not None, bint checked=False):
        self.data, self.source, self.checked = span(source.data, source.length), source, checked
        self.size = source.length

    cdef int write(self, RangeWriter writer) except -1 nogil:
        if self.checked:
            self.source.check_rows()
        return CopyBytes.write(self, writer)


cdef int gather_masks(Buffer* gathered, Intervals masks, Slice start, Slice stop) except -1:
    """Adds the parts of `masks` in [start, stop). Outside that, a mask would hide rows that are newer than it."""
    cdef Interval mask
    while start.data != NULL and masks.next_from(start, &mask) and before(mask.start, stop):
        start = mask.stop
        if stop.data != NULL and before(stop, mask.stop):
            mask.stop = stop
        (<Interval*>extend(gathered, sizeof(Interval)))[0] = Interval(mask.start, mask.stop, 0)
    return 0


cdef class Merge(Rewrite):
    """The merge of the cursors `sources`, newest first, between `start` and `stop`.

    With `oldest`, no range of the table lies below this one, so tombstones and masks are left out. Only such a merge
    may go to an output that has a limit.
    """

    cdef Buffer stretches
    cdef list owners
    cdef Intervals masks
    cdef bint oldest

    def __init__(self, list sources, bint oldest, bytes start not None=b"", bytes stop=None):
        self.oldest, self.owners = oldest, []
        self.extend(sources, start, stop)

    def __dealloc__(self):
        free(self.stretches.data)

    def extend(self, list sources, bytes start not None, bytes stop):
        """Goes on with the merge of other `sources`, in an interval that is above the earlier ones."""
        cdef Cursor source, rows = merge(sources)
        cdef Stretch stretch = Stretch(<void*>rows, slice_of(start), slice_of(stop))
        cdef Buffer masks = Buffer(NULL, 0, 0)
        self.owners += [rows, start, stop]
        (<Stretch*>extend(&self.stretches, sizeof(Stretch)))[0] = stretch
        try:
            for source in sources:
                if source.masks is not None and not self.oldest:
                    gather_masks(&masks, source.masks, stretch.start, stretch.stop)
            if masks.size:
                self.masks = self.masks or Intervals(self.owners)
                add_in_any_order(self.masks, &masks)
        finally:
            free(masks.data)

    cdef int write(self, RangeWriter writer) except -1 nogil:
        cdef Stretch* stretches = <Stretch*>self.stretches.data
        cdef size_t index
        # A filter only saves looking in a range on the way to an older one.
        writer.begin(not self.oldest)
        for index in range(self.stretches.size // sizeof(Stretch)):
            add_rows(writer, <Cursor>stretches[index].rows, stretches[index].start, stretches[index].stop, self.oldest)
        writer.finish(self.masks)
        self.offset = writer.start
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
                writer.timed = (<Rewrite>pointers[index]).timed
                (<Rewrite>pointers[index]).write(writer)
                (<Rewrite>pointers[index]).length = writer.output.position() - (<Rewrite>pointers[index]).offset
    finally:
        free(pointers)


def write_pairs(RangeWriter writer not None, list pairs):
    """Writes (key, value) pairs that are in order as one range, whatever the limit. Returns its (offset, length)."""
    writer.timed = False
    writer.begin(False)
    for key, value in pairs:
        writer.add(slice_of(<bytes?>key), slice_of(<bytes?>value), False)
    writer.finish(None)
    return writer.start, writer.output.position() - writer.start
