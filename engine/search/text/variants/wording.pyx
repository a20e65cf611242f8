"""Matching and scoring a record's text by a search's slots."""

cimport cython
from libc.stdlib cimport free
from libc.string cimport memset

from keyrange.keyfile.bytes cimport after, extend, slice_of, u8
from keyrange.search.ranking.criterion cimport Measures
from keyrange.search.text.analysis.tokens cimport (CHARACTER, PAIR, Analyzer, Token, character_size, new_tokenizer,
                                                   term_at, token_at)
from keyrange.search.text.variants.typos cimport set_word
from keyrange.search.text.words cimport damping_for, share_of
from keyrange.search.tuning cimport BM25_K1, WORDS_RANK

# How the pieces of a run that have been found so far end; see `has_run`.
cdef enum:
    INSIDE_RUN = 1
    AT_END_OF_RUN = 2


@cython.final
cdef class Wording(Criterion):
    def __init__(self, asked, Analyzer analyzer not None):
        cdef size_t terms = len(asked.runs), spellers = 0
        cdef PackedVariant* packed
        cdef tuple variants, variant
        cdef PackedSlot* slot
        self.asked, self.is_phrase, self.is_graded = asked, asked.is_phrase, asked.is_graded
        self.rank, self.gives_score, self.tokenizer = WORDS_RANK, True, new_tokenizer(analyzer)
        self.damping = Damping(BM25_K1 / analyzer.unit, 1)
        listed = [(tuple(map(tuple, each.variants)), each.is_required) for each in asked.slots]
        for variants, _ in listed:
            for variant in variants:
                terms, spellers = terms + len(<tuple?>variant[0]), spellers + bool(variant[4])
            self.variant_count += len(variants)
        self.slots = <PackedSlot*>extend(
            &self.memory,
            len(listed) * sizeof(PackedSlot) + self.variant_count * sizeof(PackedVariant)
            + terms * sizeof(Slice) + spellers * sizeof(Speller),
        )
        packed = self.variants = <PackedVariant*>(self.slots + len(listed))
        cdef Speller* speller = <Speller*>(self.variants + self.variant_count)
        cdef Slice* term = <Slice*>(speller + spellers)
        for variants, is_required in listed:
            slot = self.slots + self.slot_count
            slot[0], self.slot_count = PackedSlot(packed, len(variants), 1, is_required), self.slot_count + 1
            for words, points, share, is_start, edits, covers in variants:
                packed[0] = PackedVariant(term, len(words), points if self.is_graded else 1, share, is_start, covers, NULL)
                for word in words:
                    term[0], term = slice_of(<bytes?>word), term + 1
                if edits:
                    packed.speller, speller = speller, speller + 1
                    set_word(packed.speller, packed.terms[0], edits, is_start)
                packed += 1
        self.runs = term
        for run in asked.runs:
            self.runs[self.run_count], self.run_count = slice_of(<bytes?>run), self.run_count + 1

    def __dealloc__(self):
        free(self.memory.data)
        free(self.links.data)
        free(self.occurrences.data)
        free(self.scratch.data)

    def weigh(self, double average, rarities):
        """Takes the average length of a text, and each slot's weight."""
        cdef size_t index
        self.damping.average = average
        for index in range(self.slot_count):
            self.slots[index].weight = rarities[index]

    def matches_in(self, bytes folded not None, size_t column):
        """(slot, start, stop) for each match in a folded value of the searched column at this position."""
        self.tokenizer.clear()
        self.tokenizer.read_folded(slice_of(folded), column)
        self.links.size = 0
        cdef size_t index, count = self.find_occurrences()
        if self.is_phrase:
            count = self.keep_chained(self.keep_chained(count, False), True)
        cdef Occurrence* found = <Occurrence*>self.occurrences.data
        return [(found[index].slot, found[index].source_start, found[index].source_stop) for index in range(count)]

    cdef bint passes(self, Slice record, Measures* measures) except -1 nogil:
        cdef size_t index, token, points, best_points, frequency, all_points = 0
        cdef double best, part, relevance = 0
        cdef const PackedSlot* slot
        cdef const PackedVariant* variant
        self.tokenizer.read_record(record)
        self.links.size = 0
        cdef const u32* frequencies = self.tokenizer.tally()
        cdef double damping = damping_for(self.damping, self.tokenizer.length())
        for index in range(self.slot_count):
            slot, best_points, best = self.slots + index, 0, 0
            variant = slot.variants
            while variant < slot.variants + slot.variant_count:
                frequency = 0
                for token in range(self.tokenizer.count if variant.points >= best_points else 0):
                    if variant.term_count > 1:
                        if self.last_token(variant, token) < 0:
                            continue
                        points, frequency = variant.points, frequency + token_at(self.tokenizer, token).weight
                    else:
                        frequency = frequencies[token]
                        points = points_of(variant, term_at(self.tokenizer, token)) if frequency else 0
                    if points and points >= best_points:
                        part = variant.share * share_of(slot.weight, damping, frequency)
                        best, best_points = part if points > best_points else max(best, part), points
                variant += 1
            if slot.is_required and not best_points:
                return False
            all_points, relevance = all_points + best_points, relevance + best
        for index in range(self.run_count):
            if not self.has_run(self.runs[index]):
                return False
        measures.score = final_score(self, all_points, relevance)
        if not self.is_phrase:
            return all_points > 0
        cdef const Occurrence* found
        index = self.keep_chained(self.find_occurrences(), False)
        found = <Occurrence*>self.occurrences.data
        for token in range(index):
            if found[token].next_slot == self.slot_count:
                return True
        return False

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

    cdef size_t find_occurrences(self) except? 0 nogil:
        """Lists them in the order of their slots, and returns how many."""
        cdef size_t index, token
        cdef ssize_t last
        cdef const PackedVariant* variant
        cdef Token* start
        cdef Token* end
        self.occurrences.size = 0
        for index in range(self.slot_count):
            variant = self.slots[index].variants
            while variant < self.slots[index].variants + self.slots[index].variant_count:
                for token in range(self.tokenizer.count if variant.covers else 0):
                    if (last := self.last_token(variant, token)) >= 0:
                        start, end = token_at(self.tokenizer, token), token_at(self.tokenizer, last)
                        (<Occurrence*>extend(&self.occurrences, sizeof(Occurrence)))[0] = Occurrence(
                            index, index + variant.covers, start.place, end.next_place, start.source_start, end.source_stop
                        )
                variant += 1
        return self.occurrences.size // sizeof(Occurrence)

    cdef size_t keep_chained(self, size_t count, bint backwards) except? 0 nogil:
        """Keeps the occurrences that a phrase can reach from its first slot, or from its last. Returns how many."""
        cdef Occurrence* found = <Occurrence*>self.occurrences.data
        cdef size_t places = self.tokenizer.places + 1, size = (self.slot_count + 1) * places // 8 + 1
        cdef size_t index, kept = 0, here, there
        cdef Occurrence* one
        self.scratch.size = 0
        # A bit for each pair of a slot and a place, which is set if a chain leads there.
        cdef u8* reached = <u8*>memset(extend(&self.scratch, size), 0, size)
        for index in range(count):
            one = found + (count - 1 - index if backwards else index)
            here, there = one.slot * places + one.place, one.next_slot * places + one.next_place
            if backwards:
                here, there = there, here
            if (one.next_slot == self.slot_count if backwards else one.slot == 0) or reached[here >> 3] >> (here & 7) & 1:
                reached[there >> 3] |= 1 << (there & 7)
            else:
                one.next_slot = 0
        for index in range(count):
            found[kept] = found[index]
            kept += found[index].next_slot != 0
        return kept

    cdef bint has_run(self, Slice run) except -1 nogil:
        """Whether the record has these characters, of a script without spaces, in a row or in pieces.

        A piece has two characters or more. Where two meet, the first must end a run of the record or the second must
        start one. So 星巴克中关村 is found in a name and an address, but 南京西路 not in 南京东路 and 北京西路.
        """
        cdef size_t start = 0, stop, token, last, taken
        self.scratch.size = 0
        # By the number of the run's bytes that they cover.
        cdef u8* pieces = <u8*>memset(extend(&self.scratch, run.size + 1), 0, run.size + 1)
        pieces[0] = AT_END_OF_RUN
        while start < run.size and not pieces[run.size]:
            for token in range(self.tokenizer.count if pieces[start] else 0):
                if pieces[start] == INSIDE_RUN and is_paired(self.tokenizer, token):
                    continue
                stop, last, taken = start, token, 0
                while is_character(self.tokenizer, last, token_at(self.tokenizer, token).place + taken, after(run, stop)):
                    stop, taken, last = stop + term_at(self.tokenizer, last).size, taken + 1, last + 1
                    # The next character follows the pair or the bridge that ends with this one, if there is one.
                    last += last < self.tokenizer.count and token_at(self.tokenizer, last).role > CHARACTER
                    if taken > 1:
                        pieces[stop] = max(pieces[stop], INSIDE_RUN if is_paired(self.tokenizer, last) else AT_END_OF_RUN)
            start += character_size(run.data[start])
        return pieces[run.size] != 0


cdef inline bint is_paired(Tokenizer tokenizer, size_t token) noexcept nogil:
    """Whether the token is a character with another right before it."""
    return token + 1 < tokenizer.count and token_at(tokenizer, token + 1).role == PAIR


cdef inline bint is_character(Tokenizer tokenizer, size_t token, size_t place, Slice rest) noexcept nogil:
    """Whether the token is at this place, and is the character that `rest` starts with."""
    if token >= tokenizer.count or token_at(tokenizer, token).role != CHARACTER:
        return False
    return token_at(tokenizer, token).place == place and fits(term_at(tokenizer, token), True, rest)
