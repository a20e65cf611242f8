"""Walking the loose postings of one term at a time. They come best first, so a page is certain long before they end."""

cimport cython
from libc.stdlib cimport free

from keyrange.keyfile.bytes cimport Buffer, Slice, after, append, contents, extend, span, u8, u32, u64
from keyrange.keyfile.cursor cimport Cursor
from keyrange.keyfile.reader cimport FOUND
from keyrange.layers.deadspans cimport step_on
from keyrange.layers.layer cimport Layer, Probe, lookup
from keyrange.limits cimport MAX_TERMS, MAX_TEXT_LENGTH
from keyrange.search.ranking.heap cimport worst
from keyrange.search.ranking.sieve cimport Sieve
from keyrange.search.text.entries cimport POSTING_DETAILS, details_at, highest_in
from keyrange.search.text.words cimport Words


def walk_postings(Sieve sieve not None, Words words not None, Layer entries, list rarest_first not None, bint by_score):
    """Offers the candidates for the words. `rarest_first` has the terms' positions in `words`, in walking order."""
    cdef Postings postings = Postings.__new__(Postings)
    cdef size_t turn
    if entries is None or not rarest_first:
        return
    postings.sieve, postings.words, postings.entries, postings.by_score = sieve, words, entries, by_score
    postings.cursor = entries.merged(False)
    for turn in range(words.count):
        postings.turns[turn] = rarest_first[turn]
    for turn in range(words.count if words.count > 1 else 0):
        postings.find_classes(turn)
    # If all the words must match, every match is among the postings of the rarest.
    for turn in range(1 if words.match_all else words.count):
        if postings.walk(turn):
            return


@cython.final
cdef class Postings:
    """One walk of the text index. The terms take turns, rarest first, and `turn` stands for the term that has it."""

    cdef Sieve sieve
    cdef Words words
    cdef Layer entries
    cdef Cursor cursor
    cdef bint by_score
    cdef Buffer key  # Room for `key_for`, whose result lasts until its next call.
    cdef u8[MAX_TERMS] turns  # For each turn, the term's position in `words.terms`.
    # For each turn, bit n is set if the term has postings of class 255 - n.
    cdef u32[MAX_TERMS] classes

    def __dealloc__(self):
        free(self.key.data)

    cdef Slice key_for(self, size_t turn, u8 frequency_class, size_t length, Slice id) except *:
        self.key.size = 0
        append(&self.key, self.words.terms[self.turns[turn]].text)
        cdef u8* details = extend(&self.key, POSTING_DETAILS)
        details[0], details[1], details[2], details[3] = 0, frequency_class, length >> 8, length & 255
        append(&self.key, id)
        return contents(&self.key)

    cdef const u8* details(self, size_t turn) except? NULL:
        return details_at(self.cursor, self.words.terms[self.turns[turn]].text)

    cdef int find_classes(self, size_t turn) except -1:
        self.cursor.seek(self.key_for(turn, 0, 0, span(NULL, 0)))
        cdef const u8* details = self.details(turn)
        while details:
            self.classes[turn] |= <u32>1 << (255 - details[1])
            self.cursor.seek(self.key_for(turn, details[1] + 1, 0, span(NULL, 0)))
            details = self.details(turn)
        return 0

    cdef ssize_t probe(self, size_t turn, size_t length, Slice id) except -1:
        """An upper bound on how often the record has this term, or 0 if it lacks it. Looks up each class in use."""
        cdef Probe probe
        cdef int rank = 1
        while <u64>self.classes[turn] >> rank:
            if self.classes[turn] >> rank & 1:
                probe.key, probe.hash = self.key_for(turn, 255 - rank, length, id), 0
                if lookup(<void*>self.entries, &probe) == FOUND:
                    return highest_in(255 - rank)
            rank += 1
        return 0

    cdef double best_possible(self, size_t turn, u8 frequency_class, size_t length) noexcept:
        """An upper bound on the score of a record with this posting and none of the terms of earlier turns."""
        cdef size_t other
        cdef int rank
        for other in range(self.words.count):
            rank = 0
            while other > turn and <u64>self.classes[other] >> (rank + 1):
                rank += 1
            self.words.terms[self.turns[other]].frequency = highest_in(frequency_class if other == turn else 255 - rank)
        return self.words.score(length)

    cdef bint outranks(self, double score, Slice id) noexcept:
        return self.by_score and self.sieve.outranks(score, id)

    cdef bint is_worth_fetching(self, size_t turn, u8 frequency_class, size_t length, Slice id) except -1:
        """Looks the record's other terms up in the index, to see whether it can match and make the page."""
        cdef size_t other, frequency
        for other in range(self.words.count):
            frequency = highest_in(frequency_class) if other == turn else self.probe(other, length, id)
            # A record with a term of an earlier turn was considered in that turn.
            if frequency and other < turn or frequency == 0 and self.words.match_all:
                return False
            self.words.terms[self.turns[other]].frequency = frequency
        return not self.outranks(self.words.score(length), id)

    cdef bint walk(self, size_t turn) except -1:
        """Walks one term's postings, skipping those that cannot make the page. Returns True if the budget ran out."""
        cdef Slice id, nothing = span(NULL, 0)
        cdef size_t length, size = self.words.terms[self.turns[turn]].text.size
        cdef u8 frequency_class
        cdef double best
        self.cursor.seek(self.key_for(turn, 0, 0, nothing))
        cdef const u8* details = self.details(turn)
        while details:
            if self.sieve.tick():
                return True
            frequency_class, length = details[1], details[2] << 8 | details[3]
            id = after(self.cursor.key, size + POSTING_DETAILS)
            best = self.best_possible(turn, frequency_class, length) if self.by_score else 0
            if not self.outranks(best, id):
                if not self.cursor.deleted and not self.sieve.out_by_id(id):
                    if self.words.count == 1 or self.is_worth_fetching(turn, frequency_class, length, id):
                        self.sieve.offer(id)
                step_on(self.entries, self.cursor, nothing)
            elif best == worst(&self.sieve.ranking).score and length < MAX_TEXT_LENGTH:
                # The posting lost a tie by its id, as all the rest of this length would.
                self.cursor.seek(self.key_for(turn, frequency_class, length + 1, nothing))
            else:
                # Longer texts of this class score no higher.
                self.cursor.seek(self.key_for(turn, frequency_class + 1, 0, nothing))
            details = self.details(turn)
        return False
