"""Matching and scoring a record's text, by BM25."""

cimport cython
from libc.stdlib cimport free

from keyrange.keyfile.bytes cimport compare, resized, slice_of
from keyrange.limits cimport MAX_TERMS
from keyrange.search.ranking.criterion cimport Measures
from keyrange.search.text.analysis.tokens cimport Analyzer, new_tokenizer, term_at, token_at
from keyrange.search.tuning cimport WORDS_RANK


@cython.final
cdef class Words(Criterion):
    """`weights` are the average length of a text, and then the rarity of each term."""

    def __init__(self, list terms not None, bint match_all, Analyzer analyzer not None, weights):
        cdef size_t index
        if len(terms) > MAX_TERMS or len(weights) != len(terms) + 1:
            raise ValueError("the weights do not fit the terms")
        self.owned, self.match_all, self.rank, self.gives_score = terms, match_all, WORDS_RANK, True
        self.terms = <Term*>resized(NULL, len(terms) * sizeof(Term))
        self.count, self.tokenizer = len(terms), new_tokenizer(analyzer)
        self.damping = Damping(BM25_K1 / analyzer.unit, weights[0])
        for index in range(self.count):
            self.terms[index] = Term(slice_of(terms[index]), weights[index + 1], 0)

    def __dealloc__(self):
        free(self.terms)

    cdef double score(self, size_t length) noexcept nogil:
        """BM25 for a text of `length` terms, from each term's `frequency`.

        The walk's upper bounds come from here too, so that a tight one equals the score exactly.
        """
        cdef double total = 0, damping = damping_for(self.damping, length)
        cdef size_t index
        for index in range(self.count):
            if self.terms[index].frequency:
                total += share_of(self.terms[index].weight, damping, self.terms[index].frequency)
        return total

    cdef bint passes(self, Slice record, Measures* measures) except -1 nogil:
        cdef size_t token, index, present = 0
        cdef Slice text
        self.tokenizer.read_record(record)
        for index in range(self.count):
            self.terms[index].frequency = 0
        for token in range(self.tokenizer.count):
            text = term_at(self.tokenizer, token)
            for index in range(self.count):
                if text.size == self.terms[index].text.size and compare(text, self.terms[index].text) == 0:
                    present += self.terms[index].frequency == 0
                    self.terms[index].frequency += token_at(self.tokenizer, token).weight
        if present == 0 or (self.match_all and present < self.count):
            return False
        measures.score = self.score(self.tokenizer.length())
        return True
