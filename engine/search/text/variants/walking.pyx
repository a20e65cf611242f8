"""Walking the variants' lists in each chunk, a window of records at a time.

The lists of the required slots give the window's matches, as bits. Each is then scored from all the lists, by the same
steps as Wording takes, so that the score is exactly the record's own. Where only the record can tell, it is a bound.
"""

cimport cython
from libc.stdlib cimport free
from libc.string cimport memset

from keyrange.chunks.chunk cimport Chunk, count_ones, id_at, trailing_zeros
from keyrange.chunks.numbers cimport Numbers, number_at
from keyrange.keyfile.bytes cimport Buffer, extend, load64, span, u8, u16, u32, u64
from keyrange.layers.layer cimport Layer
from keyrange.limits cimport MAX_TERMS
from keyrange.search.facets.counter cimport FacetCounter, numbered_counter
from keyrange.search.ranking.heap cimport worst
from keyrange.search.ranking.sieve cimport Sieve
from keyrange.search.text.lists cimport (ANY_FREQUENCY, LENGTHS, PAST_RECORDS, ListReader, Skip, StoredList,
                                         frequency_at, open_list, place_of, reach, read_block)
from keyrange.search.text.variants.loose cimport offer_loose
from keyrange.search.text.variants.sources cimport VariantLists, Sources
from keyrange.search.text.variants.typos cimport TYPO_GRADES
from keyrange.search.text.variants.wording cimport PackedSlot, PackedVariant, Wording, final_score
from keyrange.search.text.vicinity cimport Vicinity
from keyrange.search.text.words cimport damping_for, share_of
from keyrange.search.tuning cimport EXACT_POINTS, FEW_TO_JUDGE, NEAR_POINTS, POSTINGS_PER_STEP

cdef enum:
    WINDOW_WORDS = 32
    WINDOW = 64 * WINDOW_WORDS

# One list of one variant.
ctypedef struct VariantStrand:
    size_t points
    double share
    bint is_doubtful  # Whether a record in it may still lack the variant.
    ListReader reader
    ListReader scorer  # Follows behind `reader`.

# A slot's strands in the chunk that is being walked.
ctypedef struct Bundle:
    size_t first
    size_t stop
    size_t postings

# What a match has earned: from the slots before `slot`, and at best so far from that one.
ctypedef struct Earnings:
    double damping
    double relevance
    double best
    u16 points
    u16 best_points
    u32 slot

ctypedef struct Pane:
    u64 matches[WINDOW_WORDS]
    u64 doubts[WINDOW_WORDS]
    u64 of_slot[WINDOW_WORDS]
    u32 numbers[WINDOW]
    u16 ranks[WINDOW]  # For each match, by its distance from the window's start, its place in `numbers`.
    Earnings earnings[WINDOW]


def walk_variants(
    Sieve sieve not None, Sources sources not None, Layer loose, list order not None, bint by_score, Vicinity vicinity
):
    """Gives the sieve the matches. `order` has the numbers of all the slots: the required first, rarest first."""
    cdef VariantWalk walk = VariantWalk.__new__(VariantWalk)
    cdef Wording wording = sources.wording
    cdef size_t loss
    if len(order) > MAX_TERMS or sorted(order) != list(range(wording.slot_count)):
        raise ValueError("the order is not that of the slots")
    if not order:
        return
    walk.sieve, walk.sources, walk.wording, walk.order = sieve, sources, wording, order
    walk.by_score, walk.vicinity, sources.sieve, sieve.settled = by_score, vicinity, sieve, <void*>wording
    walk.pane = <Pane*>extend(&walk.memory, sizeof(Pane) + wording.slot_count * sizeof(Bundle))
    walk.bundles, walk.counter = <Bundle*>(walk.pane + 1), numbered_counter(sieve, sources.chunks, sources.entries)
    # Exact matches come before all others, and those of prefixes before any with typos. If they fill the page, the
    # terms for the later kinds are never looked for.
    for loss in (0, EXACT_POINTS - NEAR_POINTS) if by_score and wording.is_graded else ():
        walk.least_points, walk.least_total = EXACT_POINTS - loss, EXACT_POINTS * wording.slot_count - loss
        if walk.run(loose):
            return
        sieve.judge_waiting()
        if worst(&sieve.ranking) != NULL and worst(&sieve.ranking).score >= walk.least_total:
            return
        sieve.forget()
    walk.least_points = walk.least_total = 0
    walk.run(loose)


@cython.final
cdef class VariantWalk:
    """Its methods that return a bint return True once the sieve's budget has run out."""

    cdef Sieve sieve
    cdef Sources sources
    cdef Wording wording
    cdef Vicinity vicinity
    cdef FacetCounter counter  # None unless facets are all that is wanted of the matches.
    cdef list order
    cdef bint by_score
    cdef size_t least_points, least_total  # It leaves out the variants, and the records, that earn less.
    cdef Buffer memory, strands
    cdef Pane* pane
    cdef Bundle* bundles  # By slot.
    # Of the chunk that is being walked:
    cdef Chunk chunk
    cdef Numbers lengths
    cdef u16[MAX_TERMS] leading  # The slots that give the matches: all of which a match needs, or else any.
    cdef size_t leading_count
    cdef bint needs_all
    cdef bint is_cut_short  # Whether some slots have been left to the records.

    def __dealloc__(self):
        free(self.memory.data)
        free(self.strands.data)

    cdef bint run(self, Layer loose) except -1:
        cdef size_t place
        for place in range(len(self.sources.chunks)):
            if self.open_chunk(place) and self.walk_chunk():
                return True
        return loose is not None and offer_loose(self.sieve, self.wording, loose, self.order, self.least_points)

    cdef inline VariantStrand* strand_at(self, size_t index) noexcept:
        return <VariantStrand*>self.strands.data + index

    cdef int open_chunk(self, size_t place) except -1:
        """Opens the slots' lists. Returns whether the chunk can have a match."""
        cdef size_t slot, fewest = PAST_RECORDS, postings = 0, at
        self.chunk, self.strands.size, self.leading_count, self.is_cut_short = self.sources.chunks[place], 0, 0, False
        self.needs_all = self.wording.slots[<size_t>self.order[0]].is_required
        for slot in self.order:
            if fewest <= FEW_TO_JUDGE and self.has_many_terms(self.wording.slots + slot):
                self.is_cut_short = True
                break
            self.open_slot(place, slot)
            if self.needs_all and not self.wording.slots[slot].is_required:
                continue
            if self.needs_all and self.bundles[slot].postings == 0:
                return False
            at = self.leading_count
            while at and self.bundles[self.leading[at - 1]].postings > self.bundles[slot].postings:
                self.leading[at], at = self.leading[at - 1], at - 1
            self.leading[at], self.leading_count = slot, self.leading_count + 1
            postings += self.bundles[slot].postings
            fewest = min(fewest, self.bundles[slot].postings) if self.needs_all else fewest
        if postings:
            self.chunk.open_ids(self.sources.entries)
            self.lengths = self.chunk.column(self.sources.entries, LENGTHS, self.chunk.records)
            if self.vicinity is not None:
                self.vicinity.enter(self.chunk, self.sources.entries, min(fewest, postings))
        return postings > 0

    cdef bint has_many_terms(self, const PackedSlot* slot) noexcept:
        cdef size_t index
        for index in range(slot.variant_count):
            if slot.variants[index].points >= self.least_points:
                if slot.variants[index].speller != NULL or slot.variants[index].is_start:
                    return True
        return False

    cdef int open_slot(self, size_t place, size_t slot) except -1:
        cdef Bundle* bundle = self.bundles + slot
        cdef const PackedVariant* variant
        cdef const VariantLists* source
        cdef VariantStrand* strand
        cdef size_t index, grade
        bundle.first, bundle.postings = self.strands.size // sizeof(VariantStrand), 0
        for index in range(self.wording.slots[slot].variant_count):
            variant = self.wording.slots[slot].variants + index
            if variant.points < self.least_points:
                continue
            source = self.sources.of(place, variant)
            for grade in range(TYPO_GRADES):
                if source.lists[grade].count:
                    strand = <VariantStrand*>extend(&self.strands, sizeof(VariantStrand))
                    strand.points, strand.share = variant.points - grade, variant.share
                    strand.is_doubtful = variant.term_count > 1
                    open_list(&strand.reader, <StoredList*>source.lists + grade, self.chunk.records)
                    open_list(&strand.scorer, <StoredList*>source.lists + grade, self.chunk.records)
                    bundle.postings += source.lists[grade].count
        bundle.stop = self.strands.size // sizeof(VariantStrand)
        return 0

    cdef bint walk_chunk(self) except -1:
        cdef u32 first = 0, stop
        cdef size_t index, count
        while True:
            stop = PAST_RECORDS
            for index in range(1 if self.needs_all else self.leading_count):
                stop = min(stop, self.next_in_slot(self.leading[index], first))
            if stop == PAST_RECORDS:
                return self.vicinity is not None and self.vicinity.offer_nearest()
            first = stop - stop % 64
            stop = min(first + <u32>WINDOW, self.chunk.records)
            if self.find_matches(first, stop):
                return True
            if not self.doubts_all() and (self.counter is not None or self.sieve.only_counts()):
                self.count_certain(first, stop)
            count = self.list_matches(first, stop, self.pane.matches)
            if self.vicinity is not None:
                count = self.vicinity.drop_distant(self.pane.numbers, NULL, count)
            if count and self.deliver(first, count):
                return True
            first = stop

    cdef u32 next_in_slot(self, size_t slot, u32 number) except? 0:
        cdef u32 least = PAST_RECORDS
        cdef size_t index
        cdef VariantStrand* strand
        for index in range(self.bundles[slot].first, self.bundles[slot].stop):
            strand = self.strand_at(index)
            if self.advance(strand, number):
                least = min(least, strand.reader.numbers[place_of(&strand.reader, number)])
        return least

    cdef int advance(self, VariantStrand* strand, u32 number) except -1:
        """As `reach`. In a search for one word by score, it also passes over the blocks that cannot make the page."""
        cdef ListReader* reader = &strand.reader
        if reader.size and number <= reader.last:
            return True
        cdef u32 block = reader.next_block
        while reader.skips != NULL and block < reader.blocks:
            if reader.skips[block].last >= number and not self.is_outranked(strand, block):
                break
            block += 1
        reader.next_block = block
        if block == reader.blocks:
            return False
        read_block(reader, block)
        return number <= reader.last

    cdef int is_outranked(self, VariantStrand* strand, u32 block) except -1:
        cdef const Skip* skip = strand.reader.skips + block
        if not self.by_score or self.wording.slot_count > 1 or skip.frequency == ANY_FREQUENCY:
            return False
        cdef double damping = damping_for(self.wording.damping, skip.length)
        cdef double best = strand.share * share_of(self.wording.slots[0].weight, damping, skip.frequency)
        cdef u32 passed = strand.reader.skips[block - 1].last if block else self.chunk.records
        # Short texts tie by the thousand, and the lower id wins.
        return self.sieve.outranks(
            final_score(self.wording, strand.points, best),
            id_at(self.chunk, passed) if passed < self.chunk.records else span(<const u8*>b"", 0),
        )

    cdef bint find_matches(self, u32 first, u32 stop) except -1:
        cdef Pane* pane = self.pane
        cdef size_t index, word
        cdef u64 left
        memset(pane.matches, 0, sizeof(pane.matches))
        memset(pane.doubts, 0, sizeof(pane.doubts))
        for index in range(self.leading_count):
            if index == 0 or not self.needs_all:
                if self.gather(self.leading[index], pane.matches, first, first, stop):
                    return True
                continue
            word = 0
            while word < WINDOW_WORDS and pane.matches[word] == 0:
                word += 1
            if word == WINDOW_WORDS:
                break
            left = WINDOW_WORDS
            while pane.matches[left - 1] == 0:
                left -= 1
            memset(pane.of_slot, 0, sizeof(pane.of_slot))
            if self.gather(self.leading[index], pane.of_slot, first, first + 64 * word, min(stop, first + 64 * left)):
                return True
            for word in range(WINDOW_WORDS):
                pane.matches[word] &= pane.of_slot[word]
        for word in range((stop - first + 63) // 64 if self.chunk.dead_bits != NULL else 0):
            pane.matches[word] &= ~load64(self.chunk.dead_bits + first // 8 + 8 * word)
        return False

    cdef bint gather(self, size_t slot, u64* bits, u32 first, u32 start, u32 stop) except -1:
        """Sets the bits of the slot's records in [start, stop). The window starts at `first`."""
        cdef size_t index, place, end, postings = 0
        cdef u32 following, offset
        cdef VariantStrand* strand
        for index in range(self.bundles[slot].first, self.bundles[slot].stop):
            strand, following = self.strand_at(index), start
            while following < stop and self.advance(strand, following):
                place = place_of(&strand.reader, following)
                end = strand.reader.size if strand.reader.last < stop else place_of(&strand.reader, stop)
                postings += end - place
                for place in range(place, end):
                    offset = strand.reader.numbers[place] - first
                    bits[offset >> 6] |= <u64>1 << (offset & 63)
                    if strand.is_doubtful:
                        self.pane.doubts[offset >> 6] |= <u64>1 << (offset & 63)
                following = strand.reader.last + 1
        return self.sieve.spend(1 + postings // POSTINGS_PER_STEP)

    cdef inline bint doubts_all(self) noexcept:
        return self.is_cut_short or self.wording.is_phrase or self.wording.run_count

    cdef int count_certain(self, u32 first, u32 stop) except -1:
        """Counts the matches that are in no doubt, and takes them out of the window."""
        cdef u64[WINDOW_WORDS] certain
        cdef size_t word, count
        for word in range(WINDOW_WORDS):
            certain[word] = self.pane.matches[word] & ~self.pane.doubts[word]
            self.pane.matches[word] ^= certain[word]
            if certain[word] and self.counter is None:
                self.sieve.matches += count_ones(certain[word])
        if self.counter is None:
            return 0
        count = self.list_matches(first, stop, certain)
        return self.counter.count_numbered(self.sieve, self.chunk, self.pane.numbers, count)

    cdef size_t list_matches(self, u32 first, u32 stop, const u64* matches) noexcept:
        cdef size_t word, count = 0
        cdef u64 bits
        for word in range((stop - first + 63) // 64):
            bits = matches[word]
            while bits:
                self.pane.numbers[count], bits = first + 64 * word + trailing_zeros(bits), bits & (bits - 1)
                count += 1
        return count

    cdef bint deliver(self, u32 first, size_t count) except -1:
        cdef Pane* pane = self.pane
        cdef bint is_scored = not self.sieve.counting and not self.is_cut_short
        cdef size_t index, points
        cdef double score = 0
        cdef u32 offset
        if is_scored:
            self.score(first, count)
        if self.sieve.spend(count if not self.by_score else 1 + count // POSTINGS_PER_STEP):
            return True
        for index in range(count):
            if is_scored:
                points = pane.earnings[index].points + pane.earnings[index].best_points
                score = final_score(self.wording, points, pane.earnings[index].relevance + pane.earnings[index].best)
                if points < self.least_total or (self.by_score and self.is_too_low(score, pane.numbers[index])):
                    continue
                if self.by_score and self.sieve.tick():
                    return True
            offset = pane.numbers[index] - first
            if self.doubts_all() or pane.doubts[offset >> 6] >> (offset & 63) & 1:
                self.sieve.offer(id_at(self.chunk, pane.numbers[index]))
            else:
                self.sieve.accept(id_at(self.chunk, pane.numbers[index]), score)
        return False

    cdef inline int is_too_low(self, double score, u32 number) except -1:
        if worst(&self.sieve.ranking) == NULL or score != worst(&self.sieve.ranking).score:
            return worst(&self.sieve.ranking) != NULL and score < worst(&self.sieve.ranking).score
        return self.sieve.outranks(score, id_at(self.chunk, number))

    cdef int score(self, u32 first, size_t count) except -1:
        cdef Pane* pane = self.pane
        cdef size_t index, slot
        cdef u32 offset
        memset(pane.matches, 0, sizeof(pane.matches))
        for index in range(count):
            offset = pane.numbers[index] - first
            pane.matches[offset >> 6] |= <u64>1 << (offset & 63)
            pane.ranks[offset] = index
            pane.earnings[index] = Earnings(
                damping_for(self.wording.damping, number_at(self.lengths, pane.numbers[index])), 0, 0, 0, 0, 0
            )
        for slot in range(self.wording.slot_count):
            for index in range(self.bundles[slot].first, self.bundles[slot].stop):
                self.credit(self.strand_at(index), slot, first, count)
        return 0

    cdef int credit(self, VariantStrand* strand, size_t slot, u32 first, size_t count) except -1:
        """Gives the matches that are in the strand's list what that earns them."""
        cdef Pane* pane = self.pane
        cdef ListReader* scorer = &strand.scorer
        cdef size_t index = 0, place
        cdef u32 offset, last = pane.numbers[count - 1]
        cdef double part, weight = self.wording.slots[slot].weight
        cdef Earnings* own
        while index < count and reach(scorer, pane.numbers[index]):
            place = place_of(scorer, pane.numbers[index])
            while place < scorer.size and scorer.numbers[place] <= last:
                offset, place = scorer.numbers[place] - first, place + 1
                if not pane.matches[offset >> 6] >> (offset & 63) & 1:
                    continue
                own = pane.earnings + pane.ranks[offset]
                if own.slot != slot:
                    own.points, own.relevance = own.points + own.best_points, own.relevance + own.best
                    own.slot, own.best_points, own.best = slot, 0, 0
                if strand.points >= own.best_points:
                    part = strand.share * share_of(weight, own.damping, frequency_at(scorer, place - 1))
                    own.best = part if strand.points > own.best_points else max(own.best, part)
                    own.best_points = strand.points
                    pane.doubts[offset >> 6] |= <u64>strand.is_doubtful << (offset & 63)
            if scorer.last >= last:
                break
            while pane.numbers[index] <= scorer.last:
                index += 1
        return 0
