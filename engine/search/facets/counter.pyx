"""Counting matches by their values: from their records, or for those in chunks from what is recalled of them."""

cimport cython
from libc.stdlib cimport free
from libc.string cimport memset

from keyrange.chunks.chunk cimport id_at, is_dead
from keyrange.keyfile.bytes cimport extend, slice_of
from keyrange.layers.layer cimport Probe
from keyrange.layers.tuning cimport PROBES
from keyrange.records.decoder cimport value_of
from keyrange.records.fields cimport TAGS, TEXT, field_at, take_scalar
from keyrange.search.facets.distinct cimport DistinctValues, value_at
from keyrange.search.facets.recall cimport FIRST_CODE, UNKNOWN, code_for, recall_for
from keyrange.search.ranking.criterion cimport Measures
from keyrange.search.tuning cimport CHECK_EVERY, COUNTER_RANK, FETCH_COST

cdef enum:
    NUMBERS_AT_ONCE = 256


cdef FacetCounter numbered_counter(Sieve sieve, list chunks, Layer entries):
    """The sieve's counter, if a walk of these chunks may give it the matches by their numbers; otherwise None."""
    if not sieve.counting or sieve.criterion_count != 2 or type(<object>sieve.criteria[1]) is not FacetCounter:
        return None
    cdef FacetCounter counter = <FacetCounter>sieve.criteria[1]
    cdef size_t index
    if counter.records is not None and chunks:
        counter.recall = recall_for(counter.records, chunks, entries)
    if counter.recall is None:
        return None
    for index in range(counter.facet_count):
        counter.owned.append(values := counter.recall.values_of(counter.facets[index].number))
        counter.facets[index].recalled_values = <void*>values
    return counter


cdef inline int lengthen(Buffer* counts, size_t size) except -1 nogil:
    cdef size_t added = size - counts.size
    if size > counts.size:
        memset(extend(counts, added), 0, added)
    return 0


@cython.final
cdef class FacetCounter(Criterion):
    """It is tested last, so it sees only matches, and passes all. `columns` are (number, type).

    Without the layer of the `records`, nothing is recalled.
    """

    def __init__(self, columns, bytes fills not None, MemtableLayer records):
        cdef Facet* facet
        self.owned, self.fills, self.records, self.rank = [fills], slice_of(fills), records, COUNTER_RANK
        for number, type in columns:
            if self.facet_count == MAX_FACETS:
                raise ValueError("too many columns")
            self.owned.append(values := DistinctValues())
            facet = self.facets + self.facet_count
            facet.number, facet.type, facet.values = number, type, <void*>values
            self.facet_count += 1

    def __dealloc__(self):
        cdef size_t index
        for index in range(self.facet_count):
            free(self.facets[index].counts.data)
            free(self.facets[index].recalled_counts.data)

    def counts(self):
        """For each column, how many matches have each value."""
        cdef list found = []
        cdef dict counts
        cdef Facet* facet
        cdef Field field
        cdef size_t index, number
        for index in range(self.facet_count):
            facet, counts = self.facets + index, {}
            for number in range(FIRST_CODE, facet.recalled_counts.size // 4):
                if (<u32*>facet.recalled_counts.data)[number]:
                    field = value_at(<DistinctValues>facet.recalled_values, number - FIRST_CODE)
                    self.add(facet, &field, (<u32*>facet.recalled_counts.data)[number])
            facet.recalled_counts.size = 0
            for number in range(facet.counts.size // sizeof(size_t)):
                field = value_at(<DistinctValues>facet.values, number)
                value = value_of(TEXT if facet.type == TAGS else facet.type, &field)
                # -0.0 and 0.0 are stored apart.
                counts[value] = counts.get(value, 0) + (<size_t*>facet.counts.data)[number]
                if (number + 1) % CHECK_EVERY == 0:
                    self.pause()
            found.append(counts)
        return found

    cdef bint passes(self, Slice record, Measures* measures) except -1 nogil:
        cdef Field field
        cdef size_t index
        for index in range(self.facet_count):
            field_at(record, self.fills, self.facets[index].number, &field)
            self.add(self.facets + index, &field, 1)
        return True

    cdef int add(self, Facet* facet, Field* field, size_t matches) except -1 nogil:
        cdef Field value = field[0]
        cdef Slice tags = field.data
        cdef size_t number
        while not field.null and (facet.type != TAGS or tags.size):
            if facet.type == TAGS:
                take_scalar(&tags, &value)
            number = (<DistinctValues>facet.values).number_of(&value)
            lengthen(&facet.counts, sizeof(size_t) * (number + 1))
            (<size_t*>facet.counts.data)[number] += matches
            if facet.type != TAGS:
                break
        return 0

    cdef int count_numbered(self, Sieve sieve, Chunk chunk, const u32* numbers, size_t count) except -1:
        """Counts those of the chunk's records that are alive as matches. The caller has opened its ids."""
        cdef u32[NUMBERS_AT_ONCE] unknown
        cdef size_t index, first = 0, size, lacking
        if chunk is not self.chunk:
            self.chunk = chunk
            for index in range(self.facet_count):
                self.owned.append(codes := self.recall.codes_of(chunk, self.facets[index].number))
                self.facets[index].codes = <u16*><char*>codes
        while first < count:
            size = min(count - first, <size_t>NUMBERS_AT_ONCE)
            lacking = self.count_recalled(numbers + first, size, unknown)
            first, index = first + size, 0
            while index < lacking:
                self.count_fetched(sieve, unknown + index, min(lacking - index, <size_t>PROBES))
                index += PROBES
        sieve.matches += count
        for index in range(count if chunk.dead_count else 0):
            sieve.matches -= is_dead(chunk, numbers[index])
        return 0

    cdef size_t count_recalled(self, const u32* numbers, size_t count, u32* unknown) except? 0:
        """Counts the live records whose codes are all known. Lists the other live ones, and returns how many."""
        cdef u32[NUMBERS_AT_ONCE] known
        cdef size_t index, facet, found = 0, lacking = 0
        # Another thread may have moved the codes on to later writes.
        cdef bint is_known, is_right = self.recall.bound == <ssize_t>self.records.bound
        cdef const u16* codes
        cdef u32* counts
        for index in range(count):
            if is_dead(self.chunk, numbers[index]):
                continue
            is_known = is_right
            for facet in range(self.facet_count):
                is_known &= self.facets[facet].codes[numbers[index]] != UNKNOWN
            known[found] = unknown[lacking] = numbers[index]
            found, lacking = found + is_known, lacking + (not is_known)
        for facet in range(self.facet_count):
            index = (<DistinctValues>self.facets[facet].recalled_values).count + FIRST_CODE
            lengthen(&self.facets[facet].recalled_counts, 4 * index)
            codes, counts = self.facets[facet].codes, <u32*>self.facets[facet].recalled_counts.data
            for index in range(found):
                counts[codes[known[index]]] += 1
        return lacking

    cdef int count_fetched(self, Sieve sieve, const u32* numbers, size_t count) except -1:
        cdef Probe[PROBES] probes
        cdef Facet* facet
        cdef Field field
        cdef size_t index, place
        for index in range(count):
            probes[index].key = id_at(self.chunk, numbers[index])
        sieve.fetch(probes, count)
        for place in range(self.facet_count):
            facet = self.facets + place
            for index in range(count):
                field_at(probes[index].value, self.fills, facet.number, &field)
                self.add(facet, &field, 1)
                if self.recall.bound == <ssize_t>self.records.bound:
                    facet.codes[numbers[index]] = code_for(<DistinctValues>facet.recalled_values, &field)
        sieve.spend(count * FETCH_COST)
        return 0
