"""Walking an index of values."""

from keyrange.keyfile.bytes cimport Slice, after, before, compare, contents, extend, slice_of, span, u8
from keyrange.keyfile.cursor cimport Cursor
from keyrange.layers.layer cimport Layer
from keyrange.limits cimport INDEXED_SIZE
from keyrange.records.fields cimport ordered_size
from keyrange.search.ranking.heap cimport worst
from keyrange.search.ranking.sieve cimport PRESENT, Sieve


cdef bint is_beaten(Sieve sieve, Slice value, Slice id, bint descending) except -1:
    """Whether a record with this start of a value, and this id if that decides a tie, would not make the page."""
    cdef size_t index
    if worst(&sieve.ranking) == NULL:
        return False
    sieve.ranking.next.key.size = 0
    cdef u8* key = extend(&sieve.ranking.next.key, 1 + value.size + id.size)
    key[0] = PRESENT
    for index in range(value.size):
        key[1 + index] = ~value.data[index] if descending else value.data[index]
    for index in range(id.size):
        key[1 + value.size + index] = id.data[index]
    return compare(contents(&sieve.ranking.next.key), contents(&worst(&sieve.ranking).key)) > 0


def walk_values(Sieve sieve not None, Layer entries, int type, list bounds not None, bint leads, bint descending):
    """`bounds` are in key order. If the column `leads` the order, the walk ends once the page is certain."""
    cdef Slice start, stop, value, id, nothing = span(NULL, 0)
    cdef bint ties_by_id
    if entries is None:
        return
    cdef Cursor cursor = entries.merged(descending)
    for low, high in reversed(bounds) if descending else bounds:
        start, stop = slice_of(low), slice_of(high)
        cursor.seek(stop if descending else start)
        while cursor.valid and (compare(cursor.key, start) >= 0 if descending else before(cursor.key, stop)):
            if sieve.tick():
                return
            if not cursor.deleted:
                value = span(cursor.key.data, ordered_size(type, cursor.key))
                id = after(cursor.key, value.size)
                ties_by_id = leads and sieve.order_count == 1 and value.size < INDEXED_SIZE
                if leads and is_beaten(sieve, value, id if ties_by_id and not descending else nothing, descending):
                    return
                if not (ties_by_id and descending and is_beaten(sieve, value, id, True)):
                    sieve.offer(id)
            cursor.step()
