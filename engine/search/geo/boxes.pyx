"""Two walks in the index's own order: through one box of a point index, and to one point of a shape index."""

from keyrange.geo.sphere cimport FINEST, Rectangle, cell_at, interleave, on_grid, rectangle_of
from keyrange.keyfile.bytes cimport (after, compare, compare_prefix, head_of, leading_zeros, load32, span, store64,
                                     swap64, u8, u32, u64)
from keyrange.keyfile.cursor cimport Cursor
from keyrange.layers.deadspans cimport step_on
from keyrange.layers.layer cimport Layer
from keyrange.records.fields cimport malformed
from keyrange.search.geo.entries cimport BOX_SIZE, box_in
from keyrange.search.geo.place cimport Place
from keyrange.search.ranking.sieve cimport Sieve
from keyrange.search.tuning cimport MISSES_BEFORE_LEAP


# The bits of a geohash that come from each coordinate. Masked geohashes order as that coordinate does.
cdef u64 LON = 0xAAAAAAAAAAAAAAAAULL, LAT = 0x5555555555555555ULL


cdef inline bint is_between(u64 code, u64 low, u64 high) noexcept:
    return ((low & LON <= code & LON) & (code & LON <= high & LON)
            & (low & LAT <= code & LAT) & (code & LAT <= high & LAT))


cdef inline bint is_on_edge(u64 code, u64 low, u64 high) noexcept:
    """Whether `code` is in an outermost row or column of the box's grid, where its point may be just outside."""
    return not ((code ^ low) & LON and (code ^ low) & LAT and (code ^ high) & LON and (code ^ high) & LAT)


cdef u64 next_inside(u64 code, u64 low, u64 high) noexcept:
    """The least geohash in the box after `code`, which is outside it but between its corners `low` and `high`.

    It splits the box at the highest bit in which the corners differ, again and again, keeping the half with `code`.
    """
    cdef u64 bit, finer, upper_low, ahead = high
    while low < code < high:
        bit = <u64>1 << (63 - leading_zeros(low ^ high))
        finer = (bit - 1) & (LON if bit & LON else LAT)
        upper_low = (low | bit) & ~finer
        if code & bit:
            low = upper_low
        else:
            high, ahead = (high & ~bit) | finer, upper_low
    return low if code <= low else ahead


cdef int seek(Cursor cursor, u64 code) except -1:
    cdef u8[8] key
    store64(key, swap64(code))
    return cursor.seek(span(key, 8))


cdef int walk_box(Sieve sieve, Place place, Layer entries) except -1:
    """It leaps over the stretches of the index that lie outside."""
    cdef Rectangle area = rectangle_of(place.boxes[0])
    cdef u64 low = interleave(area.left, area.bottom), high = interleave(area.right, area.top), code
    cdef Cursor cursor = entries.merged(False)
    cdef int misses = 0
    seek(cursor, low)
    while cursor.valid and not sieve.tick():
        if cursor.key.size <= 8:
            malformed()
        code = head_of(cursor.key)
        if code > high:
            break
        misses = 0 if is_between(code, low, high) else misses + 1
        if misses > MISSES_BEFORE_LEAP:
            misses = 0
            seek(cursor, next_inside(code, low, high))
            if cursor.valid and head_of(cursor.key) <= code:
                malformed()
            continue
        if not (misses or cursor.deleted):
            if place.exact is None and not is_on_edge(code, low, high):
                sieve.accept(after(cursor.key, 8), 0)
            else:
                sieve.offer(after(cursor.key, 8))
        step_on(entries, cursor, span(NULL, 0))
    return 0


cdef int walk_spot(Sieve sieve, Place place, Layer entries, bint boxed) except -1:
    """Offers the shapes that are filed under a cell around the point, one of each level, and whose boxes hold it."""
    cdef u32 x = on_grid(place.lon, 180), y = on_grid(place.lat, 90)
    cdef size_t header = 9 + BOX_SIZE * boxed
    cdef Cursor cursor = entries.merged(False)
    cdef Rectangle cell, box
    cdef u8[9] key
    cdef int level
    for level in range(FINEST + 1):
        cell = cell_at(x, y, level)
        store64(key, swap64(interleave(cell.left, cell.bottom)))
        key[8] = level
        # The cells' keys rise with their levels, so the cursor is often there or beyond already.
        if level == 0 or (cursor.valid and compare(cursor.key, span(key, 9)) < 0):
            cursor.seek(span(key, 9))
        while cursor.valid and compare_prefix(cursor.key, span(key, 9)) == 0:
            if sieve.tick():
                return 0
            if cursor.key.size <= header:
                malformed()
            box = box_in(cell, level, load32(cursor.key.data + 9)) if boxed else cell
            if not cursor.deleted and box.left <= x <= box.right and box.bottom <= y <= box.top:
                sieve.offer(after(cursor.key, header))
            step_on(entries, cursor, span(NULL, 0))
    return 0
