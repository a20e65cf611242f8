"""Working out the entries that a write adds to one index and removes from it."""

from keyrange.layers.layer import Layer
from keyrange.search.contract import Index


class IndexChange:
    """Turns changes of records into rows of the index. `records` and `size` are what they add to its counter."""

    def __init__(self, index: Index, stored: Layer | None) -> None:
        """`stored` is the index's layers if it is still being built, when an old record may have no entries yet."""
        self._index, self._stored, self._size_in = index, stored, index.size_in
        self.records = self.size = 0

    def rows(self, id: bytes, old: bytes | None, new: bytes | None) -> list[tuple[bytes, bytes | None]]:
        before = [] if old is None else self._index.entries(id, old)
        after = [] if new is None else self._index.entries(id, new)
        if before == after and self._stored is None:
            return []
        if before and self._stored is not None and self._stored.get(before[0]) is None:
            before = []
        if (size_in := self._size_in) is not None:
            self.records += bool(after) - bool(before)
            self.size += (size_in(after[0]) if after else 0) - (size_in(before[0]) if before else 0)
        if not before:
            return [(entry, b"") for entry in after]
        kept = set(before).intersection(after)
        gone: list[tuple[bytes, bytes | None]] = [(entry, None) for entry in before if entry not in kept]
        return gone + [(entry, b"") for entry in after if entry not in kept]
