"""Walking indexes of values."""

cimport cython
from libc.stdlib cimport free

from keyrange.keyfile.bytes cimport (Buffer, Slice, after, append, bytes_of, compare, contents, extend, slice_of, span,
                                     u8)
from keyrange.keyfile.cursor cimport Cursor
from keyrange.layers.deadspans cimport is_within, step_on
from keyrange.layers.layer cimport Layer
from keyrange.limits cimport INDEXED_SIZE, MAX_INDEX_COLUMNS, VALUE_HASH_SIZE
from keyrange.records.fields cimport malformed, ordered_size
from keyrange.search.ranking.bitmap cimport IdBitmap
from keyrange.search.ranking.heap cimport worst
from keyrange.search.ranking.sieve cimport MISSING, PRESENT, Sieve
from keyrange.search.tuning cimport MANY_TIES, MAX_INTERSECTED, STEPS_BEFORE_SEEK

# An entry, taken apart. A null's value has no `data`. One of INDEXED_SIZE bytes is only the start of a longer one.
ctypedef struct EntryParts:
    Slice values[MAX_INDEX_COLUMNS]
    Slice id
    bint has_cut_value

# One value's entries in one index, for `intersect`.
ctypedef struct Run:
    void* entries
    void* cursor
    Slice start
    Slice stop


@cython.final
cdef class EntryForm:
    """How an index lays its entries out. With `has_nulls`, a byte before each value says whether there is one."""

    cdef int[MAX_INDEX_COLUMNS] types
    cdef size_t count
    cdef bint has_nulls, hashed

    def __init__(self, list types not None, bint has_nulls, bint hashed):
        if not 0 < len(types) <= MAX_INDEX_COLUMNS:
            malformed()
        self.count, self.has_nulls, self.hashed = len(types), has_nulls, hashed
        for column in range(self.count):
            self.types[column] = types[column]

    cdef inline int split(self, Slice entry, EntryParts* parts) except -1:
        cdef size_t column, size
        parts.has_cut_value = False
        for column in range(self.count):
            if entry.size == 0:
                malformed()
            if self.has_nulls and entry.data[0] != PRESENT:
                parts.values[column], entry = span(NULL, 0), after(entry, 1)
                continue
            entry = after(entry, self.has_nulls)
            size = ordered_size(self.types[column], entry)
            parts.values[column] = span(entry.data, size)
            parts.has_cut_value |= size == INDEXED_SIZE
            size += VALUE_HASH_SIZE if self.hashed and size == INDEXED_SIZE else 0
            if size > entry.size:
                malformed()
            entry = after(entry, size)
        parts.id = entry
        return 0


def walk_values(
    Sieve sieve not None,
    Layer entries,
    EntryForm form not None,
    list bounds not None,
    bint by_id=False,
    bint decides=False,
    size_t first=0,
    size_t matched=0,
    bint descending=False,
):
    """Offers the entries within `bounds`, which a descending walk takes backwards. If it `decides`, they are matches.

    The `matched` columns from `first` on are the first sort keys, so the walk ends once the page is certain. With
    `by_id`, each interval is in the order of ids, and is left once those come too late for hits in that order.
    """
    cdef ValueWalk walk = ValueWalk.__new__(ValueWalk)
    if first + matched > form.count:
        raise ValueError("the index has fewer columns")
    if entries is None:
        return
    walk.sieve, walk.entries, walk.form, walk.cursor = sieve, entries, form, entries.merged(descending)
    walk.by_id, walk.decides, walk.first, walk.end, walk.descending = by_id, decides, first, first + matched, descending
    walk.ties_by_id = matched and matched == sieve.order_count and walk.end == form.count
    for low, high in reversed(bounds) if descending else bounds:
        if walk.run(slice_of(high if descending else low), slice_of(low if descending else high)):
            return


@cython.final
cdef class ValueWalk:
    cdef Sieve sieve
    cdef Layer entries
    cdef EntryForm form
    cdef Cursor cursor
    cdef bint by_id, decides, descending
    cdef size_t first, end  # The columns that are sort keys.
    cdef bint ties_by_id  # Whether they are all the sort keys, and nothing but the id follows them in an entry.
    cdef EntryParts parts
    cdef Buffer last_values  # Of the entry before, in a descending walk.

    def __dealloc__(self):
        free(self.last_values.data)

    cdef bint run(self, Slice start, Slice end) except -1:
        """Walks one interval. Returns True if the page is certain, or the budget has run out."""
        cdef Cursor cursor = self.cursor
        cdef size_t ties = 0
        cdef bint by_ids
        cdef Slice values
        cursor.seek(start)
        while is_within(cursor, end):
            if self.sieve.tick():
                return True
            if not cursor.deleted:
                self.form.split(cursor.key, &self.parts)
                by_ids = self.ties_by_id and not self.parts.has_cut_value
                if self.end > self.first and self.is_beaten(by_ids and not self.descending):
                    return True
                if self.by_id and self.sieve.is_too_late(self.parts.id):
                    break
                if by_ids and self.descending:
                    values = span(cursor.key.data, cursor.key.size - self.parts.id.size)
                    ties = ties + 1 if compare(values, contents(&self.last_values)) == 0 else 0
                    self.last_values.size = 0
                    append(&self.last_values, values)
                    if ties == MANY_TIES:
                        if self.walk_ties_forwards(bytes_of(cursor.key) + b"\0"):
                            return True
                        cursor.seek(contents(&self.last_values))
                        continue
                if not (by_ids and self.descending and self.is_beaten(True)):
                    self.take()
            step_on(self.entries, cursor, end)
        return False

    cdef inline int take(self) except -1:
        return self.sieve.accept(self.parts.id, 0) if self.decides else self.sieve.offer(self.parts.id)

    cdef bint is_beaten(self, bint with_id) except -1:
        """Whether the entry in `parts` would not make the page. Unless `with_id`, no later one would either."""
        cdef Buffer* key = &self.sieve.ranking.next.key
        cdef size_t column, index
        cdef Slice value
        cdef u8* added
        if worst(&self.sieve.ranking) == NULL:
            return False
        key.size = 0
        for column in range(self.first, self.end):
            value = self.parts.values[column]
            # A descending walk meets a later column's nulls first, though they rank last.
            if value.data == NULL and self.descending and column > self.first and not with_id:
                break
            added = extend(key, 1 + value.size)
            added[0] = MISSING if value.data == NULL else PRESENT
            for index in range(value.size):
                added[1 + index] = ~value.data[index] if self.descending else value.data[index]
            if value.size == INDEXED_SIZE:
                break
        if with_id:
            append(key, self.parts.id)
        return compare(contents(key), contents(&worst(&self.sieve.ranking).key)) > 0

    cdef bint walk_ties_forwards(self, bytes stop) except -1:
        """For a descending walk: offers the entries of `last_values` below `stop`, lowest id first, as they rank.

        Returns True if the budget ran out.
        """
        cdef Cursor cursor = self.entries.merged(False)
        cursor.seek(contents(&self.last_values))
        while is_within(cursor, slice_of(stop)):
            if self.sieve.tick():
                return True
            if not cursor.deleted:
                self.form.split(cursor.key, &self.parts)
                if self.is_beaten(True):
                    break
                self.take()
            step_on(self.entries, cursor, slice_of(stop))
        return False


def add_ids(IdBitmap bitmap not None, Layer entries not None, EntryForm form not None, list bounds not None):
    cdef Cursor cursor = entries.merged(False)
    cdef EntryParts parts
    for low, high in bounds:
        cursor.seek(slice_of(low))
        while is_within(cursor, slice_of(high)):
            if not cursor.deleted:
                form.split(cursor.key, &parts)
                bitmap.add(parts.id)
            step_on(entries, cursor, slice_of(high))


cdef inline Slice id_in(Run* run) except *:
    if (<Cursor>run.cursor).key.size < run.start.size:
        malformed()
    return after((<Cursor>run.cursor).key, run.start.size)


cdef bint catch_up(Sieve sieve, Run* run, Slice id, Buffer* key) except -1:
    """Moves to the first live entry whose id is not below `id`. False if there is none, or the budget has run out."""
    cdef size_t steps = 0
    while is_within(<Cursor>run.cursor, run.stop) and not sieve.tick():
        if not (<Cursor>run.cursor).deleted and compare(id_in(run), id) >= 0:
            return True
        steps += 1
        if steps == STEPS_BEFORE_SEEK and compare(id_in(run), id) < 0:
            key.size = 0
            append(key, run.start)
            append(key, id)
            (<Cursor>run.cursor).seek(contents(key))
        else:
            step_on(<Layer>run.entries, <Cursor>run.cursor, run.stop)
    return False


def intersect(Sieve sieve not None, list sources not None, bint decides):
    """Offers the ids that all the `sources` have, in order. Each is (layers, start, stop) of one value's entries."""
    cdef Run[MAX_INTERSECTED] runs
    cdef Buffer wanted = Buffer(NULL, 0, 0), key = Buffer(NULL, 0, 0)
    cdef size_t count = 0, turn = 0, agreeing = 0
    cdef Cursor cursor
    cdef list cursors = []
    for entries, start, stop in sources:
        if entries is None or count == MAX_INTERSECTED:
            return
        cursors.append(cursor := (<Layer?>entries).merged(False))
        cursor.seek(slice_of(<bytes?>start))
        runs[count] = Run(<void*>entries, <void*>cursor, slice_of(start), slice_of(stop))
        count += 1
    try:
        append(&wanted, sieve.after if sieve.after.data != NULL and not sieve.order_count else slice_of(b""))
        while count and catch_up(sieve, runs + turn, contents(&wanted), &key):
            if compare(id_in(runs + turn), contents(&wanted)):
                wanted.size = agreeing = 0
                append(&wanted, id_in(runs + turn))
                if sieve.is_too_late(contents(&wanted)):
                    return
            agreeing += 1
            if agreeing == count:
                if decides:
                    sieve.accept(contents(&wanted), 0)
                else:
                    sieve.offer(contents(&wanted))
                extend(&wanted, 1)[0] = agreeing = 0
            turn = turn + 1 if turn + 1 < count else 0
    finally:
        free(wanted.data)
        free(key.data)
