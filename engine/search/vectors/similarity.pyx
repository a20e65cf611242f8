"""Scoring a stored vector against the query's, where it lies in the mapped file."""

cimport cython
from libc.math cimport fabs, isfinite, sqrt
from libc.stdlib cimport free
from libc.string cimport memcpy

from keyrange.keyfile.bytes cimport Buffer, Slice, copy, extend, prefetch, round_up, slice_of, span, u8
from keyrange.keyfile.cursor cimport Cursor
from keyrange.records.fields cimport Field, field_at, malformed
from keyrange.search.ranking.criterion cimport Criterion, Measures
from keyrange.search.tuning cimport BOUND_SLACK, SIMILARITY_RANK, TINY_NORM, TINY_SUM

cdef extern from * nogil:
    """
    /* There are 16 lanes and nothing is fused, so every processor gives the same bits. */
    typedef float lanes __attribute__((vector_size(32), aligned(1)));
    typedef float wide_lanes __attribute__((vector_size(64), aligned(1)));
    #define INLINED static inline __attribute__((always_inline))
    #define ADD_LANES(l) (((l[0] + l[4]) + (l[2] + l[6])) + ((l[1] + l[5]) + (l[3] + l[7])))
    #define FOR_METRIC(sum) \\
        if (metric == 0) sum(query, vector, steps, 1, 1, sums); \\
        else if (metric == 1) sum(query, vector, steps, 1, 0, sums); \\
        else sum(query, vector, steps, 0, 1, sums)
    /* The next records follow soon after this one. */
    enum { BYTES_AHEAD = 4096 };

    INLINED void sum_in_halves(const lanes* q, const lanes* v, size_t steps, int products, int squares, double* sums) {
        lanes mixed[2] = {{0}, {0}}, own[2] = {{0}, {0}};
        for (size_t at = 0; at < 2 * steps; at += 2) {
            __builtin_prefetch((const char*)(v + at) + BYTES_AHEAD);
            lanes first = products ? v[at] : v[at] - q[at], second = products ? v[at + 1] : v[at + 1] - q[at + 1];
            if (products) mixed[0] += first * q[at], mixed[1] += second * q[at + 1];
            if (squares) own[0] += first * first, own[1] += second * second;
        }
        lanes m = mixed[0] + mixed[1], o = own[0] + own[1];
        sums[0] = ADD_LANES(m), sums[1] = ADD_LANES(o);
    }

    #if defined(__x86_64__) && defined(__GNUC__)
    #include <immintrin.h>
    __attribute__((target("avx512f"))) INLINED float add_wide_lanes(__m512 all) {
        __m256 eight = _mm512_castps512_ps256(all) + (__m256)_mm512_extractf64x4_pd((__m512d)all, 1);
        __m128 four = _mm256_castps256_ps128(eight) + _mm256_extractf128_ps(eight, 1);
        __m128 two = four + _mm_movehl_ps(four, four);
        return two[0] + two[1];
    }
    __attribute__((target("avx512f"))) INLINED
    void sum_whole(const wide_lanes* q, const wide_lanes* v, size_t steps, int products, int squares, double* sums) {
        wide_lanes mixed = {0}, own = {0};
        #pragma GCC unroll 4
        for (size_t at = 0; at < steps; at++) {
            __builtin_prefetch((const char*)(v + at) + BYTES_AHEAD);
            wide_lanes each = products ? v[at] : v[at] - q[at];
            if (products) mixed += each * q[at];
            if (squares) own += each * each;
        }
        sums[0] = products ? add_wide_lanes(mixed) : 0, sums[1] = squares ? add_wide_lanes(own) : 0;
    }
    __attribute__((target("avx512f")))
    static void sum_avx512(const void* query, const void* vector, size_t steps, int metric, double* sums) {
        FOR_METRIC(sum_whole);
    }
    __attribute__((target("avx2")))
    static void sum_avx2(const void* query, const void* vector, size_t steps, int metric, double* sums) {
        FOR_METRIC(sum_in_halves);
    }
    #endif

    INLINED void sum_lanes(const void* query, const void* vector, size_t steps, int metric, int wide, double* sums) {
    #if defined(__x86_64__) && defined(__GNUC__)
        if (wide && __builtin_cpu_supports("avx512f")) sum_avx512(query, vector, steps, metric, sums);
        else if (__builtin_cpu_supports("avx2")) sum_avx2(query, vector, steps, metric, sums);
        else
    #endif
        FOR_METRIC(sum_in_halves);
    }
    """
    enum: BYTES_AHEAD
    void sum_lanes(const u8* query, const u8* vector, size_t steps, int metric, bint wide, double* sums)

may_be_wide = True
METRIC_CODES = {"cosine": COSINE, "dot": DOT, "l2": L2}


def allow_avx512(bint allowed):
    """Tests turn it off, so that the code for other processors is run too."""
    global may_be_wide
    may_be_wide = allowed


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
    cdef bytes owned
    cdef Buffer memory
    cdef Slice fills, query
    cdef double norm

    def __init__(self, int number, bytes fills not None, str metric, bytes query not None):
        cdef double[2] sums = [0, 0]
        self.number, self.metric, self.rank, self.gives_score = number, METRIC_CODES[metric], SIMILARITY_RANK, True
        self.owned, self.fills = fills, slice_of(fills)
        # A copy that starts with a cache line, so that no load of it takes two.
        cdef u8* aligned = <u8*>round_up(<size_t>extend(&self.memory, len(query) + 64), 64)
        copy(aligned, slice_of(query))
        self.query = span(aligned, len(query))
        add_singly(self.query, self.query, 0, False, sums)
        self.norm = sqrt(sums[1])

    def __dealloc__(self):
        free(self.memory.data)

    cdef bint passes(self, Slice record, Measures* measures) except -1 nogil:
        cdef Field field
        field_at(record, self.fills, self.number, &field)
        return not field.null and (not measures.ranked or self.score(field.data, measures))

    cdef ssize_t skim(self, Cursor records, double lowest_score, size_t most) except -1 nogil:
        """A scan is bound by the memory's speed only if it does next to nothing between one vector and the next."""
        cdef Measures measures = Measures(0, 0, True, lowest_score)
        cdef Field field
        cdef size_t passed = 0
        while passed < most and records.valid and not records.deleted:
            field_at(records.value, self.fills, self.number, &field)
            if field.null or self.score(field.data, &measures):
                break
            records.step()
            passed += 1
        return passed

    cdef bint score(self, Slice vector, Measures* measures) except -1 nogil:
        """False if it is too low for the page."""
        cdef double[2] sums
        cdef double lowest = measures.lowest_score * self.norm
        cdef bint l2 = self.metric == L2
        if vector.size != self.query.size:
            return malformed()
        prefetch(vector.data + vector.size + BYTES_AHEAD)  # For the bytes between two vectors.
        sum_lanes(self.query.data, vector.data, vector.size // 64, self.metric, may_be_wide, sums)
        if vector.size % 64:
            add_singly(self.query, vector, vector.size // 64 * 64, l2, sums)
        if not isfinite(sums[0] + sums[1]) or fabs(sums[self.metric != DOT]) < TINY_SUM or self.norm < TINY_NORM:
            # The 32-bit sums may have overflowed or underflowed, so they are redone in doubles.
            sums[0] = sums[1] = 0
            add_singly(self.query, vector, 0, l2, sums)
        if self.metric != COSINE:
            measures.score = 0 - sqrt(sums[1]) if l2 else sums[0]
        elif lowest > 0 and sums[0] * fabs(sums[0]) < lowest * lowest * sums[1] * (1 - BOUND_SLACK):
            return False  # Nearly every record ends here, which spares it a root and a division.
        else:
            measures.score = sums[0] / (sqrt(sums[1]) * self.norm) if sums[1] and self.norm else 0
        return not measures.score < measures.lowest_score
