"""Using the points that a text index's chunks have, so that a walk fetches only the records near a search's place."""

cimport cython
from libc.math cimport INFINITY
from libc.string cimport memcpy

from keyrange.chunks.chunk cimport has_moved, id_at, is_dead
from keyrange.geo.sphere cimport chord_of, on_unit_sphere
from keyrange.keyfile.bytes cimport prefetch
from keyrange.search.ranking.heap cimport worst
from keyrange.search.ranking.shortlist cimport add_candidate
from keyrange.search.text.lists cimport POINT_SIZE, POINTS
from keyrange.search.tuning cimport BOUND_SLACK, CHORD_SLACK, FETCH_COST

cdef enum:
    POINTS_AHEAD = 16


@cython.final
cdef class Vicinity:
    """It leaves out the candidates beyond the circle. With `by_distance` it offers the others itself, nearest first."""

    def __init__(self, Sieve sieve not None, circle, bint by_distance):
        on_unit_sphere(circle.lat, circle.lon, self.origin)
        self.sieve, self.variant, self.radius = sieve, circle.column + 1, circle.radius
        self.shortlist = Shortlist.__new__(Shortlist) if by_distance else None

    cdef int enter(self, Chunk chunk, Layer entries, size_t most) except -1:
        """Begins on a chunk, which will have no more than `most` candidates."""
        self.chunk, self.points = chunk, NULL
        if chunk.variant == self.variant:
            self.points = chunk.sized_part(entries, POINTS, <size_t>chunk.records * POINT_SIZE).data
            self.farthest = self.farthest_chord()
            if self.shortlist is not None:
                self.shortlist.begin(min(most, <size_t>chunk.records))
        return 0

    cdef float farthest_chord(self) noexcept:
        cdef double metres = self.radius
        if self.shortlist is not None and worst(&self.sieve.ranking) != NULL:
            metres = min(metres, worst(&self.sieve.ranking).distance)
        cdef double chord = chord_of(metres) * (1 + BOUND_SLACK) + CHORD_SLACK
        return chord * chord if metres < INFINITY else INFINITY

    cdef size_t drop_distant(self, u32* numbers, float* scores, size_t count) noexcept:
        """Returns how many candidates are left to the walk. Their `scores` move with them, unless that is NULL."""
        cdef size_t index, kept = 0
        cdef float[3] point
        cdef float x, y, z, origin_x = self.origin[0], origin_y = self.origin[1], origin_z = self.origin[2]
        cdef float chord, farthest = self.farthest
        cdef const u8* points = self.points
        cdef bint has_moves = self.chunk.moved_bits != NULL  # Such a record may be anywhere.
        if points == NULL:
            return count
        for index in range(count):
            prefetch(points + <size_t>numbers[min(index + POINTS_AHEAD, count - 1)] * POINT_SIZE)
            memcpy(point, points + <size_t>numbers[index] * POINT_SIZE, POINT_SIZE)
            x, y, z = point[0] - origin_x, point[1] - origin_y, point[2] - origin_z
            chord = 0 if has_moves and has_moved(self.chunk, numbers[index]) else x * x + y * y + z * z
            if not chord <= farthest:
                continue
            if self.shortlist is not None:
                add_candidate(self.shortlist, chord, numbers[index])
                continue
            numbers[kept] = numbers[index]
            if scores != NULL:
                scores[kept] = scores[index]
            kept += 1
        return kept

    cdef bint offer_nearest(self) except -1:
        """Ends the chunk. Returns True if the sieve's budget has run out."""
        cdef float chord = 0
        cdef u32 number = 0
        cdef size_t fetched = self.sieve.fetched
        while self.points != NULL and self.shortlist is not None and self.shortlist.take(&chord, &number):
            if self.sieve.fetched != fetched:
                fetched, self.farthest = self.sieve.fetched, self.farthest_chord()
            if chord > self.farthest:
                break
            if self.sieve.spend(FETCH_COST):
                return True
            if not is_dead(self.chunk, number):
                self.sieve.offer(id_at(self.chunk, number))
        return False
