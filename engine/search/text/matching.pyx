"""Walking the chunks of the text index. Lists are merged by their records' numbers, and no record is read for that.

Candidates are gathered a batch at a time from the lists that a match cannot do without, and are then looked up in the
others, skipping blocks. In a search by score, a block or a candidate is dropped as soon as its bound cannot make the
page. Bounds are in floats; the score of a candidate that is left comes from Words, and so is exactly a record's own.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from keyrange.chunks.chunk cimport Chunk, count_ones, id_at, is_dead, trailing_zeros
from keyrange.chunks.numbers cimport Numbers, number_at
from keyrange.keyfile.bytes cimport Buffer, extend, load64, u8, u32, u64
from keyrange.limits cimport MAX_TERMS
from keyrange.search.facets.counter cimport FacetCounter, numbered_counter
from keyrange.search.ranking.heap cimport worst
from keyrange.search.ranking.shortlist cimport Shortlist, add_candidate
from keyrange.search.ranking.sieve cimport Sieve
from keyrange.search.text.lists cimport (ANY_FREQUENCY, BLOCK, LENGTHS, PARTS, PLACES, Hits, ListReader, Skip,
                                         StoredList, TermLists, find_in_block, frequency_of, open_list, place_of, reach,
                                         read_block)
from keyrange.search.text.vicinity cimport Vicinity
from keyrange.search.text.words cimport Words
from keyrange.search.tuning cimport BM25_B, BM25_K1, BOUND_SLACK, POSTINGS_PER_STEP

cdef enum:
    WINDOW_WORDS = 64
    WINDOW = 64 * WINDOW_WORDS  # With match="any", the records are taken this many at a time.

# One term that the chunk has.
ctypedef struct Strand:
    size_t term  # Its position in `words.terms`.
    float weight  # The score that it tends to as its frequency grows.
    float bound  # The most that it can add to the score of a candidate of this batch.
    float bound_of_rest  # The same for it and all those that candidates are looked up in after it.
    u32 bounded_block  # The first block that may reach into the window.
    ListReader reader
    ListReader scorer  # Follows behind `reader`, for exact scores.

# The memory for a window.
ctypedef struct Tallies:
    u64 present[WINDOW_WORDS]
    float sums[WINDOW]
    u32 numbers[WINDOW]
    float scores[WINDOW]

# What the scores of a block's postings are made from. As a local variable it stays in registers through a loop.
ctypedef struct Scoring:
    float weight
    float fixed_damping
    float damping_per_term
    Numbers frequencies
    Numbers lengths


cdef inline float score_of(Scoring scoring, float frequency, float length) noexcept:
    return scoring.weight * frequency / (frequency + scoring.fixed_damping + scoring.damping_per_term * length)


cdef inline float score_in(Scoring scoring, u32 number, size_t place) noexcept:
    return score_of(scoring, <long long>number_at(scoring.frequencies, place) + 1, number_at(scoring.lengths, number))


cdef float cost_ranked(Shortlist shortlist, size_t rank) noexcept:
    cdef float cost = 0
    cdef u32 number = 0
    cdef size_t _
    for _ in range(rank):
        shortlist.take(&cost, &number)
    return cost


def walk_chunks(Sieve sieve not None, Words words not None, TermLists lists not None, bint by_score, Vicinity vicinity):
    """Gives the sieve the matches."""
    cdef ChunkWalk walk = ChunkWalk.__new__(ChunkWalk)
    cdef size_t index
    if lists.terms != words.count:
        raise ValueError("the lists are not those of the words")
    walk.sieve, walk.words, walk.lists, walk.by_score, walk.vicinity = sieve, words, lists, by_score, vicinity
    walk.fixed_damping = words.damping.scale * (1 - BM25_B)
    walk.damping_per_term = words.damping.scale * BM25_B / words.damping.average
    walk.strands = <Strand*>extend(&walk.strand_memory, words.count * sizeof(Strand) + PLACES * (words.count > 1))
    walk.places = <u8*>(walk.strands + words.count)
    sieve.settled, walk.counter = <void*>words, numbered_counter(sieve, lists.chunks, lists.entries)
    for index in range(len(lists.chunks)):
        if walk.run(lists.chunks[index], lists.lists + index * lists.terms):
            return


@cython.final
cdef class ChunkWalk:
    """Its methods that return a bint return True once the sieve's budget has run out."""

    cdef Sieve sieve
    cdef Words words
    cdef TermLists lists
    cdef bint by_score
    cdef float fixed_damping, damping_per_term
    cdef Buffer strand_memory, window_memory
    cdef Vicinity vicinity  # None without a place.
    cdef FacetCounter counter  # None unless facets are all that is wanted of the matches.
    # Of the chunk that is being walked:
    cdef Chunk chunk
    cdef Numbers lengths
    cdef Strand* strands
    cdef (Strand*)[MAX_TERMS] order
    cdef size_t count
    # The batch of candidates: their numbers in order, and in a search by score what they have scored so far.
    cdef u32* numbers
    cdef float* scores
    cdef size_t candidates
    cdef u8* places  # For `find_in_block`.

    def __dealloc__(self):
        free(self.strand_memory.data)
        free(self.window_memory.data)

    cdef bint run(self, Chunk chunk, StoredList* stored) except -1:
        cdef size_t term, postings = 0
        cdef Strand* strand
        self.chunk, self.count = chunk, 0
        for term in range(self.words.count):
            if stored[term].count:
                strand = self.order[self.count] = self.strands + self.count
                strand.term, strand.bounded_block = term, 0
                strand.weight = self.words.terms[term].weight * (BM25_K1 + 1)
                open_list(&strand.reader, stored + term, chunk.records)
                open_list(&strand.scorer, stored + term, chunk.records)
                self.count, postings = self.count + 1, postings + stored[term].count
            elif self.words.match_all:
                return False
        if self.count == 0:
            return False
        if not self.sieve.only_counts():
            chunk.open_ids(self.lists.entries)
            self.lengths = chunk.column(self.lists.entries, LENGTHS, chunk.records)
        if self.vicinity is not None:
            self.vicinity.enter(chunk, self.lists.entries, postings)
        if self.intersect() if self.words.match_all or self.count == 1 else self.unite():
            return True
        return self.vicinity is not None and self.vicinity.offer_nearest()

    cdef inline float lowest_useful(self) noexcept:
        """A bound below this cannot make the page."""
        if not self.by_score or worst(&self.sieve.ranking) == NULL:
            return -1
        return worst(&self.sieve.ranking).score * (1 - BOUND_SLACK)

    cdef inline Scoring scoring_of(self, Strand* strand) noexcept:
        cdef Numbers frequencies = strand.reader.frequencies
        return Scoring(strand.weight, self.fixed_damping, self.damping_per_term, frequencies, self.lengths)

    cdef inline float bound_of(self, Strand* strand, const Skip* skip) noexcept:
        if skip.frequency == ANY_FREQUENCY:
            return strand.weight
        # If texts have since grown shorter on average, the padding has shrunk, and no sparseness by more than that.
        cdef float per_term = min(self.damping_per_term, self.fixed_damping * PARTS / max(<float>skip.padding, 1))
        cdef float by_sparseness = strand.weight / (1 + per_term * skip.sparseness / (PARTS * PARTS))
        return min(by_sparseness, score_of(self.scoring_of(strand), skip.frequency, skip.length))

    cdef float bound_between(self, Strand* strand, u32 first, u32 stop) except? -1:
        """The most that the term gives any record in [first, stop). `first` must not fall from call to call."""
        cdef ListReader* reader = &strand.reader
        cdef float bound = 0
        cdef size_t at
        if reader.skips == NULL:
            at = place_of(reader, first) if reach(reader, first) else BLOCK
            while at < BLOCK and reader.numbers[at] < stop:
                bound, at = max(bound, score_in(self.scoring_of(strand), reader.numbers[at], at)), at + 1
            return bound
        while strand.bounded_block < reader.blocks and reader.skips[strand.bounded_block].last < first:
            strand.bounded_block += 1
        for at in range(strand.bounded_block, reader.blocks):
            bound = max(bound, self.bound_of(strand, reader.skips + at))
            if reader.skips[at].last >= stop - 1:
                break
        return bound

    cdef bint intersect(self) except -1:
        """For matches that have every term: the candidates are the blocks of the shortest list."""
        cdef u32[BLOCK] numbers
        cdef float[BLOCK] scores
        cdef size_t index, place
        cdef float others = 0, first_cut
        self.numbers, self.scores = numbers, scores
        for index in range(1, self.count):
            place = index
            while place and self.order[place].reader.count < self.order[place - 1].reader.count:
                self.order[place], self.order[place - 1] = self.order[place - 1], self.order[place]
                place -= 1
        for index in range(self.count - 1 if self.by_score else 0, 0, -1):
            others += self.bound_between(self.order[index], 0, self.chunk.records)
            self.order[index].bound_of_rest = others
        cdef Strand* lead = self.order[0]
        if not self.by_score or self.count > 1 or lead.reader.blocks // 2 <= self.sieve.ranking.wanted:
            return self.take_blocks(others, -1, INFINITY)
        # One term's best blocks all but settle the page. If they go first, few others are read.
        first_cut = self.bound_ranked(lead, self.sieve.ranking.wanted)
        if self.take_blocks(others, first_cut, INFINITY):
            return True
        lead.scorer.next_block = 0
        return self.take_blocks(others, -1, first_cut)

    cdef float bound_ranked(self, Strand* strand, size_t rank) except? -1:
        """That of the block which is this many from the top."""
        cdef Shortlist best = Shortlist.__new__(Shortlist)
        cdef u32 block
        best.begin(strand.reader.blocks)
        for block in range(strand.reader.blocks):
            add_candidate(best, -self.bound_of(strand, strand.reader.skips + block), block)
        return -cost_ranked(best, rank)

    cdef bint take_blocks(self, float others, float low, float high) except -1:
        """Those of the shortest list, and in a search by score only those with a bound in (low, high]."""
        cdef Strand* lead = self.order[0]
        cdef u32* numbers = self.numbers
        cdef float* scores = self.scores
        cdef size_t index, place
        cdef float bound
        cdef u32 block
        cdef Scoring scoring
        for block in range(lead.reader.blocks):
            if self.by_score and lead.reader.skips != NULL:
                bound = self.bound_of(lead, lead.reader.skips + block)
                if not low < bound <= high or bound + others < self.lowest_useful() or self.loses_tie(lead, block):
                    continue
            if self.sieve.spend(BLOCK // POSTINGS_PER_STEP):
                return True
            read_block(&lead.reader, block)
            self.candidates = lead.reader.size
            memcpy(numbers, lead.reader.numbers, BLOCK * sizeof(u32))
            scoring = self.scoring_of(lead)
            for place in range(self.candidates if self.by_score else 0):
                scores[place] = score_in(scoring, numbers[place], place)
            for index in range(1, self.count):
                self.look_up(self.order[index], True)
            if self.deliver():
                return True
        return False

    cdef bint loses_tie(self, Strand* lead, u32 block) except -1:
        """Short texts tie by the thousand. The exact bound tells a tie, which the lower id wins."""
        cdef const Skip* skip = lead.reader.skips + block
        cdef u32 passed = lead.reader.skips[block - 1].last if block else self.chunk.records
        if self.count > 1 or skip.frequency == ANY_FREQUENCY or passed >= self.chunk.records:
            return False
        self.clear_frequencies()
        self.words.terms[lead.term].frequency = skip.frequency
        return self.sieve.outranks(self.words.score(skip.length), id_at(self.chunk, passed))

    cdef int look_up(self, Strand* strand, bint is_required) except -1:
        """Adds the term to the candidates' scores, and drops those that cannot match or make the page."""
        cdef u32* numbers = self.numbers
        cdef float* scores = self.scores
        cdef size_t index, first = 0, kept = 0, count = self.candidates, found
        cdef float needed = self.lowest_useful() - strand.bound_of_rest
        cdef Hits hits
        cdef Scoring scoring
        if self.by_score and needed > 0:
            for index in range(count):
                numbers[kept], scores[kept] = numbers[index], scores[index]
                kept += scores[index] >= needed
            count, kept = kept, 0
        while first < count and reach(&strand.reader, numbers[first]):
            first = find_in_block(&strand.reader, numbers, first, count, self.places, &hits)
            if self.by_score:
                scoring = self.scoring_of(strand)
                for found in range(hits.count):
                    index = hits.candidates[found]
                    scores[index] += score_in(scoring, numbers[index], hits.places[found])
            for found in range(hits.count if is_required else 0):
                numbers[kept], scores[kept] = numbers[hits.candidates[found]], scores[hits.candidates[found]]
                kept += 1
        self.candidates = kept if is_required else count
        return 0

    cdef bint unite(self) except -1:
        """For matches that have any term, a window at a time.

        The terms whose bounds together cannot make the page bring no candidates there, and are only looked up.
        """
        cdef size_t index, weak = 0
        cdef u32 first = 0, stop
        if self.window_memory.size == 0:
            memset(extend(&self.window_memory, sizeof(Tallies)), 0, 8 * WINDOW_WORDS + 4 * WINDOW)
        cdef Tallies* window = <Tallies*>self.window_memory.data
        self.numbers, self.scores = window.numbers, window.scores
        while first < self.chunk.records:
            stop = min(first + <u32>WINDOW, self.chunk.records)
            if self.lowest_useful() > 0:
                weak = self.count_weak(first, stop)
            for index in range(weak, self.count):
                if self.gather(self.order[index], window, first, stop):
                    return True
            if self.sieve.only_counts():
                self.count_window(window, first, stop)
            elif weak < self.count:
                self.list_window(window, first)
                for index in range(weak, 0, -1):
                    self.look_up(self.order[index - 1], False)
                if self.deliver():
                    return True
            first = stop
        return False

    cdef ssize_t count_weak(self, u32 first, u32 stop) except -1:
        """Orders the terms by their bounds in the window. Returns how many of the first cannot make the page."""
        cdef size_t index, place
        cdef float total = 0, needed = self.lowest_useful()
        for index in range(self.count):
            self.order[index].bound, place = self.bound_between(self.order[index], first, stop), index
            while place and self.order[place].bound < self.order[place - 1].bound:
                self.order[place], self.order[place - 1] = self.order[place - 1], self.order[place]
                place -= 1
        for index in range(self.count):
            total += self.order[index].bound
            if total >= needed:
                return index
            self.order[index].bound_of_rest = total
        return self.count

    cdef bint gather(self, Strand* strand, Tallies* window, u32 first, u32 stop) except -1:
        cdef ListReader* reader = &strand.reader
        cdef size_t place, start, end
        cdef u32 offset, following = first
        cdef bint by_score = self.by_score
        cdef Scoring scoring
        while following < stop and reach(reader, following):
            start = place_of(reader, following)
            end = reader.size if reader.last < stop else place_of(reader, stop)
            scoring = self.scoring_of(strand)
            for place in range(start, end):
                offset = reader.numbers[place] - first
                window.present[offset >> 6] |= <u64>1 << (offset & 63)
                if by_score:
                    window.sums[offset] += score_in(scoring, first + offset, place)
            following = reader.last + 1
            if self.sieve.spend(1 + (end - start) // POSTINGS_PER_STEP):
                return True
        return False

    cdef void count_window(self, Tallies* window, u32 first, u32 stop) noexcept:
        cdef size_t word
        for word in range((stop - first + 63) // 64):
            if self.chunk.dead_bits != NULL:
                window.present[word] &= ~load64(self.chunk.dead_bits + first // 8 + 8 * word)
            if window.present[word]:
                self.sieve.matches += count_ones(window.present[word])
                window.present[word] = 0

    cdef void list_window(self, Tallies* window, u32 first) noexcept:
        """Makes the window's records the candidates, and clears it."""
        cdef size_t word, offset, count = 0
        cdef u64 bits
        for word in range(WINDOW_WORDS):
            bits, window.present[word] = window.present[word], 0
            while bits:
                offset, bits = 64 * word + trailing_zeros(bits), bits & (bits - 1)
                window.numbers[count], window.scores[count] = first + offset, window.sums[offset]
                window.sums[offset] = 0
                count += 1
        self.candidates = count

    cdef bint deliver(self) except -1:
        cdef size_t index
        cdef float first_cut
        if self.sieve.only_counts():
            for index in range(self.candidates):
                self.sieve.matches += not is_dead(self.chunk, self.numbers[index])
            return False
        if self.counter is not None:
            self.counter.count_numbered(self.sieve, self.chunk, self.numbers, self.candidates)
            return False
        if self.vicinity is not None:
            self.candidates = self.vicinity.drop_distant(
                self.numbers, self.scores if self.by_score else NULL, self.candidates
            )
        if not self.by_score or self.lowest_useful() > 0 or self.candidates // 8 <= self.sieve.ranking.wanted:
            return self.deliver_between(-1, INFINITY)
        # The page is not full yet. If the best go first, few others need an exact score.
        first_cut = self.score_ranked(self.sieve.ranking.wanted)
        if self.deliver_between(first_cut, INFINITY):
            return True
        for index in range(self.count):
            self.strands[index].scorer.next_block = 0
        return self.deliver_between(-1, first_cut)

    cdef float score_ranked(self, size_t rank) except? -1:
        """That of the candidate which is this many from the top."""
        cdef Shortlist best = Shortlist.__new__(Shortlist)
        cdef size_t index
        best.begin(self.candidates)
        for index in range(self.candidates):
            add_candidate(best, -self.scores[index], index)
        return -cost_ranked(best, rank)

    cdef bint deliver_between(self, float low, float high) except -1:
        """In a search by score, only the candidates with a score in [low, high)."""
        cdef size_t index
        cdef u32 number
        cdef float needed = max(low, self.lowest_useful())
        for index in range(self.candidates):
            number = self.numbers[index]
            if (self.by_score and not needed <= self.scores[index] < high) or is_dead(self.chunk, number):
                continue
            if self.sieve.tick():
                return True
            self.sieve.accept(id_at(self.chunk, number), 0 if self.sieve.counting else self.exact_score(number))
            needed = max(low, self.lowest_useful())
        return False

    cdef inline void clear_frequencies(self) noexcept:
        cdef size_t term
        for term in range(self.words.count if self.count < self.words.count else 0):
            self.words.terms[term].frequency = 0

    cdef double exact_score(self, u32 number) except? -1:
        cdef size_t index
        self.clear_frequencies()
        for index in range(self.count):
            self.words.terms[self.strands[index].term].frequency = frequency_of(&self.strands[index].scorer, number)
        return self.words.score(number_at(self.lengths, number))
