"""Walking a geo index, nearest cell first. The cost follows the results asked for, not the crowd in the circle."""

cimport cython
from libc.math cimport INFINITY, M_PI, asin, cos, sin
from libc.stdlib cimport free

from keyrange.geo.sphere cimport (EARTH_RADIUS, FINEST, Degrees, Rectangle, cell_at, cover, gather_bits, inner_bits,
                                  interleave, on_grid, radians, rectangle_of)
from keyrange.keyfile.bytes cimport (Buffer, Slice, after, append, extend, head_of, leading_zeros, load32, span,
                                     store64, swap64, u8, u32, u64)
from keyrange.keyfile.cursor cimport Cursor
from keyrange.layers.deadspans cimport step_on
from keyrange.layers.layer cimport Layer
from keyrange.records.fields cimport malformed
from keyrange.search.geo.boxes cimport walk_box, walk_spot
from keyrange.search.geo.entries cimport BOX_SIZE, box_in
from keyrange.search.geo.mindistance cimport Origin, at_most, least_beyond, least_to
from keyrange.search.geo.place cimport Place
from keyrange.search.ranking.bitmap cimport rules_out
from keyrange.search.ranking.heap cimport worst
from keyrange.search.ranking.sieve cimport Sieve
from keyrange.search.tuning cimport CROWD, CROWD_WITH_BITMAP, MAX_BOXES, NEAREST_CROWD, NEIGHBOURS, PEEK

cdef enum:
    CELL = 0  # A cell that has not been read yet.
    BEYOND = 1  # Everything outside a cell around the origin.
    ENTRY = 2  # One entry, whose id waits in `Walk.ids` for its turn.


# An item of the walk's heap. `code` and `level` name a cell, by its first geohash.
ctypedef struct Visit:
    double least  # A lower bound on the distance, as a haversine. The heap has the least on top.
    u64 code  # For an entry, the offset of its id in `Walk.ids`.
    u32 level  # For an entry, the size of its id.
    u32 kind

# An index entry that `Walk.open` has read. Its id is in `Walk.ids`.
ctypedef struct CellEntry:
    u64 code
    u32 level
    u32 box
    u32 id_start
    u32 id_size


cdef inline Rectangle cell_of(u64 code, int level) noexcept:
    return cell_at(gather_bits(code >> 1), gather_bits(code), level)


cdef inline u64 last_in(u64 code, int level) noexcept:
    return code | interleave(inner_bits(level), inner_bits(level))


cdef inline bint overlap(Rectangle one, Rectangle other) noexcept:
    return one.left <= other.right and other.left <= one.right and one.bottom <= other.top and other.bottom <= one.top


cdef int boxes_around(Place place, Degrees* boxes) noexcept:
    """Fills in one box around the place's circle, or two at the antimeridian, for an estimate. Returns how many."""
    cdef double angle = min(place.radius / EARTH_RADIUS, M_PI), height = angle * 180 / M_PI, width = 180
    cdef double south = max(-90.0, place.lat - height), north = min(90.0, place.lat + height)
    if -90 < south and north < 90:
        width = asin(min(1.0, sin(angle) / cos(radians(place.lat)))) * 180 / M_PI
    boxes[0] = Degrees(south, max(-180.0, place.lon - width), north, min(180.0, place.lon + width))
    if place.lon - width < -180:
        boxes[1] = Degrees(south, place.lon - width + 360, north, 180)
    elif place.lon + width > 180:
        boxes[1] = Degrees(south, -180, north, place.lon + width - 360)
    else:
        return 1
    return 2


cdef ssize_t entries_in(Layer entries, u64 code, int level) except -1:
    cdef u8[8] start
    cdef u8[9] stop
    store64(start, swap64(code))
    store64(stop, swap64(last_in(code, level)))
    stop[8] = 0xFF
    return entries.rows_between(span(start, 8), span(stop, 9))


cdef ssize_t entries_around(Layer entries, Degrees* boxes, int count) except -1:
    cdef Rectangle[4] cells
    cdef int box, index, level = 0
    cdef ssize_t total = 0
    for box in range(count):
        for index in range(cover(rectangle_of(boxes[box]), cells, &level)):
            total += entries_in(entries, interleave(cells[index].left, cells[index].bottom), level)
    return total


def estimate_cells(Place place not None, Layer entries):
    """The entries in the cells around the place, which may be several times as many as are in it."""
    cdef Degrees[2] circle
    if entries is None:
        return 0
    cdef ssize_t total = entries.rows_between(span(<const u8*>circle, 0), span(NULL, 0))
    if place.radius < INFINITY:
        total = min(total, entries_around(entries, circle, boxes_around(place, circle)))
    return min(total, entries_around(entries, place.boxes, place.box_count)) if place.box_count else total


def walk_cells(Sieve sieve not None, Place place not None, Layer entries, bint by_distance, bint boxed):
    """`boxed` says that the entries have the bounding boxes of their shapes."""
    cdef Walk walk
    if entries is not None and place.is_spot:
        walk_spot(sieve, place, entries, boxed)
    elif entries is not None and place.box_count == 1 and not (place.has_origin or place.shapes):
        walk_box(sieve, place, entries)
    elif entries is not None:
        walk = Walk.__new__(Walk)
        walk.sieve, walk.place, walk.by_distance, walk.cursor = sieve, place, by_distance, entries.merged(False)
        walk.entries, walk.boxed = entries, boxed
        walk.run()


@cython.final
cdef class Walk:
    """A best-first search of the grid: it takes the nearest Visit off a heap until none left can make the page."""

    cdef Sieve sieve
    cdef Place place
    cdef Layer entries
    cdef Cursor cursor
    cdef bint by_distance, boxed
    cdef Origin origin
    cdef Rectangle[MAX_BOXES] areas  # The place's boxes on the grid.
    # Nothing farther than `limit`, which is `limit_metres` as a haversine, can make the page.
    cdef double limit, limit_metres
    cdef Buffer heap, ids, crowd  # Steps; the bytes of ids; and the CellEntries of the cell being read.
    cdef size_t steps  # How many the heap holds.

    def __dealloc__(self):
        free(self.heap.data)
        free(self.ids.data)
        free(self.crowd.data)

    cdef int run(self) except -1:
        cdef Place place = self.place
        cdef Visit step
        cdef int index
        self.origin = Origin(radians(place.lat), radians(place.lon), max(0.0, cos(radians(place.lat)) - 1e-15))
        self.limit_metres, self.limit = place.radius, at_most(place.radius)
        for index in range(place.box_count):
            self.areas[index] = rectangle_of(place.boxes[index])
        self.start()
        while self.steps and not self.sieve.tick():
            step = self.pop()
            if self.by_distance and worst(&self.sieve.ranking) != NULL:
                if worst(&self.sieve.ranking).distance < self.limit_metres:
                    self.limit_metres = worst(&self.sieve.ranking).distance
                    self.limit = at_most(self.limit_metres)
            if step.least > self.limit:
                break
            if step.kind == ENTRY:
                self.sieve.offer(span(self.ids.data + step.code, step.level))
            elif step.kind == CELL:
                self.open(step.code, step.level)
            else:
                self.widen(step.code, step.level)
        return 0

    cdef int start(self) except -1:
        cdef Rectangle[4] cells
        cdef int index, level = 0, _
        if self.place.shapes or self.place.box_count > 1:
            # A large shape is filed under a large cell, so none may be left out.
            return self.push_cell(0, 0)
        if self.place.box_count:
            for index in range(cover(self.areas[0], cells, &level)):
                self.push_cell(interleave(cells[index].left, cells[index].bottom), level)
            return 0
        # With only an origin, start in the smallest cell that it shares with the next few entries, and widen.
        cdef u64 code = interleave(on_grid(self.place.lon, 180), on_grid(self.place.lat, 90)), differing = <u64>-1
        self.seek(code, 0)
        for _ in range(NEIGHBOURS):
            if self.cursor.valid:
                differing = head_of(self.cursor.key) ^ code
                self.cursor.step()
        level = leading_zeros(differing) // 2 if differing else FINEST
        # Cells much wider than the circle would only have to be split.
        while level < FINEST and (M_PI * EARTH_RADIUS / 4) / (<u64>1 << level) > self.place.radius:
            level += 1
        code &= ~last_in(0, level)
        self.push_cell(code, level)
        return self.push_beyond(code, level)

    cdef int push(self, Visit step) except -1:
        cdef size_t child = self.steps
        self.heap.size = self.steps * sizeof(Visit)
        extend(&self.heap, sizeof(Visit))
        cdef Visit* heap = <Visit*>self.heap.data
        while child and step.least < heap[(child - 1) // 2].least:
            heap[child], child = heap[(child - 1) // 2], (child - 1) // 2
        heap[child] = step
        self.steps += 1
        return 0

    cdef Visit pop(self) noexcept:
        cdef Visit* heap = <Visit*>self.heap.data
        self.steps -= 1
        cdef Visit first = heap[0], last = heap[self.steps]
        cdef size_t parent = 0, child = 1
        while child < self.steps:
            child += child + 1 < self.steps and heap[child + 1].least < heap[child].least
            if last.least <= heap[child].least:
                break
            heap[parent], parent, child = heap[child], child, 2 * child + 1
        heap[parent] = last
        return first

    cdef double least(self, Rectangle cell) noexcept:
        """A lower bound on the distance to the cell, as a haversine; negative if nothing in the cell can match."""
        cdef bint touches = self.place.box_count == 0
        cdef int index
        for index in range(self.place.box_count):
            touches |= overlap(cell, self.areas[index])
        if not touches:
            return -1
        cdef double least = least_to(&self.origin, cell) if self.place.has_origin else 0
        return least if least <= self.limit else -1

    cdef bint is_inside(self, Rectangle cell) noexcept:
        """Whether every point of the cell is sure to be in the place: it is clear of a box's edges, with no origin."""
        cdef Rectangle* area
        cdef int index
        for index in range(0 if self.place.has_origin or self.place.shapes else self.place.box_count):
            area = self.areas + index
            if area.left < cell.left and cell.right < area.right and area.bottom < cell.bottom and cell.top < area.top:
                return True
        return False

    cdef int push_cell(self, u64 code, int level) except -1:
        cdef double least = self.least(cell_of(code, level))
        return self.push(Visit(least, code, level, CELL)) if least >= 0 else 0

    cdef int push_beyond(self, u64 code, int level) except -1:
        return self.push(Visit(least_beyond(&self.origin, cell_of(code, level)), code, level, BEYOND)) if level else 0

    cdef int widen(self, u64 code, int level) except -1:
        """Expands a BEYOND step into the cell's three siblings, and everything beyond their parent."""
        cdef u64 parent = code & ~last_in(0, level - 1), quarter, start
        for quarter in range(4):
            start = parent | quarter << 2 * (FINEST - level)
            if start != code:
                self.push_cell(start, level)
        return self.push_beyond(parent, level - 1)

    cdef int seek(self, u64 code, int level) except -1:
        """Seeks to a cell's first entry. In a shape index the level follows the geohash, which skips larger cells."""
        cdef u8[9] key
        store64(key, swap64(code))
        key[8] = level
        return self.cursor.seek(span(key, 8 + self.place.shapes))

    cdef int open(self, u64 code, int level) except -1:
        """Reads a cell and takes its entries; or, if it has more than `crowd`, pushes its four quarters instead.

        `own` counts the shapes filed under this very cell.
        """
        cdef size_t crowd = NEAREST_CROWD if self.by_distance else CROWD, count = 0, own = 0, ids_before = self.ids.size
        cdef size_t header = 8 + self.place.shapes + BOX_SIZE * self.boxed, index
        cdef bint whole = level == FINEST or self.is_inside(cell_of(code, level))
        cdef u64 last = last_in(code, level), quarter
        cdef CellEntry entry
        cdef CellEntry* kept
        if self.sieve.bitmap is not None and self.sieve.bitmap.bits != NULL:
            crowd = CROWD_WITH_BITMAP
        self.seek(code, level)
        self.crowd.size = 0
        while self.cursor.valid and head_of(self.cursor.key) <= last and (count <= crowd or count == own):
            if self.sieve.tick():
                return 0
            if self.cursor.key.size <= header or (self.place.shapes and self.cursor.key.data[8] > FINEST):
                malformed()
            entry.code, entry.level = head_of(self.cursor.key), self.cursor.key.data[8] if self.place.shapes else FINEST
            entry.box = load32(self.cursor.key.data + 9) if self.boxed else 0
            if whole and not self.cursor.deleted:
                self.take(&entry, after(self.cursor.key, header), False)
            elif not self.cursor.deleted:
                # Field by field: copying the struct would stall on the stores to it.
                kept = <CellEntry*>extend(&self.crowd, sizeof(CellEntry))
                kept.code, kept.level, kept.box = entry.code, entry.level, entry.box
                kept.id_start, kept.id_size = self.ids.size, self.cursor.key.size - header
                append(&self.ids, after(self.cursor.key, header))
                count += 1
                own += entry.level == <u32>level
                if count == PEEK and not self.place.shapes and <size_t>entries_in(self.entries, code, level) > crowd:
                    crowd = 0
            step_on(self.entries, self.cursor, span(NULL, 0))
        if count > crowd and count > own:
            # The shapes filed under this very cell came first, and none of its quarters has them.
            count = own
            for quarter in range(4):
                self.push_cell(code | quarter << 2 * (FINEST - level - 1), level + 1)
        for index in range(count):
            kept = <CellEntry*>self.crowd.data + index
            self.take(kept, span(self.ids.data + kept.id_start, kept.id_size), self.by_distance)
        if count == 0 or not self.by_distance:
            self.ids.size = ids_before
        return 0

    cdef int take(self, CellEntry* entry, Slice id, bint later) except -1:
        """Gives an entry that could match to the sieve; or with `later` to the heap, to wait for nearer ones."""
        if rules_out(self.sieve.bitmap, id):
            return 0
        cdef Rectangle cell = cell_of(entry.code, entry.level)
        cdef double least = self.least(box_in(cell, entry.level, entry.box) if self.boxed else cell)
        if least < 0:
            return 0
        if later:
            return self.push(Visit(least, entry.id_start, entry.id_size, ENTRY))
        if self.place.exact is None and self.is_inside(cell):
            return self.sieve.accept(id, 0)
        return self.sieve.offer(id)
