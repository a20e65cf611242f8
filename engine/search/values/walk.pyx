"""Walking an index of values."""

from keyrange.keyfile.bytes cimport Slice, after, bytes_of, compare, contents, copy, extend, slice_of, span, u8
from keyrange.keyfile.cursor cimport Cursor
from keyrange.layers.deadspans cimport is_within, step_on
from keyrange.layers.layer cimport Layer
from keyrange.limits cimport INDEXED_SIZE, VALUE_HASH_SIZE
from keyrange.records.fields cimport malformed, ordered_size
from keyrange.search.ranking.heap cimport worst
from keyrange.search.ranking.sieve cimport PRESENT, Sieve
from keyrange.search.tuning cimport MANY_TIES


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


cdef bint walk_ties_forwards(Sieve sieve, Layer entries, bytes value, bytes stop) except -1:
    """For a descending walk: offers the entries of one value below `stop`, lowest id first, as that is their rank.

    Returns True if the budget ran out.
    """
    cdef Cursor cursor = entries.merged(False)
    cursor.seek(slice_of(value))
    while is_within(cursor, slice_of(stop)):
        if sieve.tick():
            return True
        if not cursor.deleted:
            if is_beaten(sieve, slice_of(value), after(cursor.key, len(value)), True):
                break
            sieve.offer(after(cursor.key, len(value)))
        step_on(entries, cursor, slice_of(stop))
    return False


cdef inline Slice id_in(Slice entry, Slice value, bint hashed) except *:
    cdef size_t start = value.size + (VALUE_HASH_SIZE if hashed and value.size == INDEXED_SIZE else 0)
    if start > entry.size:
        malformed()
    return after(entry, start)


def walk_values(
    Sieve sieve not None,
    Layer entries,
    int type,
    list bounds not None,
    bint leads,
    bint descending,
    bint hashed=False,
    bint by_id=False,
):
    """`bounds` are in key order. The walk ends once the page is certain, if the column `leads` the order.

    With `by_id`, each interval has one value, and is left once its ids come too late for hits in the order of ids.
    """
    cdef Slice end, value, id, nothing = span(NULL, 0)
    cdef u8[INDEXED_SIZE] last_value
    cdef size_t last_size = 0, ties = 0
    cdef bint ties_by_id
    if entries is None:
        return
    cdef Cursor cursor = entries.merged(descending)
    for low, high in reversed(bounds) if descending else bounds:
        end = slice_of(low if descending else high)
        cursor.seek(slice_of(high if descending else low))
        while is_within(cursor, end):
            if sieve.tick():
                return
            if not cursor.deleted:
                value = span(cursor.key.data, ordered_size(type, cursor.key))
                id = id_in(cursor.key, value, hashed)
                ties_by_id = leads and sieve.order_count == 1 and value.size < INDEXED_SIZE
                if leads and is_beaten(sieve, value, id if ties_by_id and not descending else nothing, descending):
                    return
                if by_id and sieve.is_too_late(id):
                    break
                if ties_by_id and descending:
                    ties = ties + 1 if compare(value, span(last_value, last_size)) == 0 else 0
                    copy(last_value, value)
                    last_size = value.size
                    if ties == MANY_TIES:
                        if walk_ties_forwards(sieve, entries, bytes_of(value), bytes_of(cursor.key) + b"\0"):
                            return
                        cursor.seek(span(last_value, last_size))
                        continue
                if not (ties_by_id and descending and is_beaten(sieve, value, id, True)):
                    sieve.offer(id)
            step_on(entries, cursor, end)
