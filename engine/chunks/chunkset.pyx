"""An index's chunks as some layers have them: those of its list, less the records that are marked.

Looking every mark up in every chunk would cost each search after a write more than the search itself. So the layers
keep the result, and a later layer starts from an earlier one's and applies only the marks in between.
"""

cimport cython
from libc.stdlib cimport free
from libc.string cimport memset

from keyrange.chunks.chunk cimport Chunk
from keyrange.chunks.tuning cimport ENTRIES_PER_MARK, MARKS_PER_TURN
from keyrange.chunks.unsorted cimport split_rows
from keyrange.keyfile.bytes cimport Buffer, Slice, after, bytes_of, compare, compare_prefix, extend, slice_of, u8, u32
from keyrange.keyfile.cursor cimport Cursor
from keyrange.layers.deadspans cimport is_within, step_on
from keyrange.layers.layer cimport Layer
from keyrange.layers.loggedtable cimport MemtableLayer
from keyrange.log.frame cimport DELETE_RANGE, PUT, key_of, kind_of

from keyrange.chunks.chunk import open_chunk
from keyrange.chunks.keys import BEFORE_ID, CHUNKS, FLAG, LIST, MARKS, MOVES, read_list
from keyrange.chunks.unsorted import live_rows, loose_bytes
from keyrange.host.patience import let_others_run

cdef Slice list_key = slice_of(LIST), first_mark = slice_of(MARKS), first_move = slice_of(MOVES)
cdef Slice past_marks = slice_of(CHUNKS)


@cython.final
cdef class ChunkSet:
    """`version` is the stored list, or None if the index has never had one. Then all its entries are loose.

    Otherwise only marked records have loose entries. `marks` counts moves too, and may count a record more than once.
    """

    cdef readonly bytes version
    cdef readonly list chunks
    cdef readonly size_t marks
    cdef readonly bint has_loose
    cdef public size_t searches  # How many have used it. Any write that leaves a mark makes a new set.

    def __init__(self, bytes version, list chunks not None, size_t marks, bint has_loose):
        self.version, self.chunks, self.marks, self.has_loose = version, chunks, marks, has_loose

    cdef ChunkSet with_marks(self, Layer entries, list keys):
        cdef list chunks = self.chunks, marked = [], moved = []
        if not keys:
            return self
        for key in keys:
            (moved if (<bytes>key).startswith(MOVES) else marked).append(key[BEFORE_ID:])
        if marked:
            chunks = [chunk.without(entries, marked) for chunk in chunks]
        if moved:
            chunks = [chunk.without(entries, moved, True) for chunk in chunks]
        return ChunkSet(self.version, chunks, self.marks + len(keys), self.has_loose or len(marked) > 0)

    cdef int note(self, Layer entries, Slice key, size_t* starts) except -1:
        """Applies a mark or a move, to a set that no other thread has yet. `starts` are for `Chunk.number_of`."""
        cdef bint is_move = compare(key, first_move) >= 0
        cdef ssize_t number
        cdef size_t place
        cdef Chunk chunk
        for place in range(len(self.chunks)):
            chunk = <Chunk>self.chunks[place]
            chunk.open_ids(entries)
            number = chunk.number_of(after(key, min(key.size, first_mark.size)), starts + place)
            if number >= 0:
                chunk.note(entries, number, is_move)
        self.marks, self.has_loose = self.marks + 1, self.has_loose or not is_move
        if self.marks % MARKS_PER_TURN == 0:
            let_others_run()
        return 0


cdef ChunkSet UNCHUNKED = ChunkSet(None, [], 0, True)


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
    cdef list keys = None
    if known is not None and entries.bound - bound <= ENTRIES_PER_MARK * (known.marks + MARKS_PER_TURN):
        keys = marks_since(entries, bound, known.chunks)
    if keys is None or len(keys) > MARKS_PER_TURN:
        known = read_afresh(entries)
    elif known is not UNCHUNKED:
        known = known.with_marks(entries, keys)
    if entries.bound >= entries.logged.chunks_bound:
        replaced, entries.logged.chunks, entries.logged.chunks_bound = entries.logged.chunks, known, entries.bound
        del replaced
    return known


cdef list marks_since(MemtableLayer entries, u32 bound, list chunks):
    """The keys of the marks and moves among the entries from `bound` on. None if those have changed the chunks too."""
    cdef list keys = []
    cdef const u8* operation
    cdef u32 entry
    for entry in range(bound, entries.bound):
        operation = entries.memtable.entries[entry].operation
        if kind_of(operation) >= DELETE_RANGE or compare(key_of(operation), list_key) == 0:
            return None
        if compare(key_of(operation), first_mark) < 0:
            continue
        if compare(key_of(operation), past_marks) < 0:
            if kind_of(operation) != PUT:
                return None
            keys.append(bytes_of(key_of(operation)))
            continue
        for chunk in chunks:
            if compare_prefix(key_of(operation), slice_of((<Chunk>chunk).start)) == 0:
                return None
    return keys


cdef ChunkSet read_afresh(Layer entries):
    cdef bytes version = entries.get(LIST)
    if version is None:
        return UNCHUNKED
    cdef ChunkSet found = ChunkSet(version, [open_chunk(entries, listed) for listed in read_list(version)], 0, False)
    cdef Buffer starts = Buffer(NULL, 0, 0)
    cdef Cursor cursor
    cdef Layer stored
    cdef dict recent
    recent, stored = split_rows(entries, MARKS, CHUNKS)
    try:
        memset(extend(&starts, len(found.chunks) * sizeof(size_t)), 0, len(found.chunks) * sizeof(size_t))
        for key in sorted(recent):
            if recent[key] is not None:
                found.note(entries, slice_of(<bytes>key), <size_t*>starts.data)
        if stored is not None:
            has_deletions = None in recent.values()
            cursor = stored.merged(False)
            cursor.seek(first_mark)
            while is_within(cursor, past_marks):
                if not (cursor.deleted or (has_deletions and bytes_of(cursor.key) in recent)):
                    found.note(entries, cursor.key, <size_t*>starts.data)
                step_on(stored, cursor, past_marks)
    finally:
        free(starts.data)
    return found


def marked_ids(Layer entries not None, bint moved=False):
    """Yields those of the marks, or of the moves, in order."""
    start = MOVES if moved else MARKS
    for key, _ in live_rows(entries, MARKS, CHUNKS):
        if key.startswith(start):
            yield key[BEFORE_ID:]


def charged_bytes(Layer entries not None):
    """What a collection's member counts for in its tenant's usage, or None if that is simply its rows.

    A chunked index counts as it would with loose entries alone. So usage does not depend on when chunks are made, on
    which the replicas of a cluster would disagree.
    """
    if entries.get(FLAG) is None:
        return None
    cdef ChunkSet found = chunks_of(entries)
    return sum([chunk.charge for chunk in found.chunks]) + (loose_bytes(entries) if found.has_loose else 0)
