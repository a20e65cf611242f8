"""Rows that have expired, and are yet to be deleted. Layers count those as live, so that counts need no clock.

Each range knows its earliest expiry, so a table or a part of one in which nothing has expired is not read. Otherwise
the rows are walked, with the GIL.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.stdlib cimport free

from keyrange.keyfile.bytes cimport (Buffer, Slice, append, before, bytes_of, contents, extend, slice_of, span, u8, u32,
                                     u64)
from keyrange.keyfile.cursor cimport Cursor
from keyrange.keyfile.rangeformat cimport NEVER, expiry_of
from keyrange.keyfile.reader cimport ABSENT, FOUND, Totals
from keyrange.layers.deadspans cimport is_within, step_on
from keyrange.layers.layer cimport Layer, Probe, lookup
from keyrange.layers.loggedtable cimport MemtableLayer
from keyrange.layers.rangedeletes cimport range_deletes_below
from keyrange.layers.tuning cimport EXPIRIES_AFTER, EXPIRIES_BEFORE, LONG_RUN, ROWS_PER_FIND, ROWS_PER_TURN
from keyrange.log.frame cimport PUT, key_of, kind_of, value_of

ctypedef struct Expiry:
    u64 time
    Totals change


cdef u64 earliest_in(Layer layer, Slice start, Slice stop) except? 0:
    cdef u64 earliest = NEVER
    while layer is not None:
        earliest, layer = min(earliest, layer.earliest_expiry(start, stop)), layer.below
    return earliest


cdef Slice stretch_stop(Layer layer, Slice start, Slice stop) noexcept:
    """The first bound after `start` at which any layer has another part; `stop` at the latest."""
    cdef Slice bound
    while layer is not None:
        bound, layer = layer.part_stop(start), layer.below
        if bound.data != NULL and before(bound, stop):
            stop = bound
    return stop


@cython.final
@cython.no_gc
cdef class Expiries:
    """How many rows and bytes have expired, for each time from `first` to `last`.

    A tenant at its quota asks that for every write, so it is brought up to date from a memtable's new entries. It takes
    in the first `bound` of those. Unless it `is_whole`, it says only what they change of the layers below.
    """

    cdef u64 first, last
    cdef Totals at_first
    cdef Buffer steps  # In no order.
    cdef u32 bound
    cdef bint is_whole

    def __dealloc__(self):
        free(self.steps.data)

    cdef int note(self, Slice key, Slice value, int sign) except -1:
        cdef u64 time = expiry_of(value)
        cdef Totals* change = &self.at_first
        if time > self.last:
            return 0
        if time > self.first:
            # The rows of one batch expire together, and share a step.
            if not self.steps.size or (<Expiry*>(self.steps.data + self.steps.size) - 1).time != time:
                (<Expiry*>extend(&self.steps, sizeof(Expiry)))[0] = Expiry(time, Totals(0, 0))
            change = &(<Expiry*>(self.steps.data + self.steps.size) - 1).change
        change.rows += sign
        change.bytes += sign * <long long>(key.size + value.size)
        return 0

    cdef void add_to(self, u64 clock, Totals* totals) noexcept:
        cdef const Expiry* steps = <const Expiry*>self.steps.data
        cdef size_t index
        totals.rows += self.at_first.rows
        totals.bytes += self.at_first.bytes
        for index in range(self.steps.size // sizeof(Expiry)):
            totals.rows += steps[index].change.rows * (steps[index].time <= clock)
            totals.bytes += steps[index].change.bytes * (steps[index].time <= clock)

    cdef int walk(self, Layer top, Slice start, Slice stop) except -1:
        """Notes the rows in [start, stop). Other threads run meanwhile, so none may have this object yet."""
        cdef Cursor cursor = top.merged(False)
        cdef size_t steps = 0
        cdef Slice end
        while start.data != NULL and before(start, stop):
            end = stretch_stop(top, start, stop)
            if earliest_in(top, start, end) <= self.last:
                cursor.seek(start)
                while is_within(cursor, end):
                    if not cursor.deleted:
                        self.note(cursor.key, cursor.value, 1)
                    step_on(top, cursor, end)
                    steps += 1
                    if steps % ROWS_PER_TURN == 0:
                        with nogil:
                            pass
                        PyErr_CheckSignals()
            start = end
        return 0

    cdef int catch_up(self, MemtableLayer layer) except -1:
        """Notes the layer's entries from `bound` on, none of which is a range delete. It keeps the GIL."""
        cdef const u8* operation
        cdef Probe older
        cdef int outcome
        while self.bound < layer.bound:
            operation = layer.memtable.entries[self.bound].operation
            older.key, older.hash = key_of(operation), 0
            outcome = layer.resolve(layer.memtable.entries[self.bound].previous, &older)
            if outcome == ABSENT:
                outcome = lookup(<void*>layer.below, &older)
            if outcome == FOUND:
                self.note(older.key, older.value, -1)
            if kind_of(operation) == PUT:
                self.note(older.key, value_of(operation), 1)
            self.bound += 1
        return 0


cdef Expiries new_expiries(u64 first, u64 last, bint is_whole):
    cdef Expiries expiries = Expiries.__new__(Expiries)
    expiries.first, expiries.last, expiries.is_whole = first, last, is_whole
    return expiries


cdef bint serves(Expiries known, u64 clock) noexcept:
    return known is not None and known.first <= clock <= known.last


cdef bint can_catch_up(Expiries known, MemtableLayer layer) noexcept:
    return known.bound <= layer.bound and (
        range_deletes_below(layer.memtable, known.bound) == range_deletes_below(layer.memtable, layer.bound)
    )


cdef int add_all_expired(Layer layer, u64 clock, Totals* totals) except -1:
    if layer is None or earliest_in(layer, slice_of(b""), span(NULL, 0)) > clock:
        return 0
    cdef MemtableLayer logged = <MemtableLayer>layer if type(layer) is MemtableLayer else None
    if logged is not None and logged.bound == 0:
        return add_all_expired(layer.below, clock, totals)
    cdef Expiries known = layer.expiries if logged is None else logged.logged.expiries
    if not serves(known, clock) or not (logged is None or can_catch_up(known, logged)):
        known = new_expiries(
            clock - min(clock, <u64>EXPIRIES_BEFORE), clock + EXPIRIES_AFTER, logged is None or layer.masks is not None
        )
        if known.is_whole:
            known.walk(layer, slice_of(b""), span(NULL, 0))
            known.bound = 0 if logged is None else logged.bound
        if logged is None:
            layer.expiries = known
        else:
            logged.logged.expiries = known
    if logged is not None:
        known.catch_up(logged)
    known.add_to(clock, totals)
    return 0 if known.is_whole else add_all_expired(layer.below, clock, totals)


def live_totals(Layer top not None, u64 clock, bytes start not None=b"", bytes stop=None):
    """As `Layer.totals`, less the rows that have expired by `clock`. That is 0 for a table without a ttl."""
    cdef Totals expired = Totals(0, 0)
    cdef Expiries within
    rows, size = top.totals(start, stop)
    if clock and rows and not start and stop is None:
        add_all_expired(top, clock, &expired)
    elif clock and rows:
        within = new_expiries(clock, clock, True)
        within.walk(top, slice_of(start), slice_of(stop))
        expired = within.at_first
    return rows - expired.rows, size - expired.bytes


def find_expired(Layer top not None, u64 clock, bytes start not None, size_t most):
    """Looks from `start` on, at ROWS_PER_FIND times `most` rows, or until it has found about `most` things to delete.

    Returns those, each as (key, None) or as (start, stop); the key at which to go on, or None at the end; and a time
    before which no other row that it has passed expires.
    """
    cdef Cursor cursor = top.merged(False)
    cdef Slice low = slice_of(start), end
    cdef Buffer last = Buffer(NULL, 0, 0)
    cdef list found = []
    cdef size_t steps = 0, run = 0
    cdef u64 upcoming = NEVER, time
    try:
        while low.data != NULL:
            end = stretch_stop(top, low, span(NULL, 0))
            time = earliest_in(top, low, end)
            if time > clock:
                upcoming, low = min(upcoming, time), end
                continue
            cursor.seek(low)
            while is_within(cursor, end):
                steps += 1
                if steps > ROWS_PER_FIND * most or (not run and len(found) >= most):
                    resume = bytes_of(cursor.key)
                    if run >= LONG_RUN:
                        # It stops where the next one may start, so that the two make one mask.
                        found[len(found) - LONG_RUN:] = [(found[len(found) - LONG_RUN][0], resume)]
                    return found, resume, upcoming
                if not cursor.deleted:
                    time = expiry_of(cursor.value)
                    if time > clock:
                        upcoming, run = min(upcoming, time), end_run(found, run, &last)
                    else:
                        run, last.size = run + 1, 0
                        append(&last, cursor.key)
                        if run <= LONG_RUN:
                            found.append((bytes_of(contents(&last)), None))
                step_on(top, cursor, end)
            run, low = end_run(found, run, &last), end
        return found, None, upcoming
    finally:
        free(last.data)


cdef ssize_t end_run(list found, size_t run, Buffer* last) except -1:
    """Puts one interval in the place of a long run, of which `found` has the first LONG_RUN keys. Returns 0."""
    if run >= LONG_RUN:
        found[len(found) - LONG_RUN:] = [(found[len(found) - LONG_RUN][0], bytes_of(contents(last)) + b"\0")]
    return 0
