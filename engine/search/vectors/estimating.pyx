"""Walking the chunks of a vector index. Each record gets a hopeful estimate of its closeness, from its code alone.

They are offered best first, until the next one's could not make the page. So the walk goes on for as long as filters
refuse its records, and finds k whenever k match.
"""

cimport cython
from libc.math cimport INFINITY, floor, sqrt
from libc.stdlib cimport free
from libc.string cimport memset

from keyrange.chunks.chunk cimport Chunk, id_at, is_dead
from keyrange.keyfile.bytes cimport Buffer, extend, slice_of, u8, u32, u64
from keyrange.layers.layer cimport Layer
from keyrange.search.ranking.heap cimport worst
from keyrange.search.ranking.shortlist cimport Shortlist, add_candidate
from keyrange.search.ranking.sieve cimport Sieve
from keyrange.search.tuning cimport CODES_PER_STEP, DOUBT, FETCH_COST
from keyrange.search.vectors.codes cimport BITS, CENTRE, CORRECTIONS, GROUP, Coder, Corrections, bits_size
from keyrange.search.vectors.similarity cimport L2, may_be_wide

cdef extern from * nogil:
    """
    /* A group has the first words of eight codes, then their second words, and so on. */
    static inline __attribute__((always_inline))
    void count_in_groups(const uint8_t* bits, size_t groups, size_t words, const uint64_t* planes, int* found) {
        for (size_t group = 0; group < groups; group++, found += 8) {
            uint64_t sums[8] = {0};
            for (size_t word = 0; word < words; word++, bits += 64) {
                __builtin_prefetch(bits + 4096);
                for (int lane = 0; lane < 8; lane++) {
                    uint64_t signs;
                    memcpy(&signs, bits + 8 * lane, 8);
                    sums[lane] += (uint64_t)__builtin_popcountll(signs ^ planes[3 * word])
                        + 2 * (uint64_t)__builtin_popcountll(signs ^ planes[3 * word + 1])
                        + 4 * (uint64_t)__builtin_popcountll(signs ^ planes[3 * word + 2]);
                }
            }
            for (int lane = 0; lane < 8; lane++) found[lane] = sums[lane];
        }
    }
    #define COUNTING(name) \\
        static void name(const uint8_t* bits, size_t groups, size_t words, const uint64_t* planes, int* found)
    #if defined(__x86_64__) && defined(__GNUC__)
    #include <immintrin.h>
    __attribute__((target("avx512f,avx512vpopcntdq"))) COUNTING(count_by_eights) {
        for (size_t group = 0; group < groups; group++, found += 8) {
            __m512i sums = _mm512_setzero_si512();
            for (size_t word = 0; word < words; word++, bits += 64) {
                __m512i signs = _mm512_loadu_si512(bits);
                __builtin_prefetch(bits + 4096);
                sums += _mm512_popcnt_epi64(signs ^ _mm512_set1_epi64(planes[3 * word]))
                    + (_mm512_popcnt_epi64(signs ^ _mm512_set1_epi64(planes[3 * word + 1])) << 1)
                    + (_mm512_popcnt_epi64(signs ^ _mm512_set1_epi64(planes[3 * word + 2])) << 2);
            }
            _mm256_storeu_si256((__m256i*)found, _mm512_cvtepi64_epi32(sums));
        }
    }
    __attribute__((target("popcnt"))) COUNTING(count_singly) { count_in_groups(bits, groups, words, planes, found); }
    #endif
    static void count_differences(
        const uint8_t* bits, size_t groups, size_t words, const uint64_t* planes, int wide, int* found
    ) {
    #if defined(__x86_64__) && defined(__GNUC__)
        if (wide && __builtin_cpu_supports("avx512vpopcntdq")) count_by_eights(bits, groups, words, planes, found);
        else if (__builtin_cpu_supports("popcnt")) count_singly(bits, groups, words, planes, found);
        else
    #endif
        count_in_groups(bits, groups, words, planes, found);
    }
    """
    void count_differences(const u8* bits, size_t groups, size_t words, const u64* planes, bint wide, int* found)

cdef enum:
    # The query is rounded to three bits for each dimension, which adds little to the error of the records' one bit.
    PLANES = 3
    LEVELS = 8
    BATCH = 2048

# The distance between those levels that suits a normal distribution best, in standard deviations.
cdef double LEVEL_STEP = 0.586


def walk_codes(Sieve sieve not None, Layer entries not None, list chunks not None, bytes query not None, int metric):
    cdef CodeWalk walk = CodeWalk.__new__(CodeWalk)
    walk.sieve, walk.entries, walk.query = sieve, entries, query
    walk.coder, walk.shortlist = Coder(len(query) // 4, metric), Shortlist.__new__(Shortlist)
    extend(&walk.planes, PLANES * walk.coder.width // 8)
    for chunk in chunks:
        if walk.run(chunk):
            return


def offer_all(Sieve sieve not None, ids, Layer records not None):
    """Offers those of `ids` that have a record."""
    for id in ids:
        if sieve.spend(FETCH_COST):
            return
        if records.get(id) is not None:
            sieve.offer(slice_of(<bytes?>id))


@cython.final
cdef class CodeWalk:
    cdef Sieve sieve
    cdef Layer entries
    cdef bytes query
    cdef Coder coder
    cdef Shortlist shortlist
    cdef Buffer planes  # For each word of a code, the query's three.
    # For the chunk that is being walked: what all its records' closeness has in common, and of the query less the
    # centre, the length and the distance between levels.
    cdef double common, length, step

    def __dealloc__(self):
        free(self.planes.data)

    cdef int round_query(self, Chunk chunk) except -1:
        cdef Coder coder = self.coder
        cdef size_t index, plane
        cdef double square = 0, level
        cdef u64* planes = <u64*>memset(self.planes.data, 0, self.planes.size)
        coder.set_centre(chunk.part(self.entries, CENTRE))
        coder.read(slice_of(self.query))
        self.common = 0
        for index in range(coder.dims):
            self.common += coder.values[index] * coder.centre[index]
        coder.subtract_centre()
        coder.rotate()
        for index in range(coder.width):
            square += coder.values[index] * coder.values[index]
        self.common = -square if coder.metric == L2 else self.common
        self.length, self.step = sqrt(square), LEVEL_STEP * sqrt(square / coder.width)
        for index in range(coder.width if square > 0 else 0):
            level = floor(coder.values[index] / self.step) + LEVELS // 2
            level = min(level, <double>(LEVELS - 1)) if level > 0 else 0
            for plane in range(PLANES):
                planes[index // 64 * PLANES + plane] |= (<u64>level >> plane & 1) << index % 64
        return 0

    cdef double needed(self) noexcept:
        """The closeness, less `common`, of the last on the page, which must be full."""
        cdef double score = worst(&self.sieve.ranking).score
        return (-score * score if self.coder.metric == L2 else score) - self.common

    cdef bint run(self, Chunk chunk) except -1:
        """Returns True if the budget ran out."""
        cdef size_t words = self.coder.width // 64, first = 0, index, count, groups
        cdef const u8* bits = chunk.sized_part(self.entries, BITS, bits_size(chunk.records, self.coder.width)).data
        cdef const Corrections* corrections = <const Corrections*>chunk.sized_part(
            self.entries, CORRECTIONS, chunk.records * sizeof(Corrections)
        ).data
        cdef const u64* planes = <const u64*>self.planes.data
        cdef int[BATCH] differences
        cdef u32 number = 0
        cdef Shortlist shortlist = self.shortlist
        chunk.open_ids(self.entries)
        self.round_query(chunk)
        shortlist.begin(chunk.records)
        # The query's product with a code's signs is `step` times this, less the differences.
        cdef float agreeing = (LEVELS - 1) * self.coder.width / 2.0, step = self.step, doubt = DOUBT * self.length
        cdef float cost = 0, highest = INFINITY if worst(&self.sieve.ranking) == NULL else -self.needed()
        while first < chunk.records:
            count = min(<size_t>BATCH, chunk.records - first)
            if self.sieve.spend(count // CODES_PER_STEP):
                return True
            groups = (count + GROUP - 1) // GROUP
            count_differences(bits + first * 8 * words, groups, words, planes, may_be_wide, differences)
            for index in range(count):
                cost = corrections.scale * (step * (differences[index] - agreeing))
                cost -= corrections.offset + corrections.error * doubt
                if not cost > highest:
                    add_candidate(shortlist, cost, first + index)
                corrections += 1
            first += count
        while shortlist.take(&cost, &number):
            if worst(&self.sieve.ranking) != NULL and -cost < self.needed():
                break
            if self.sieve.spend(FETCH_COST):
                return True
            if not is_dead(chunk, number):
                self.sieve.offer(id_at(chunk, number))
        return False
