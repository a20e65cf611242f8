"""What an interval of a range holds, and how much of older ranges it makes dead, from a few of its blocks."""

from keyrange.keyfile.bytes cimport Slice, before, bytes_of, compare, slice_of, span
from keyrange.keyfile.cursor cimport RangeCursor, open_cursor
from keyrange.keyfile.rangeformat cimport ROW_OVERHEAD
from keyrange.keyfile.reader cimport ABSENT, FOUND, Range
from keyrange.keyfile.tuning cimport USUAL_BLOCK


def first_key(Range source not None, bytes start not None=b""):
    """The first key from `start` on that has a row or a tombstone; None if there is none."""
    cdef RangeCursor cursor = open_cursor(source, False)
    cursor.seek(slice_of(start))
    return bytes_of(cursor.key) if cursor.valid else None


def last_key(Range source not None):
    cdef RangeCursor cursor = open_cursor(source, True)
    cursor.seek(span(NULL, 0))
    return bytes_of(cursor.key) if cursor.valid else None


def middle_key(Range source not None, bytes start not None, bytes stop):
    """A key inside (start, stop) that parts the range's blocks there about evenly; None if they are too few."""
    cdef Slice key
    if source.footer.blocks == 0:
        return None
    cdef size_t first = source.block_for(slice_of(start))
    cdef size_t last = source.footer.blocks - 1 if stop is None else source.block_for(slice_of(stop))
    if last < first + 3:
        return None
    source.fence_key((first + last + 1) // 2, &key)
    return source.prefix.data[:source.prefix.size] + bytes_of(key)


def bytes_between(Range source not None, bytes start not None, bytes stop):
    """About how much of the range's length is for [start, stop).

    It is 0 exactly if the range has no row, tombstone or mask there. The figures of adjacent intervals add up.
    """
    cdef Slice low = slice_of(start), high = slice_of(stop)
    cdef bint masked = source.masks is not None and source.masks.overlaps(low, high)
    cdef ssize_t first, end = source.footer.blocks_size
    if source.footer.blocks == 0:
        return source.length if masked else 0
    cdef RangeCursor cursor = open_cursor(source, False)
    cursor.seek(low)
    if not (cursor.valid and before(cursor.key, high)):
        return int(masked)
    first = source.offset_of(cursor.key)
    if stop is not None:
        cursor.seek(high)
        if cursor.valid:
            end = source.offset_of(cursor.key)
    return max(1, (end - first) * <object>source.length // max(1, source.footer.blocks_size))


cdef double size_in(list older, Slice key) except -1:
    """The bytes of the row that the ranges `older`, newest first, have for `key`; 0 if they have none."""
    cdef Range each
    cdef Slice value
    cdef int outcome
    for each in older:
        outcome = each.find(key, &value)
        if outcome == FOUND:
            return key.size + value.size + ROW_OVERHEAD
        if outcome != ABSENT or (each.masks is not None and each.masks.covering(key)):
            break
    return 0


def bytes_replaced(Range newer not None, list older not None, bytes start not None, bytes stop, size_t samples):
    """About how many bytes of `older` the rows and tombstones of `newer` in [start, stop) replace.

    It looks up about `samples` keys, each of which stands for those around it.
    """
    if newer.footer.blocks == 0:
        return 0
    cdef Slice low = slice_of(start), high = slice_of(stop)
    cdef size_t first = newer.block_for(low)
    cdef size_t blocks = max(first, newer.footer.blocks - 1 if stop is None else newer.block_for(high)) + 1 - first
    cdef size_t visits = min(blocks, samples), visit, stride, row, looked
    cdef RangeCursor cursor = open_cursor(newer, False)
    cdef double total = 0, found
    for visit in range(visits):
        cursor.enter(first + (2 * visit + 1) * blocks // (2 * visits))
        stride, looked, found = max(1, cursor.block.rows * visits // samples), 0, 0
        row = stride // 2
        while row < cursor.block.rows:
            cursor.row = row
            cursor.read()
            if compare(low, cursor.key) <= 0 and before(cursor.key, high):
                found += size_in(older, cursor.key)
            row, looked = row + stride, looked + 1
        total += found * cursor.block.rows / looked
    return int(total * blocks / visits)


def has_outsized_rows(Range source not None):
    """Whether some rows take a large block each while others are small, so that no one row stands for the rest."""
    return source.footer.rows > source.footer.blocks and source.footer.blocks_size > USUAL_BLOCK * source.footer.blocks


def bytes_hidden(Range older not None, Range newer not None, bytes start not None, bytes stop, size_t samples):
    """As `bytes_replaced`, from rows of `older` that are picked by their bytes, which finds the few large ones."""
    if older.footer.blocks == 0:
        return 0
    cdef Slice low = slice_of(start), high = slice_of(stop), value
    cdef size_t first = older.offset_of(low), end = max(first, <size_t>older.offset_of(high)), visit, hidden = 0
    cdef size_t index, left, half, place
    cdef RangeCursor cursor = open_cursor(older, False)
    for visit in range(samples):
        place, index, left = first + (2 * visit + 1) * (end - first) // (2 * samples), 0, older.footer.blocks
        while left > 1:
            half = left >> 1
            index += half * (older.offsets[index + half] <= place)
            left -= half
        cursor.enter(index)
        cursor.row = cursor.block.rows // 2
        cursor.read()
        hidden += not cursor.deleted and newer.find(cursor.key, &value) != ABSENT
    return (end - first) * hidden // samples
