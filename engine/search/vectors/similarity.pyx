"""Scoring a stored vector against the query's, where it lies in the mapped file."""

cimport cython
from libc.math cimport fabs, isfinite, sqrt
from libc.string cimport memcpy

from keyrange.keyfile.bytes cimport Slice, slice_of, u8
from keyrange.records.fields cimport Field, field_at, malformed
from keyrange.search.ranking.criterion cimport Criterion, Measures
from keyrange.search.tuning cimport SIMILARITY_RANK, TINY_NORM, TINY_SUM

cdef extern from * nogil:
    """
    /* The lanes are fixed and nothing is fused, so every processor gives the same bits. */
    typedef float lanes __attribute__((vector_size(32), aligned(1)));
    static inline __attribute__((always_inline))
    void sum_for(const lanes* q, const lanes* v, size_t pairs, int products, int squares, double* sums) {
        lanes mixed[2] = {{0}, {0}}, own[2] = {{0}, {0}};
        for (size_t at = 0; at < 2 * pairs; at += 2) {
            /* The next record follows soon after this one. */
            __builtin_prefetch(v + at + 128);
            lanes first = products ? v[at] : v[at] - q[at], second = products ? v[at + 1] : v[at + 1] - q[at + 1];
            if (products) mixed[0] += first * q[at], mixed[1] += second * q[at + 1];
            if (squares) own[0] += first * first, own[1] += second * second;
        }
        lanes m = mixed[0] + mixed[1], o = own[0] + own[1];
        sums[0] = ((m[0] + m[4]) + (m[2] + m[6])) + ((m[1] + m[5]) + (m[3] + m[7]));
        sums[1] = ((o[0] + o[4]) + (o[2] + o[6])) + ((o[1] + o[5]) + (o[3] + o[7]));
    }
    #if defined(__x86_64__) && defined(__GLIBC__) && !defined(__SANITIZE_ADDRESS__)
    __attribute__((target_clones("avx2", "default")))
    #endif
    static void sum_lanes(const void* query, const void* vector, size_t pairs, int metric, double* sums) {
        if (metric == 0) sum_for(query, vector, pairs, 1, 1, sums);
        else if (metric == 1) sum_for(query, vector, pairs, 1, 0, sums);
        else sum_for(query, vector, pairs, 0, 1, sums);
    }
    """
    void sum_lanes(const u8* query, const u8* vector, size_t pairs, int metric, double* sums)

METRIC_CODES = {"cosine": COSINE, "dot": DOT, "l2": L2}


cdef void add_singly(Slice query, Slice vector, size_t start, bint l2, double* sums) noexcept nogil:
    """What sum_lanes does, in doubles and one number at a time, from byte `start` on.

    It adds the products to sums[0], and the squares of the vector, or for `l2` of the difference, to sums[1].
    """
    cdef float asked = 0, stored = 0
    cdef double value
    while start < query.size:
        memcpy(&asked, query.data + start, 4)
        memcpy(&stored, vector.data + start, 4)
        value = <double>stored - asked if l2 else stored
        sums[0] += value * asked
        sums[1] += value * value
        start += 4


@cython.final
cdef class Similarity(Criterion):
    """Passes the records that have a vector in the column, and scores them. Higher is nearer, so l2 is negated."""

    cdef int number, metric
    cdef tuple owned
    cdef Slice fills, query
    cdef double norm

    def __init__(self, int number, bytes fills not None, str metric, bytes query not None):
        cdef double[2] sums = [0, 0]
        self.number, self.metric, self.rank, self.gives_score = number, METRIC_CODES[metric], SIMILARITY_RANK, True
        self.owned, self.fills, self.query = (fills, query), slice_of(fills), slice_of(query)
        add_singly(self.query, self.query, 0, False, sums)
        self.norm = sqrt(sums[1])

    cdef bint passes(self, Slice record, Measures* measures) except -1 nogil:
        cdef Field field
        field_at(record, self.fills, self.number, &field)
        if measures.ranked and not field.null:
            self.score(field.data, &measures.score)
        return not field.null

    cdef int score(self, Slice vector, double* score) except -1 nogil:
        cdef double[2] sums
        cdef bint l2 = self.metric == L2
        if vector.size != self.query.size:
            return malformed()
        sum_lanes(self.query.data, vector.data, vector.size // 64, self.metric, sums)
        if vector.size % 64:
            add_singly(self.query, vector, vector.size // 64 * 64, l2, sums)
        if not isfinite(sums[0] + sums[1]) or fabs(sums[self.metric != DOT]) < TINY_SUM or self.norm < TINY_NORM:
            # The 32-bit sums may have overflowed or underflowed, so they are redone in doubles.
            sums[0] = sums[1] = 0
            add_singly(self.query, vector, 0, l2, sums)
        if self.metric == COSINE:
            score[0] = sums[0] / (sqrt(sums[1]) * self.norm) if sums[1] and self.norm else 0
        else:
            score[0] = 0 - sqrt(sums[1]) if l2 else sums[0]
        return 0
