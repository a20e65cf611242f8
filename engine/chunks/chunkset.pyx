"""An index's chunks as some layers have them: those of its list, less the records that are marked.

Looking every mark up in every chunk would cost each search after a write more than the search itself. So the layers
keep the result, and a later layer starts from an earlier one's and applies only the marks in between.
"""

cimport cython

from keyrange.chunks.chunk cimport Chunk
from keyrange.chunks.tuning cimport ENTRIES_PER_MARK, MARKS_PER_TURN
from keyrange.keyfile.bytes cimport Slice, after, bytes_of, compare, compare_prefix, slice_of, u8, u32
from keyrange.keyfile.cursor cimport Cursor
from keyrange.layers.deadspans cimport is_within, step_on
from keyrange.layers.layer cimport Layer
from keyrange.layers.loggedtable cimport MemtableLayer
from keyrange.log.frame cimport DELETE_RANGE, PUT, key_of, kind_of

from keyrange.chunks.chunk import open_chunk
from keyrange.chunks.keys import CHUNKS, FLAG, LIST, LOOSE, MARKS, read_list
from keyrange.host.patience import let_others_run

cdef Slice list_key = slice_of(LIST), first_mark = slice_of(MARKS), past_marks = slice_of(CHUNKS)


@cython.final
cdef class ChunkSet:
    """`version` is the stored list, or None if the index has never had one. Then all its entries are loose.

    Otherwise only marked records have loose entries. `marks` counts a record that was marked twice as two.
    """

    cdef readonly bytes version
    cdef readonly list chunks
    cdef readonly size_t marks
    cdef readonly bint has_loose
    cdef public size_t searches  # How many have used it. Any write that leaves a mark makes a new set.

    def __init__(self, bytes version, list chunks not None, size_t marks):
        self.version, self.chunks, self.marks, self.has_loose = version, chunks, marks, version is None or marks > 0

    cdef ChunkSet with_marks(self, Layer entries, list ids):
        if not ids:
            return self
        chunks = [(<Chunk>chunk).without(entries, ids) for chunk in self.chunks]
        return ChunkSet(self.version, chunks, self.marks + len(ids))


cdef ChunkSet UNCHUNKED = ChunkSet(None, [], 0)


cpdef ChunkSet chunks_of(Layer entries):
    if entries is None:
        return UNCHUNKED
    if entries.chunks is None:
        entries.chunks = caught_up(<MemtableLayer>entries) if type(entries) is MemtableLayer else read_afresh(entries)
    return <ChunkSet>entries.chunks


cdef ChunkSet caught_up(MemtableLayer entries):
    cdef ChunkSet known = entries.logged.chunks
    cdef u32 bound = entries.logged.chunks_bound
    if entries.bound == 0:
        return chunks_of(entries.below)
    if known is None or bound > entries.bound:
        # The layers below may have many marks that this one's range deletes hide.
        known, bound = chunks_of(entries.below) if entries.masks is None else None, 0
    cdef list ids = None
    if known is not None and entries.bound - bound <= ENTRIES_PER_MARK * (known.marks + MARKS_PER_TURN):
        ids = marks_since(entries, bound, known.chunks)
    if ids is None or len(ids) > MARKS_PER_TURN:
        known = read_afresh(entries)
    elif known is not UNCHUNKED:
        known = known.with_marks(entries, ids)
    if entries.bound >= entries.logged.chunks_bound:
        replaced, entries.logged.chunks, entries.logged.chunks_bound = entries.logged.chunks, known, entries.bound
        del replaced
    return known


cdef list marks_since(MemtableLayer entries, u32 bound, list chunks):
    """The ids that the memtable's entries from `bound` on have marked. None if those have changed the chunks too."""
    cdef list ids = []
    cdef const u8* operation
    cdef u32 entry
    for entry in range(bound, entries.bound):
        operation = entries.memtable.entries[entry].operation
        if kind_of(operation) >= DELETE_RANGE or compare(key_of(operation), list_key) == 0:
            return None
        if compare_prefix(key_of(operation), first_mark) == 0:
            if kind_of(operation) != PUT:
                return None
            ids.append(bytes_of(after(key_of(operation), first_mark.size)))
        elif compare(key_of(operation), past_marks) >= 0:
            for chunk in chunks:
                if compare_prefix(key_of(operation), slice_of((<Chunk>chunk).start)) == 0:
                    return None
    return ids


cdef ChunkSet read_afresh(Layer entries):
    cdef bytes version = entries.get(LIST)
    if version is None:
        return UNCHUNKED
    cdef ChunkSet found = ChunkSet(version, [open_chunk(entries, listed) for listed in read_list(version)], 0)
    cdef list ids = []
    for id in marked_ids(entries):
        ids.append(id)
        if len(ids) == MARKS_PER_TURN:
            found, ids = found.with_marks(entries, ids), []
            let_others_run()
    return found.with_marks(entries, ids)


cdef bint at_mark(Layer entries, Cursor cursor) except -1:
    """Moves past tombstones. False once there are no more marks."""
    while is_within(cursor, past_marks) and cursor.deleted:
        step_on(entries, cursor, past_marks)
    return is_within(cursor, past_marks)


cdef Cursor from_first_mark(Layer entries):
    cdef Cursor cursor = entries.merged(False)
    cursor.seek(first_mark)
    return cursor


def marked_ids(Layer entries not None):
    """Yields them in order."""
    cdef Cursor cursor = from_first_mark(entries)
    while at_mark(entries, cursor):
        yield bytes_of(after(cursor.key, first_mark.size))
        cursor.step()


def changed_marks(Layer earlier not None, Layer later not None, size_t most):
    """(id, value) of the marks that are new or different in `later`. None if there are more than `most`."""
    cdef Cursor old = from_first_mark(earlier), new = from_first_mark(later)
    cdef list changed = []
    cdef size_t compared = 0
    while at_mark(later, new):
        compared += 1
        if compared % MARKS_PER_TURN == 0:
            let_others_run()
        while at_mark(earlier, old) and compare(old.key, new.key) < 0:
            old.step()
        if not (old.valid and compare(old.key, new.key) == 0 and compare(old.value, new.value) == 0):
            if <size_t>len(changed) == most:
                return None
            changed.append((bytes_of(after(new.key, first_mark.size)), bytes_of(new.value)))
        new.step()
    return changed


def charged_bytes(Layer entries not None):
    """What a collection's member counts for in its tenant's usage, or None if that is simply its rows.

    A chunked index counts as it would with loose entries alone. So usage does not depend on when chunks are made, on
    which the replicas of a cluster would disagree.
    """
    if entries.get(FLAG) is None:
        return None
    cdef ChunkSet found = chunks_of(entries)
    return sum([chunk.charge for chunk in found.chunks]) + (entries.totals(*LOOSE)[1] if found.has_loose else 0)
