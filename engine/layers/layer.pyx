"""A table at one moment is a list of layers, newest first, none of which ever changes.

This file has what all layers share, and the layer that is one extent. loggedtable.pyx has the memtable's, and
parts.pyx that of a table in several volumes.
"""

cimport cython

from keyrange.caches cimport remember
from keyrange.keyfile.bytes cimport before, bound_of, bytes_of, compare, prefetch, slice_of, span
from keyrange.keyfile.checksum cimport checksum
from keyrange.keyfile.cursor cimport open_cursor
from keyrange.keyfile.intervals cimport Interval
from keyrange.keyfile.merge cimport MergeCursor, new_merge
from keyrange.keyfile.rangeformat cimport NEVER, filter_word
from keyrange.keyfile.reader cimport ABSENT, FOUND, GONE, filter_is_sound, may_hold
from keyrange.layers.tuning cimport (DEAR_COUNT, KEPT_COUNTS, KEPT_STRETCHES, LONG_COUNT, PROBES, STRETCH_ROWS,
                                     STRETCHES_PER_TURN)

from keyrange.host.patience import let_others_run

cdef extern from "Python.h":
    Py_ssize_t reference_count "Py_REFCNT"(void*)


cdef int lookup_deep(void* layer, Probe* probe) except -1 nogil:
    """`lookup` for three layers or more. It prefetches in all before reading any, so that the cache misses overlap."""
    cdef void* oldest = layer
    cdef size_t foreseen = (<Layer>oldest).foresee(probe)
    cdef int outcome = ABSENT
    while (<Layer>oldest).below is not None:
        oldest = <void*>(<Layer>oldest).below
        foreseen = (<Layer>oldest).foresee(probe)
    while outcome == ABSENT and layer != oldest:
        outcome = (<Layer>layer).look(probe)
        layer = <void*>(<Layer>layer).below
    return (<Layer>oldest).look_foreseen(probe, foreseen) if outcome == ABSENT else outcome


cdef int lookup_many(void* layer, Probe* probes, size_t count) except -1 nogil:
    """Looks up at most PROBES keys together, a layer at a time. Each probe's `outcome` must start as ABSENT."""
    while <Layer>layer is not None:
        (<Layer>layer).look_many(probes, count)
        layer = <void*>(<Layer>layer).below
    return 0


cdef int look_in_extents(void** layers, Probe* probes, size_t count) except -1 nogil:
    """Looks each probe that is still ABSENT up in its ExtentLayer, unless that is None. Cache misses overlap."""
    cdef size_t[PROBES] blocks, wanted
    cdef size_t index, at, found = 0
    for index in range(count):
        if probes[index].outcome == ABSENT and <Layer>layers[index] is not None:
            if (<ExtentLayer>layers[index]).admits(probes + index):
                wanted[found], blocks[found] = index, (<ExtentLayer>layers[index]).range.block_for(probes[index].key)
                (<ExtentLayer>layers[index]).range.prefetch_block(blocks[found])
                found += 1
    for index in range(found):
        (<ExtentLayer>layers[wanted[index]]).range.prefetch_row(blocks[index], probes[wanted[index]].key)
    for index in range(found):
        at = wanted[index]
        probes[at].outcome = (<ExtentLayer>layers[at]).range.find_in(blocks[index], probes[at].key, &probes[at].value)
    for index in range(count):
        if probes[index].outcome == ABSENT and <Layer>layers[index] is not None:
            if (<Layer>layers[index]).masks is not None and (<Layer>layers[index]).masks.covering(probes[index].key):
                probes[index].outcome = GONE
    return 0


@cython.no_gc
cdef class Layer:
    """One source of a table's rows. With the layers below it, it stands for the whole table."""

    def rows(self):
        """A cursor over this layer alone."""
        return self.cursor(False)

    def all_rows(self):
        """A cursor over this layer and all below it. It passes tombstones on."""
        return self.merge_layers(False, False)

    def get(self, bytes key not None):
        cdef Probe probe
        probe.key, probe.hash = slice_of(key), 0
        return bytes_of(probe.value) if lookup(<void*>self, &probe) == FOUND else None

    def count(self, bytes start not None, bytes stop):
        """The live rows in [start, stop), exactly."""
        cdef Totals totals = Totals(0, 0)
        self.measure(slice_of(start), slice_of(stop), &totals)
        return totals.rows

    def estimate(self, bytes start not None, bytes stop):
        """About how many rows a scan of [start, stop) would cross, from two searches in each layer."""
        return self.rows_between(slice_of(start), slice_of(stop))

    def merge_inputs(self):
        """The table in a form that can be read without the GIL.

        That is a Range if one without deletions holds all of it, and otherwise a cursor for each layer, newest first.
        """
        cdef Layer layer = self
        layers = []
        while layer is not None:
            if layer.is_stored or layer.masks is not None or layer.own_rows(slice_of(b""), span(NULL, 0)):
                layers.append(layer)
            layer = layer.below
        if len(layers) == 1 and type(layers[0]) is ExtentLayer:
            if not (<ExtentLayer>layers[0]).range.footer.tombstones and layers[0].masks is None:
                return (<ExtentLayer>layers[0]).range
        return [layer.cursor_without_gil() for layer in layers]

    def totals(self, bytes start not None=b"", bytes stop=None):
        """The live (rows, bytes) in [start, stop), exactly."""
        cdef Totals totals = Totals(0, 0)
        if not start and stop is None:
            self.total(&totals)
        elif start != stop:
            self.measure(slice_of(start), slice_of(stop), &totals)
        return totals.rows, totals.bytes

    cdef int look(self, Probe* probe) except -1 nogil:
        """FOUND, GONE or ABSENT, from this layer alone. A key is GONE if it has a tombstone here, or is masked."""
        return ABSENT

    cdef int look_many(self, Probe* probes, size_t count) except -1 nogil:
        cdef size_t index
        for index in range(count):
            if probes[index].outcome == ABSENT:
                probes[index].outcome = self.look(probes + index)
        return 0

    cdef ssize_t foresee(self, Probe* probe) except -1 nogil:
        """Prefetches what `look` will read first. The oldest layer gets the result back in `look_foreseen`."""
        return 0

    cdef int look_foreseen(self, Probe* probe, size_t foreseen) except -1 nogil:
        """`look` for the oldest layer, without repeating the search that `foresee` made."""
        return self.look(probe)

    cdef Cursor cursor(self, bint reverse):
        return Cursor()

    cdef Cursor merged(self, bint reverse):
        """A cursor over the table that this layer stands for. It shows some of the deleted rows, as tombstones."""
        return self.merge_layers(reverse, True)

    cdef Cursor merge_layers(self, bint reverse, bint may_drop):
        """A cursor over this layer and all below it, which has yet to seek."""
        cdef Layer layer = self
        cdef size_t count = 1
        cdef Cursor spare = self.spare
        # No reader has it if only the field and the variable do.
        if spare is not None and reference_count(<void*>spare) == 2:
            if spare.reverse == reverse and spare.may_drop == may_drop:
                spare.valid = False
                return spare
        while layer.below is not None:
            layer, count = layer.below, count + 1
        cdef Cursor oldest = layer.cursor(reverse)
        oldest.may_drop = may_drop
        if count == 1:
            return oldest
        cdef MergeCursor merged = new_merge(count, reverse, True)
        merged.may_drop, layer = may_drop, self
        while layer.below is not None:
            merged.add(layer.cursor(reverse))
            layer = layer.below
        merged.add(oldest)
        # A PartsLayer's cursor refers back to it, and no collector would free the two.
        if not self.is_stored or type(self) is ExtentLayer:
            self.spare = merged
        return merged

    cdef Cursor cursor_without_gil(self):
        """A forward cursor over this layer that may be moved without the GIL."""
        return self.cursor(False)

    cdef ssize_t own_rows(self, Slice start, Slice stop) except -1:
        """About how many keys this layer alone has in [start, stop)."""
        return 0

    cdef ssize_t rows_between(self, Slice start, Slice stop) except -1:
        return self.own_rows(start, stop) + (0 if self.below is None else self.below.rows_between(start, stop))

    cdef bint counts_without_gil(self) noexcept:
        """Whether a long count may give up the GIL.

        Not if it reads a memtable: other threads grow and sort those, and only the GIL keeps them out.
        """
        return False

    cdef u64 earliest_expiry(self, Slice start, Slice stop) except? 0:
        """In a table with a ttl: a time before which no row of this layer alone in [start, stop) expires."""
        return NEVER

    cdef Slice part_stop(self, Slice key) noexcept:
        """Where the part of this layer that has `key` stops. There is no bound unless the layer is in parts."""
        return span(NULL, 0)

    cdef int total(self, Totals* totals) except -1:
        """Adds the whole table's live rows and bytes. They are remembered."""
        cdef Totals counted = Totals(0, 0)
        if not self.counted_yet:
            self.measure(slice_of(b""), span(NULL, 0), &counted)
            self.counted, self.counted_yet = counted, True
        totals.rows += self.counted.rows
        totals.bytes += self.counted.bytes
        return 0

    cdef int measure(self, Slice start, Slice stop, Totals* totals) except -1:
        """Adds the live rows and bytes in [start, stop): those of the layers below, corrected by this layer's rows."""
        self.measure_below(start, stop, totals)
        return self.reconcile_own(start, stop, totals)

    cdef int reconcile_own(self, Slice start, Slice stop, Totals* totals) except -1:
        """Runs `reconcile` over this layer's rows, without the GIL if that is allowed and they are many."""
        cdef Cursor own = self.cursor(False)
        cdef size_t rows = 0 if start.size == 0 and stop.data == NULL else self.own_rows(start, stop)
        if rows > 2 * STRETCH_ROWS:
            if self.has_counted_long:
                return self.reconcile_by_stretches(own, start, stop, totals)
            self.has_counted_long = True
        if self.counts_without_gil() and (stop.data == NULL or rows > LONG_COUNT):
            with nogil:
                self.reconcile(own, start, stop, totals)
            return 0
        return self.reconcile(own, start, stop, totals)

    cdef int measure_below(self, Slice start, Slice stop, Totals* totals) except -1:
        """Adds the live rows and bytes of the layers below, in the parts of [start, stop) that are not masked here."""
        cdef Interval mask
        if self.below is None:
            return 0
        while self.masks is not None and self.masks.next_from(start, &mask) and before(mask.start, stop):
            if compare(start, mask.start) < 0:
                self.below.measure(start, mask.start, totals)
            start = mask.stop
            if start.data == NULL:
                return 0
        if start.size == 0 and stop.data == NULL:
            return self.below.total(totals)
        return self.below.measure(start, stop, totals) if before(start, stop) else 0

    cdef int reconcile(self, Cursor own, Slice start, Slice stop, Totals* totals) except -1 nogil:
        """Adds each live row of `own` in [start, stop), and subtracts each older row that `own` replaces or deletes."""
        cdef Probe older
        own.seek(start)
        while own.valid and before(own.key, stop):
            older.hash = 0
            self.reconcile_row(own, &older, totals)
            own.step()
        return 0

    cdef int reconcile_row(self, Cursor own, Probe* older, Totals* totals) except -1 nogil:
        if not own.deleted:
            totals.rows += 1
            totals.bytes += own.key.size + own.value.size
        older.key = own.key
        if self.masks is None or self.masks.covering(own.key) == NULL:
            if lookup(<void*>self.below, older) == FOUND:
                totals.rows -= 1
                totals.bytes -= own.key.size + older.value.size
        return 0

    cdef int reconcile_by_stretches(self, Cursor own, Slice start, Slice stop, Totals* totals) except -1:
        """As `reconcile`, for a layer that is counted again and again between other bounds, as an index is.

        Its rows are cut into stretches at the keys with a certain hash, so all counts agree on the cuts. `stretches`
        has by its first key the key after a stretch, and its totals. Only a count's two ends are then looked up.
        """
        cdef Probe older
        cdef Totals at_cut = totals[0]
        cdef bytes cut = None
        cdef size_t crossed = 0
        if self.stretches is None:
            self.stretches = {}
        own.seek(start)
        while own.valid and before(own.key, stop):
            older.hash = checksum(own.key, 0)
            if older.hash % STRETCH_ROWS == 0:
                reached = bytes_of(own.key)
                if cut is not None:
                    stretch = reached, totals.rows - at_cut.rows, totals.bytes - at_cut.bytes
                    remember(self.stretches, cut, stretch, KEPT_STRETCHES)
                cut = reached
                while (stretch := self.stretches.get(cut)) is not None and before(slice_of(<bytes>stretch[0]), stop):
                    if compare(slice_of(<bytes>stretch[0]), slice_of(cut)) <= 0:
                        break  # Only a damaged range has its keys out of order.
                    cut = stretch[0]
                    totals.rows += <long long>stretch[1]
                    totals.bytes += <long long>stretch[2]
                at_cut, crossed = totals[0], crossed + 1
                if crossed % STRETCHES_PER_TURN == 0:
                    let_others_run()
                if cut is not reached:
                    own.skip_to(slice_of(cut))
                    if not own.valid:
                        break
                    older.hash = 0
            self.reconcile_row(own, &older, totals)
            own.step()
        return 0


cdef ExtentLayer new_extent_layer(Range range, Layer below):
    cdef ExtentLayer layer = ExtentLayer.__new__(ExtentLayer)
    layer.lay(range, below)
    return layer


@cython.final
@cython.no_gc
cdef class ExtentLayer(Layer):
    """A table's range in one keyfile or segment."""

    def __init__(self, Range range not None, Layer below):
        self.lay(range, below)

    cdef inline void lay(self, Range range, Layer below) noexcept:
        self.range, self.below, self.masks, self.is_stored = range, below, range.masks, True
        if below is not None:
            self.over_memtable = not below.is_stored or below.over_memtable
            self.filter, self.filter_words = range.filter, range.footer.filter_words

    cdef inline bint admits(self, Probe* probe) noexcept nogil:
        """False if the range certainly has no row or tombstone for the key."""
        if self.filter == NULL:
            return self.range.footer.blocks != 0
        if probe.hash == 0:
            probe.hash = checksum(probe.key, 0)
        return may_hold(self.filter, self.filter_words, probe.hash) or not filter_is_sound(self.range, probe.hash)

    cdef int look(self, Probe* probe) except -1 nogil:
        cdef int outcome = self.range.find(probe.key, &probe.value) if self.admits(probe) else ABSENT
        if outcome == ABSENT and self.masks is not None and self.masks.covering(probe.key):
            return GONE
        return outcome

    cdef int look_many(self, Probe* probes, size_t count) except -1 nogil:
        cdef (void*)[PROBES] layers
        cdef size_t index
        for index in range(count):
            layers[index] = <void*>self
        return look_in_extents(layers, probes, count)

    cdef ssize_t foresee(self, Probe* probe) except -1 nogil:
        cdef size_t block = 0
        if self.filter != NULL:
            if probe.hash == 0:
                probe.hash = checksum(probe.key, 0)
            prefetch(self.filter + filter_word(probe.hash, self.filter_words))
        elif self.range.footer.blocks:
            block = self.range.block_for(probe.key)
            self.range.prefetch_block(block)
        return block

    cdef int look_foreseen(self, Probe* probe, size_t foreseen) except -1 nogil:
        return self.range.find_in(foreseen, probe.key, &probe.value) if self.range.footer.blocks else ABSENT

    cdef Cursor cursor(self, bint reverse):
        return open_cursor(self.range, reverse)

    cdef bint counts_without_gil(self) noexcept:
        return self.range.footer.rows + self.range.footer.tombstones > LONG_COUNT and not self.over_memtable

    cdef ssize_t own_rows(self, Slice start, Slice stop) except -1:
        return max(0, self.range.rank(stop) - self.range.rank(start))

    cdef u64 earliest_expiry(self, Slice start, Slice stop) except? 0:
        return self.range.earliest if self.range.footer.rows else NEVER

    cdef int measure(self, Slice start, Slice stop, Totals* totals) except -1:
        cdef Totals low, high
        cdef size_t masks = 0 if self.masks is None else self.masks.count
        if self.below is None:
            self.range.totals_before(start, &low)
            self.range.totals_before(stop, &high)
        else:
            bounds, low, high = (bytes_of(start), bound_of(stop)), Totals(0, 0), Totals(0, 0)
            if self.range.measured is not None and bounds in self.range.measured:
                high.rows, high.bytes = self.range.measured[bounds]
            else:
                self.measure_below(start, stop, &high)
                self.reconcile_own(start, stop, &high)
                if self.range.footer.tombstones + masks > DEAR_COUNT or self.own_rows(start, stop) > DEAR_COUNT:
                    if self.range.measured is None:
                        self.range.measured = {}
                    remember(self.range.measured, bounds, (high.rows, high.bytes), KEPT_COUNTS)
        totals.rows += high.rows - low.rows
        totals.bytes += high.bytes - low.bytes
        return 0
