"""Matching and scoring a record's text by a search's slots."""

cimport cython
from libc.stdlib cimport free
from libc.string cimport memset

from keyrange.keyfile.bytes cimport after, extend, slice_of, span
from keyrange.search.ranking.criterion cimport Measures
from keyrange.search.text.analysis.tokens cimport (CHARACTER, PAIR, Analyzer, Token, character_size, new_tokenizer,
                                                   term_at, token_at)
from keyrange.search.text.variants.typos cimport set_word
from keyrange.search.text.words cimport damping_for, share_of
from keyrange.search.tuning cimport BM25_K1, TOKENS_PER_TURN, WORDS_RANK

# How the pieces of a run that have been found so far end; see `has_run`.
cdef enum:
    NO_PIECE = 0
    INSIDE_RUN = 1
    AT_END_OF_RUN = 2


@cython.final
cdef class Wording(Criterion):
    def __init__(self, asked, Analyzer analyzer not None):
        cdef size_t terms = 0, spellers = 0
        cdef PackedVariant* packed
        cdef tuple variants, variant
        cdef PackedSlot* slot
        self.asked, self.is_phrase, self.is_graded = asked, asked.is_phrase, asked.is_graded
        self.rank, self.gives_score, self.is_slow, self.tokenizer = WORDS_RANK, True, True, new_tokenizer(analyzer)
        self.damping = Damping(BM25_K1 / analyzer.unit, 1)
        listed = [(tuple(map(tuple, each.variants)), each.is_required) for each in asked.slots]
        runs = list(asked.runs)
        for variants, _ in listed:
            for variant in variants:
                terms, spellers = terms + len(<tuple?>variant[0]), spellers + bool(variant[4])
            self.variant_count += len(variants)
        self.slots = <PackedSlot*>extend(
            &self.memory,
            len(listed) * sizeof(PackedSlot) + self.variant_count * sizeof(PackedVariant)
            + terms * sizeof(Slice) + spellers * sizeof(Speller) + len(runs) * sizeof(PackedRun),
        )
        packed = self.variants = <PackedVariant*>(self.slots + len(listed))
        cdef Speller* speller = <Speller*>(self.variants + self.variant_count)
        cdef Slice* term = <Slice*>(speller + spellers)
        for variants, is_required in listed:
            slot = self.slots + self.slot_count
            slot[0], self.slot_count = PackedSlot(packed, len(variants), 1, is_required, False), self.slot_count + 1
            for words, points, share, is_start, edits, covers in variants:
                packed[0] = PackedVariant(term, len(words), points, share, is_start, covers, NULL)
                packed.points = packed.points if self.is_graded else 1
                for word in words:
                    term[0], term = slice_of(<bytes?>word), term + 1
                if edits:
                    packed.speller, speller = speller, speller + 1
                    set_word(packed.speller, packed.terms[0], edits, is_start)
                if packed.term_count == 0 or self.slot_count - 1 + packed.covers > <size_t>len(listed):
                    raise ValueError("a variant does not fit its slots")
                packed += 1
        self.runs = <PackedRun*>term
        for (text, endings), number in runs:
            if not 0 <= number < len(listed):
                raise ValueError("a run has no slot")
            self.runs[self.run_count] = PackedRun(slice_of(<bytes?>text), slice_of(<bytes?>endings), number)
            self.run_count += 1

    def __dealloc__(self):
        free(self.memory.data)
        free(self.links.data)
        free(self.scratch.data)

    def weigh(self, double average, rarities):
        """Takes the average length of a text, and each slot's weight."""
        cdef size_t index
        self.damping.average = average
        for index in range(self.slot_count):
            self.slots[index].weight = rarities[index]

    def matches_in(self, bytes folded not None, size_t column):
        """The (start, stop) of the matches in a folded value of the searched column at this position, in order."""
        cdef Buffer memory = Buffer(NULL, 0, 0)
        cdef size_t slot, place
        self.pause()
        self.tokenizer.clear()
        self.tokenizer.read_folded(slice_of(folded), column)
        self.links.size = 0
        if self.is_phrase and not self.has_phrase():
            return []
        cdef size_t places = self.tokenizer.places + 1
        cdef size_t size = places * sizeof(Highlight) + (self.scratch.size if self.is_phrase else 0)
        cdef Highlight* found = <Highlight*>memset(extend(&memory, size), 0, size)
        try:
            for slot in range(self.slot_count, 0, -1):
                self.highlight_slot(slot - 1, found, <u8*>(found + places))
            return [(found[place].start, found[place].stop) for place in range(places) if found[place].stop]
        finally:
            free(memory.data)

    cdef bint passes(self, Slice record, Measures* measures) except -1 nogil:
        cdef size_t index, token, points, best_points, frequency, all_points = 0
        cdef double best, part, relevance = 0
        cdef PackedSlot* slot
        cdef const PackedVariant* variant
        self.tokenizer.read_record(record)
        self.links.size = 0
        cdef const u32* frequencies = self.tokenizer.tally()
        cdef double damping = damping_for(self.damping, self.tokenizer.length())
        for index in range(self.slot_count):
            slot, best_points, best = self.slots + index, 0, 0
            variant, slot.has_other = slot.variants, False
            while variant < slot.variants + slot.variant_count:
                frequency = 0
                self.note_pass()
                for token in range(self.tokenizer.count if variant.points >= best_points or self.run_count else 0):
                    if variant.term_count > 1:
                        if self.last_token(variant, token) < 0:
                            continue
                        points, frequency = variant.points, frequency + token_at(self.tokenizer, token).weight
                    else:
                        frequency = frequencies[token]
                        points = points_of(variant, term_at(self.tokenizer, token)) if frequency else 0
                    slot.has_other |= points > 0 and variant != slot.variants
                    if points and points >= best_points:
                        part = variant.share * share_of(slot.weight, damping, frequency)
                        best, best_points = part if points > best_points else max(best, part), points
                variant += 1
            if slot.is_required and not best_points:
                return False
            all_points, relevance = all_points + best_points, relevance + best
        for index in range(self.run_count):
            if self.slots[self.runs[index].slot].has_other:
                continue
            if not self.has_run(self.runs[index].text, self.runs[index].endings):
                return False
        measures.score = final_score(self, all_points, relevance)
        return all_points > 0 and (not self.is_phrase or self.has_phrase())

    cdef int note_pass(self) except -1 nogil:
        """For each pass over the tokens. A long text and a long search together must not outlast the timeout."""
        self.work += self.tokenizer.count
        if self.work > TOKENS_PER_TURN:
            self.work = 0
            self.pause()
        return 0

    cdef const u32* link_places(self) except NULL nogil:
        """For each place, the number of a token that starts there; and then for each token, that of another one.

        The numbers count from 1, and 0 ends the chain.
        """
        cdef size_t index, places = self.tokenizer.places + 1, size = 4 * (places + self.tokenizer.count)
        cdef u32* links
        if self.links.size == 0:
            links = <u32*>memset(extend(&self.links, size), 0, size)
            for index in range(self.tokenizer.count):
                links[places + index] = links[token_at(self.tokenizer, index).place]
                links[token_at(self.tokenizer, index).place] = index + 1
        return <u32*>self.links.data

    cdef ssize_t last_token(self, const PackedVariant* variant, size_t first) except -2 nogil:
        """If the variant's terms follow one another from this token on, the token of the last; otherwise -1."""
        cdef size_t term, following
        cdef bint is_start
        cdef const u32* links
        if not points_of(variant, term_at(self.tokenizer, first)):
            return -1
        for term in range(1, variant.term_count):
            links, is_start = self.link_places(), variant.is_start and term == variant.term_count - 1
            following = links[token_at(self.tokenizer, first).next_place]
            while following and not fits(variant.terms[term], is_start, term_at(self.tokenizer, following - 1)):
                following = links[self.tokenizer.places + following]
            if not following:
                return -1
            first = following - 1
        return first

    cdef bint has_phrase(self) except -1 nogil:
        """It leaves a bit in `scratch` for each slot and place, set if the slots before can lead up to there."""
        cdef size_t places = self.tokenizer.places + 1, size = (self.slot_count + 1) * places // 8 + 1, slot, token
        cdef const PackedVariant* variant
        cdef bint is_found = False
        cdef ssize_t last
        self.scratch.size = 0
        cdef u8* reached = <u8*>memset(extend(&self.scratch, size), 0, size)
        for slot in range(self.slot_count):
            variant = self.slots[slot].variants
            while variant < self.slots[slot].variants + self.slots[slot].variant_count:
                self.note_pass()
                for token in range(self.tokenizer.count if variant.covers else 0):
                    if slot and not has_bit(reached, slot * places + token_at(self.tokenizer, token).place):
                        continue
                    if (last := self.last_token(variant, token)) >= 0:
                        set_bit(reached, (slot + variant.covers) * places + token_at(self.tokenizer, last).next_place)
                        is_found |= slot + variant.covers == self.slot_count
                variant += 1
        return is_found

    cdef int highlight_slot(self, size_t slot, Highlight* highlights, u8* finishing) except -1:
        """Slots come last first. `finishing` has bits as `scratch` has, for where the rest of a phrase can start.

        Of several matches from one place it takes the shortest: "sain" should mark "Saint" and not "Saint-Denis".
        """
        cdef const PackedVariant* variant = self.slots[slot].variants
        cdef size_t places = self.tokenizer.places + 1, token, place, following
        cdef ssize_t last
        cdef Highlight* own
        cdef Token* end
        while variant < self.slots[slot].variants + self.slots[slot].variant_count:
            self.note_pass()
            for token in range(self.tokenizer.count if variant.covers else 0):
                if (last := self.last_token(variant, token)) < 0:
                    continue
                place, end = token_at(self.tokenizer, token).place, token_at(self.tokenizer, last)
                if self.is_phrase:
                    following = slot + variant.covers
                    if slot and not has_bit(self.scratch.data, slot * places + place):
                        continue
                    if following < self.slot_count and not has_bit(finishing, following * places + end.next_place):
                        continue
                    set_bit(finishing, slot * places + place)
                own = highlights + place
                own.start = token_at(self.tokenizer, token).source_start
                own.slot_stop = min(own.slot_stop or end.source_stop, end.source_stop)
            variant += 1
        for place in range(places):
            own = highlights + place
            own.stop, own.slot_stop = max(own.stop, own.slot_stop), 0
        return 0

    cdef bint has_run(self, Slice run, Slice endings) except -1 nogil:
        """Whether the record has these characters, of a script without spaces, in a row or in pieces.

        A piece has two characters or more. Where two meet, the first must end a run of the record or the second must
        start one. So 星巴克中关村 is found in a name and an address, but 南京西路 not in 南京东路 and 北京西路.
        """
        cdef size_t places = self.tokenizer.places + 1, token, place, size
        # How the best piece ends that has just taken in a character of the run; and the same for the one before.
        cdef int ending = AT_END_OF_RUN, ended
        self.scratch.size = 0
        # For each place, whether a piece has the run's last character there; and the same for the one before.
        cdef u8* taken = <u8*>memset(extend(&self.scratch, 2 * places), 0, 2 * places)
        cdef u8* taken_before = taken + places
        while run.size:
            size = min(character_size(run.data[0]), run.size)
            ended, ending, taken, taken_before = ending, NO_PIECE, taken_before, taken
            memset(taken, 0, places)
            self.note_pass()
            for token in range(self.tokenizer.count):
                if token_at(self.tokenizer, token).role != CHARACTER:
                    continue
                if not fits(span(run.data, size), False, term_at(self.tokenizer, token)):
                    if run.size > size or not is_among(term_at(self.tokenizer, token), endings):
                        continue
                place = token_at(self.tokenizer, token).place
                if place and taken_before[place - 1]:
                    taken[place] = True
                    ending = max(ending, INSIDE_RUN if is_followed(self.tokenizer, token) else AT_END_OF_RUN)
                elif ended == AT_END_OF_RUN or (ended == INSIDE_RUN and not is_paired(self.tokenizer, token)):
                    taken[place] = True
            run = after(run, size)
        return ending != NO_PIECE


cdef inline bint is_among(Slice character, Slice characters) noexcept nogil:
    while characters.size and not fits(character, True, characters):
        characters = after(characters, min(character_size(characters.data[0]), characters.size))
    return characters.size > 0


cdef inline bint has_bit(const u8* bits, size_t bit) noexcept nogil:
    return bits[bit >> 3] >> (bit & 7) & 1


cdef inline void set_bit(u8* bits, size_t bit) noexcept nogil:
    bits[bit >> 3] |= 1 << (bit & 7)


cdef inline bint is_paired(Tokenizer tokenizer, size_t token) noexcept nogil:
    """Whether the token is a character with another right before it. Their pair is then the next token."""
    return token + 1 < tokenizer.count and token_at(tokenizer, token + 1).role == PAIR


cdef inline bint is_followed(Tokenizer tokenizer, size_t token) noexcept nogil:
    """Whether a character, which has its pair or its bridge as the next token, has another right after it."""
    return is_paired(tokenizer, token + 2)
