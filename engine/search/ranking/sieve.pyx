"""Where every plan ends: an index offers ids, and the sieve tests their records and keeps the best.

It applies all conditions itself, so an index only has to offer every match. An index that can tell for certain that a
record meets its own conditions may say so, and spare the sieve that test, and often the fetch.
"""

cimport cython
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.math cimport INFINITY, NAN, isnan
from libc.stdlib cimport free

from keyrange.keyfile.bytes cimport append, bytes_of, compare, contents, extend, slice_of, span, store64, swap64
from keyrange.keyfile.cursor cimport Cursor, open_cursor
from keyrange.keyfile.merge cimport merge
from keyrange.keyfile.reader cimport ABSENT, FOUND, Range
from keyrange.layers.deadspans cimport step_on
from keyrange.layers.layer cimport lookup_many
from keyrange.records.decoder cimport Decoder
from keyrange.records.fields cimport TEXT, Field, append_ordered, field_at, ordered_real
from keyrange.search.hit cimport Hit, new_hit
from keyrange.search.ranking.bitmap cimport rules_out
from keyrange.search.ranking.criterion cimport Measures, seconds_now
from keyrange.search.ranking.heap cimport Match, admit_next, clear, id_of, match_at, put_in_order, worst
from keyrange.search.tuning cimport CHECK_EVERY, ENTRIES_PER_FETCH, FETCHED_PER_WAITING, FEW

from keyrange.errors import CorruptionError
from keyrange.search.deadline import check_in

# Testing a record of more bytes can take so long that a search with a timeout looks at the clock before each.
cdef size_t LONG_RECORD = 1024

# What Python needs of sieve.pxd.
DISTANCE_KEY, SCORE_KEY, ID_KEY = BY_DISTANCE, BY_SCORE, BY_ID


cdef int orphan(Slice id) except -1 with gil:
    raise CorruptionError(f"an index has the record {bytes_of(id)!r}, which does not exist; reindex() rebuilds it")


cdef int sift(Sieve sieve, Cursor cursor, Slice start, bint by_id) except -1 nogil:
    """Judges each record from `start` on. With `by_id` it stops once the page is full."""
    cdef bint skims = sieve.is_best_first and sieve.criterion_count == 1
    cursor.seek(start)
    while cursor.valid and not sieve.tick():
        if skims and worst(&sieve.ranking) != NULL:
            # It stops short of the next look at the clock.
            sieve.ticks += (<Criterion>sieve.criteria[0]).skim(
                cursor, sieve.lowest_score(), CHECK_EVERY - 1 - sieve.ticks % CHECK_EVERY
            )
            if not cursor.valid:
                break
        if not cursor.deleted:
            sieve.judge(cursor.key, cursor.value, NAN)
            if by_id and worst(&sieve.ranking) != NULL:
                break
        if sieve.without_gil:
            cursor.step()
        else:
            step_on(sieve.records, cursor, span(NULL, 0))
    return 0


@cython.final
cdef class Sieve:
    """Keeps the best `wanted` records that pass all the criteria, or only counts them if `wanted` is 0.

    `order` has (column number or BY_..., type, descending) for each sort key.
    """

    def __init__(
        self, Layer records, bytes fills not None, list criteria not None, order, size_t wanted, bytes after, seconds
    ):
        self.records, self.fills, self.after = records, slice_of(fills), slice_of(after)
        self.owned = fills, after, tuple(criteria)
        self.deadline = INFINITY if seconds is None else seconds_now() + <double>seconds
        for criterion in criteria:
            self.add_criterion(criterion)
        self.ranking.wanted, self.counting = wanted, wanted == 0
        for number, type, descending in order:
            (<SortField*>extend(&self.order, sizeof(SortField)))[0] = SortField(number, type, descending)
            self.order_count += 1
            self.is_best_first |= self.order_count == 1 and number == BY_SCORE and descending
            self.orders_by_column |= number >= 0

    def __dealloc__(self):
        clear(&self.ranking)
        free(self.ranking.matches.data)
        free(self.ranking.next.key.data)
        free(self.order.data)
        free(self.waiting.data)

    def begin(self, budget, bint repeats, find_bitmap):
        """Forgets what an earlier walk found. With `repeats`, an id may be offered more than once."""
        self.forget()
        self.ticks = self.fetched = 0
        self.budget = <size_t>-1 if budget is None else budget
        self.seen, self.bitmap, self.find_bitmap, self.settled = set() if repeats else None, None, find_bitmap, NULL

    def scan(self, bint by_id, bint without_gil):
        """Tests every record in turn. With `by_id`, that is the order asked for, so it stops at a full page."""
        cdef Cursor cursor
        if self.records is None:
            return
        if not without_gil:
            sift(self, self.records.merged(False), self.after if by_id else span(NULL, 0), by_id)
            return
        inputs = self.records.merge_inputs()
        cursor = open_cursor(inputs, False) if type(inputs) is Range else merge(inputs, False)
        self.without_gil = True
        with nogil:
            sift(self, cursor, self.after if by_id else span(NULL, 0), by_id)
        self.without_gil = False

    def scan_backwards(self):
        """Tests the records from the highest id down, which is the order asked for, until the page is full."""
        if self.records is not None:
            sift(self, self.records.merged(True), span(NULL, 0), True)

    def end(self):
        """Ends a walk by judging the ids that still wait. Returns False, without that, if it ran out of its budget."""
        if self.ticks > self.budget:
            return False
        self.bitmap = self.find_bitmap = None
        self.judge_waiting()
        return True

    @property
    def full(self):
        return self.ranking.count == self.ranking.wanted

    def hits(self, Decoder decoder not None, limit):
        """The best `limit` matches as Hits, in order."""
        cdef Match* match
        cdef Hit hit
        cdef size_t index, count = self.ranking.count if limit is None else min(self.ranking.count, <size_t>limit)
        cdef list hits = []
        put_in_order(&self.ranking)
        self.fetch_ranked(count)
        for index in range(count):
            match = match_at(&self.ranking, index)
            hit = new_hit(bytes_of(contents(&match.key)))
            hits.append(hit)
            hit.id = PyUnicode_DecodeUTF8(<const char*>id_of(match).data, match.id_size, NULL)
            hit.record = decoder.decode(match.record)
            if self.gives_distance:
                hit.distance_m = match.distance
            if self.gives_score:
                hit.score = match.score
        return hits

    def ids(self):
        cdef size_t index
        put_in_order(&self.ranking)
        return [bytes_of(id_of(match_at(&self.ranking, index))) for index in range(self.ranking.count)]

    cdef void forget(self) noexcept nogil:
        clear(&self.ranking)
        self.matches = self.waiting_count = self.waiting.size = 0

    cdef int add_criterion(self, Criterion criterion) except -1:
        cdef size_t place = self.criterion_count
        if criterion is None or place == MAX_CRITERIA:
            raise ValueError(f"a sieve takes up to {MAX_CRITERIA} criteria, and none may be None")
        while place and (<Criterion>self.criteria[place - 1]).rank > criterion.rank:
            self.criteria[place] = self.criteria[place - 1]
            place -= 1
        self.criteria[place], criterion.deadline = <void*>criterion, self.deadline
        self.criterion_count += 1
        self.gives_distance |= criterion.gives_distance
        self.gives_score |= criterion.gives_score
        return 0

    cdef bint tick(self) except -1 nogil:
        """A walk calls this at each step. It enforces the timeout, and returns True once the budget is spent."""
        self.ticks += 1
        if self.ticks % CHECK_EVERY == 0 and (not self.without_gil or seconds_now() > self.deadline):
            self.pause()
        return self.ticks > self.budget

    cdef bint spend(self, size_t steps) except -1:
        """As `tick`, for work that costs this many steps."""
        self.ticks += steps
        if self.ticks % CHECK_EVERY < steps:
            self.pause()
        return self.ticks > self.budget

    cdef int pause(self) except -1 with gil:
        check_in(self.deadline - seconds_now())
        return 0

    cdef bint is_new(self, Slice id) except -1 with gil:
        cdef Py_ssize_t before = len(self.seen)
        self.seen.add(bytes_of(id))
        return len(self.seen) > before

    cdef bint is_too_late(self, Slice id) noexcept nogil:
        """Whether hits are ordered by id alone, and the page is full of lower ids."""
        if self.order_count or self.counting:
            return False
        return worst(&self.ranking) != NULL and compare(id, id_of(worst(&self.ranking))) > 0

    cdef bint out_by_id(self, Slice id) noexcept nogil:
        """Whether hits are ordered by id alone, and this id is on an earlier page or too late for this one."""
        if self.order_count or self.counting:
            return False
        return (self.after.data != NULL and compare(id, self.after) <= 0) or self.is_too_late(id)

    cdef int offer(self, Slice id) except -1 nogil:
        """Takes a candidate, whose record will be fetched and judged."""
        return self.enqueue(id, NAN)

    cdef int accept(self, Slice id, double score) except -1 nogil:
        """As `offer`, for an id that meets its own index's criterion, with this score if that gives one.

        The walk must not repeat it. If nothing else is asked, it is not fetched.
        """
        if self.criterion_count > 1 or self.orders_by_column:
            return self.enqueue(id, score)
        if self.counting:
            self.matches += 1
        elif not self.out_by_id(id):
            self.rank(id, span(NULL, 0), 0, score)
        return 0

    cdef inline double lowest_score(self) noexcept nogil:
        return worst(&self.ranking).score if self.is_best_first and worst(&self.ranking) != NULL else -INFINITY

    cdef bint only_counts(self) noexcept nogil:
        """Whether `accept` would only add to `matches`, which a walk may then do itself."""
        return self.counting and self.criterion_count == 1

    cdef bint outranks(self, double score, Slice id) noexcept nogil:
        """In a search by score: whether the page is full of matches that all come before this score and id."""
        cdef Match* last = worst(&self.ranking)
        if last == NULL or score > last.score:
            return False
        return score < last.score or (self.order_count == 1 and compare(id, id_of(last)) > 0)

    cdef int enqueue(self, Slice id, double score) except -1 nogil:
        """Ids wait until they could fill the page, or in a long walk until there are many, so that the cache misses of
        their fetches overlap. Meanwhile a walk sees an older ranking, which can only make it offer more.
        """
        if self.out_by_id(id) or rules_out(self.bitmap, id) or (self.seen is not None and not self.is_new(id)):
            return 0
        append(&self.waiting, id)
        self.scores[self.waiting_count] = score
        self.waiting_count += 1
        self.ends[self.waiting_count] = self.waiting.size
        cdef size_t enough = max(self.ranking.wanted - self.ranking.count, self.fetched // FETCHED_PER_WAITING)
        if self.waiting_count < min(<size_t>PROBES, enough):
            return 0
        return self.judge_waiting()

    cdef int judge_waiting(self) except -1 nogil:
        cdef Probe[PROBES] probes
        cdef size_t index, count = self.waiting_count
        for index in range(count):
            probes[index].key = span(self.waiting.data + self.ends[index], self.ends[index + 1] - self.ends[index])
        self.fetch(probes, count)
        for index in range(count):
            self.judge(probes[index].key, probes[index].value, self.scores[index])
        self.fetched += count
        self.waiting_count = self.waiting.size = 0
        if self.fetched >= FEW and self.ranking.count < max(self.ranking.wanted, 1):
            if self.find_bitmap is not None or (self.bitmap is not None and self.bitmap.bits == NULL):
                self.consider_bitmap()
        return 0

    cdef int consider_bitmap(self) except -1 with gil:
        """Builds it once the fetches so far have cost about as much as that will."""
        if self.find_bitmap is not None:
            find, self.find_bitmap = self.find_bitmap, None
            self.bitmap = find()
        if self.bitmap is not None and self.fetched * ENTRIES_PER_FETCH >= self.bitmap.count:
            self.bitmap.build()
        return 0

    cdef int fetch(self, Probe* probes, size_t count) except -1 nogil:
        cdef size_t index
        for index in range(count):
            probes[index].hash, probes[index].outcome = 0, ABSENT
        lookup_many(<void*>self.records, probes, count)
        for index in range(count):
            if probes[index].outcome != FOUND:
                orphan(probes[index].key)
        return 0

    cdef int fetch_ranked(self, size_t count) except -1:
        """Fetches the records that are missing from the first `count` matches, because `accept` ranked them."""
        cdef Probe[PROBES] probes
        cdef (Match*)[PROBES] lacking
        cdef size_t index = 0, found
        while index < count:
            found = 0
            while index < count and found < PROBES:
                lacking[found] = match_at(&self.ranking, index)
                probes[found].key = id_of(lacking[found])
                found += lacking[found].record.data == NULL
                index += 1
            self.fetch(probes, found)
            for found in range(found):
                lacking[found].record = probes[found].value
        return 0

    cdef int judge(self, Slice id, Slice record, double score) except -1 nogil:
        """`score` is NaN unless the record was accepted."""
        cdef Measures measures = Measures(0, 0, not self.counting, self.lowest_score())
        cdef size_t index
        if self.deadline < INFINITY and record.size + self.fills.size > LONG_RECORD and seconds_now() > self.deadline:
            self.pause()
        for index in range(self.criterion_count):
            if self.criteria[index] == self.settled and not isnan(score):
                measures.score = score
                continue
            if (<Criterion>self.criteria[index]).is_slow and seconds_now() > self.deadline:
                self.pause()
            if not (<Criterion>self.criteria[index]).passes(record, &measures):
                return 0
        if not self.counting:
            return self.rank(id, record, measures.distance, measures.score)
        self.matches += 1
        return 0

    cdef int rank(self, Slice id, Slice record, double distance, double score) except -1 nogil:
        """Builds a match's sort key, with descending values inverted and the id last, and gives it to the ranking."""
        cdef Buffer* key = &self.ranking.next.key
        cdef SortField* by = <SortField*>self.order.data
        cdef size_t index, start
        cdef Field field
        if score < self.lowest_score():
            return 0
        key.size = 0
        for index in range(self.order_count):
            if by[index].number >= 0:
                field_at(record, self.fills, by[index].number, &field)
                extend(key, 1)[0] = MISSING if field.null else PRESENT
            start = key.size
            if by[index].number == BY_ID:
                field.data = id
                append_ordered(key, TEXT, &field)
            elif by[index].number < 0:
                store64(extend(key, 8), swap64(ordered_real(score if by[index].number == BY_SCORE else distance)))
            elif not field.null:
                append_ordered(key, by[index].type, &field)
            while by[index].descending and start < key.size:
                key.data[start] = ~key.data[start]
                start += 1
        append(key, id)
        if self.after.data != NULL and compare(contents(key), self.after) <= 0:
            return 0
        self.ranking.next.id_size, self.ranking.next.record = id.size, record
        self.ranking.next.distance, self.ranking.next.score = distance, score
        return admit_next(&self.ranking)
