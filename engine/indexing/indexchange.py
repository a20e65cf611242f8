"""Working out the entries that a write adds to one index and removes from it."""

from keyrange.chunks.keys import FLAG, LIST, MARKS, MOVES, Rows
from keyrange.chunks.tuning import MARKS_PER_LOOK
from keyrange.layers.layer import Layer
from keyrange.records.reading import Reading
from keyrange.search.contract import ChunkedIndex, Index


class IndexChange:
    """Turns changes of records into rows of the index. `records` and `size` are what they add to its counter."""

    __slots__ = "_index", "_stored", "asks_for_chunks", "records", "size"

    def __init__(self, index: Index, stored: Layer | None) -> None:
        """`stored` is the index's layers if it is still being built, when an old record may have no entries yet."""
        self._index, self._stored, self.asks_for_chunks = index, stored, False
        self.records = self.size = 0

    def rows(self, id: bytes, old: bytes | None, new: bytes | None) -> Rows:
        before = [] if old is None else self._index.entries(id, old)
        after = [] if new is None else self._index.entries(id, new)
        if before == after and self._stored is None:
            return []
        if before and self._stored is not None and self._stored.get(before[0]) is None:
            before = []
        self.count(before, after)
        if not before:
            return [(entry, b"") for entry in after]
        kept = set(before).intersection(after)
        gone: Rows = [(entry, None) for entry in before if entry not in kept]
        return gone + [(entry, b"") for entry in after if entry not in kept]

    def count(self, before: list[bytes], after: list[bytes]) -> None:
        if (size_in := self._index.size_in) is not None:
            self.records += bool(after) - bool(before)
            self.size += (size_in(after[0]) if after else 0) - (size_in(before[0]) if before else 0)


class MarkingChange(IndexChange):
    """For a chunked index. Its rows must be right even if the old record goes into a chunk before they are committed.

    So a changed record always gets a mark and all its loose entries. A mark has the record's digest, by which whoever
    makes a chunk can tell that the record has changed again; it is empty once the index has nothing of the record.
    If only its point has changed, it gets just a move.
    """

    __slots__ = "_entries", "_is_flagged"
    _index: ChunkedIndex

    def __init__(self, index: ChunkedIndex, entries: Layer) -> None:
        self._index, self._entries, self._is_flagged, self.asks_for_chunks = index, entries, False, False
        self.records = self.size = 0

    def rows(self, id: bytes, old: bytes | None, new: bytes | None) -> Rows:
        index, entries = self._index, self._entries
        digest = 0 if new is None else index.digest(new)
        place = 0 if new is None else index.place_digest(new)
        if digest != (0 if old is None else index.digest(old)):
            rows = self._loose_rows(id, old, new)
            rows.append((MARKS + id, (digest ^ place).to_bytes(8) if digest else b""))
        elif digest and old is not None and place != index.place_digest(old):
            rows = [(MOVES + id, place.to_bytes(8))]
        else:
            return []
        self.asks_for_chunks |= (digest ^ place ^ hash(id)) % MARKS_PER_LOOK == 0
        if not self._is_flagged and entries.get(FLAG) is None:
            rows.append((FLAG, b""))
        self._is_flagged = True
        return rows

    def _loose_rows(self, id: bytes, old: bytes | None, new: bytes | None) -> Rows:
        before = [] if old is None else self._index.entries(id, old)
        after = [] if new is None else self._index.entries(id, new)
        self.count(before, after)
        rows: Rows = [(entry, b"") for entry in after]
        # A record that is in a chunk has no loose entries, and gets none without a write that conflicts with this one.
        if before and (self._entries.get(MARKS + id) is not None or self._entries.get(LIST) is None):
            rows += [(entry, None) for entry in set(before).difference(after)]
        return rows


def change_of(reading: Reading, index: Index) -> IndexChange:
    if not index.ready:
        # It gets no chunks until it is ready, and a write from before that conflicts with the change of the columns.
        return IndexChange(index, reading.layer(index.number))
    if isinstance(index, ChunkedIndex):
        return MarkingChange(index, reading.layer(index.number))
    return IndexChange(index, None)
