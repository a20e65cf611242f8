"""Where every plan ends: an index offers ids, and the sieve tests their records and keeps the best.

It applies all conditions itself, so an index only has to offer every match, and a plan cannot change an answer.
"""

cimport cython
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.math cimport INFINITY
from libc.stdlib cimport free
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec

from keyrange.geo.sphere cimport code_of
from keyrange.keyfile.bytes cimport append, bytes_of, compare, contents, extend, slice_of, span, store64, swap64
from keyrange.keyfile.reader cimport ABSENT, FOUND
from keyrange.layers.layer cimport lookup_many
from keyrange.records.decoder cimport Decoder
from keyrange.records.fields cimport TEXT, Field, append_ordered, field_at, ordered_real, point_of
from keyrange.search.hit cimport Hit
from keyrange.search.ranking.bitmap cimport rules_out
from keyrange.search.ranking.heap cimport Match, admit_next, clear, id_of, match_at, put_in_order, worst

from keyrange.errors import CorruptionError
from keyrange.search.deadline import check_in

cdef enum:
    CHECK_EVERY = 512
    # A bitmap is built once the fetches so far have cost about as much as it will.
    POSTINGS_PER_FETCH = 20


cdef double seconds_now() noexcept nogil:
    cdef timespec now
    clock_gettime(CLOCK_MONOTONIC, &now)
    return now.tv_sec + now.tv_nsec * 1e-9


cdef int orphan(Slice id) except -1 with gil:
    raise CorruptionError(f"an index has the record {bytes_of(id)!r}, which does not exist; reindex() rebuilds it")


@cython.final
cdef class Sieve:
    """`order` has (column number or BY_..., type, descending). With `wanted` 0 it only counts."""

    def __init__(
        self, Layer records, bytes fills not None, Filter filter, Place place, Words words, Similarity similarity,
        order, size_t wanted, bytes after, seconds,
    ):
        self.records, self.fills, self.after, self.owned = records, slice_of(fills), slice_of(after), (fills, after)
        self.filter, self.place, self.words, self.similarity = filter, place, words, similarity
        self.ranking.wanted, self.counting = wanted, wanted == 0
        self.deadline = INFINITY if seconds is None else seconds_now() + <double>seconds
        for number, type, descending in order:
            (<SortKey*>extend(&self.order, sizeof(SortKey)))[0] = SortKey(number, type, descending)
            self.order_count += 1

    def __dealloc__(self):
        clear(&self.ranking)
        free(self.ranking.matches.data)
        free(self.ranking.next.key.data)
        free(self.order.data)
        free(self.waiting.data)

    def count_by_cell(self, int number, int precision):
        self.cell_column, self.cell_bits, self.cells = number, 5 * precision, {}

    def begin(self, budget, bint repeats):
        """Forgets what an earlier walk found. With `repeats`, an id may be offered more than once."""
        clear(&self.ranking)
        self.matches = self.ticks = self.fetched = self.waiting_count = self.waiting.size = 0
        self.budget = <size_t>-1 if budget is None else budget
        self.seen = set() if repeats else None

    def end(self):
        """After a walk. False if it ran out of its budget."""
        if self.ticks > self.budget:
            return False
        self.bitmap = None
        self.judge_waiting()
        return True

    @property
    def full(self):
        return self.ranking.count == self.ranking.wanted

    def hits(self, Decoder decoder not None, limit):
        """In order."""
        cdef Match* match
        cdef Hit hit
        cdef size_t index, count = self.ranking.count if limit is None else min(self.ranking.count, <size_t>limit)
        cdef list hits = []
        put_in_order(&self.ranking)
        self.fetch_ranked(count)
        for index in range(count):
            match, hit = match_at(&self.ranking, index), Hit.__new__(Hit)
            hit._key = bytes_of(contents(&match.key))
            hits.append(hit)
            hit.id = PyUnicode_DecodeUTF8(<const char*>id_of(match).data, match.id_size, NULL)
            hit.record = decoder.decode(match.record)
            if self.place is not None and self.place.has_origin:
                hit.distance_m = match.distance
            if self.words is not None or self.similarity is not None:
                hit.score = match.score
        return hits

    def ids(self):
        cdef size_t index
        put_in_order(&self.ranking)
        return [bytes_of(id_of(match_at(&self.ranking, index))) for index in range(self.ranking.count)]

    cdef bint tick(self) except -1 nogil:
        """For each step of a walk. True once the budget is spent."""
        self.ticks += 1
        if self.ticks % CHECK_EVERY == 0 and (not self.without_gil or seconds_now() > self.deadline):
            self.pause()
        return self.ticks > self.budget

    cdef int pause(self) except -1 with gil:
        check_in(self.deadline - seconds_now())
        return 0

    cdef bint is_new(self, Slice id) except -1 with gil:
        cdef Py_ssize_t before = len(self.seen)
        self.seen.add(bytes_of(id))
        return len(self.seen) > before

    cdef bint out_by_id(self, Slice id) noexcept nogil:
        if self.order_count or self.counting:
            return False
        if self.after.data != NULL and compare(id, self.after) <= 0:
            return True
        return worst(&self.ranking) != NULL and compare(id, id_of(worst(&self.ranking))) > 0

    cdef int offer(self, Slice id) except -1 nogil:
        """Ids wait until they could fill the page, or in a long walk until there are many: their cache misses overlap.

        Meanwhile a walk sees an older ranking, which can only make it offer more.
        """
        if self.out_by_id(id) or rules_out(self.bitmap, id) or (self.seen is not None and not self.is_new(id)):
            return 0
        append(&self.waiting, id)
        self.waiting_count += 1
        self.ends[self.waiting_count] = self.waiting.size
        if self.waiting_count < min(<size_t>PROBES, max(self.ranking.wanted - self.ranking.count, self.fetched // 4)):
            return 0
        return self.judge_waiting()

    cdef int judge_waiting(self) except -1 nogil:
        cdef Probe[PROBES] probes
        cdef size_t index, count = self.waiting_count
        for index in range(count):
            probes[index].key = span(self.waiting.data + self.ends[index], self.ends[index + 1] - self.ends[index])
        self.fetch(probes, count)
        for index in range(count):
            self.judge(probes[index].key, probes[index].value)
        self.fetched += count
        self.waiting_count = self.waiting.size = 0
        if self.bitmap is not None and self.bitmap.bits == NULL and self.ranking.count < max(self.ranking.wanted, 1):
            if self.fetched * POSTINGS_PER_FETCH >= self.bitmap.count:
                self.bitmap.build()
        return 0

    cdef int accept(self, Slice id) except -1 nogil:
        """For an id that is known to be in the place asked for: its record may not be needed."""
        if (self.filter is not None or self.words is not None or self.similarity is not None or self.order_count
                or self.cells is not None):
            return self.offer(id)
        if self.counting:
            self.matches += 1
        elif not self.out_by_id(id):
            self.rank(id, span(NULL, 0), 0, 0)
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
        """The records of those among the first `count` matches that were accepted without."""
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

    cdef int judge(self, Slice id, Slice record) except -1 nogil:
        cdef double distance = 0, score = 0
        cdef Field field
        if self.filter is not None and not self.filter.passes(record):
            return 0
        # The cheaper test comes first.
        if self.place is not None and self.place.exact is None and not self.is_in_place(record, &distance):
            return 0
        if self.words is not None and not self.words.matches(record, self.fills, &score):
            return 0
        if self.place is not None and self.place.exact is not None:
            if seconds_now() > self.deadline:
                self.pause()
            if not self.is_in_place(record, &distance):
                return 0
        if self.similarity is not None:
            field_at(record, self.fills, self.similarity.number, &field)
            if field.null:
                return 0
            if not self.counting:
                self.similarity.score(field.data, &score)
        if not self.counting:
            return self.rank(id, record, distance, score)
        self.matches += 1
        return 0 if self.cells is None else self.count_cell(record)

    cdef bint is_in_place(self, Slice record, double* distance) except -1 nogil:
        cdef Field field
        field_at(record, self.fills, self.place.number, &field)
        return self.place.holds(&field, distance)

    cdef int count_cell(self, Slice record) except -1 with gil:
        cdef double lat = 0, lon = 0
        cdef Field field
        field_at(record, self.fills, self.cell_column, &field)
        if not field.null:
            point_of(&field, &lat, &lon)
            cell = code_of(lat, lon) >> (64 - self.cell_bits)
            self.cells[cell] = self.cells.get(cell, 0) + 1
        return 0

    cdef int rank(self, Slice id, Slice record, double distance, double score) except -1 nogil:
        cdef Buffer* key = &self.ranking.next.key
        cdef SortKey* by = <SortKey*>self.order.data
        cdef size_t index, start
        cdef Field field
        if self.order_count and by.number == BY_SCORE and by.descending and worst(&self.ranking) != NULL:
            if score < worst(&self.ranking).score:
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
