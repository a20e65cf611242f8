"""What searches have worked out from chunks, kept in memory. A chunk never changes, so none of it goes stale.

A chunk's own `memo` would not do: that is lost with every flush, and a vocabulary takes many milliseconds to make.
"""

from collections.abc import Iterable

from keyrange.search.tuning import KEPT_BYTES

# The names of the chunks that it was made from, and the prefix whose union it is, or None for their vocabulary.
Key = tuple[tuple[bytes, ...], bytes | None]
# About what Python needs to hold one value, and one index's.
VALUE_COST, INDEX_COST = 300, 500
# The indexes' sizes are added up again each time that this many bytes have come.
BYTES_PER_CHECK = KEPT_BYTES // 16


class KeptOfIndex:
    def __init__(self) -> None:
        self.values: dict[Key, bytes] = {}
        # The builder of the last vocabulary whose search timed out.
        self.unfinished: dict[Key, object] = {}
        self.size, self._names = INDEX_COST, frozenset[bytes]()

    def keep(self, key: Key, value: bytes, chunk_names: Iterable[bytes]) -> None:
        """`chunk_names` are those of all the index's chunks. What was made from any others is let go."""
        if (names := frozenset(chunk_names)) != self._names:
            values = {key: each for key, each in self.values.copy().items() if names.issuperset(key[0])}
            self.size = INDEX_COST + sum(len(each) + VALUE_COST for each in values.values())
            self.values, self._names = values, names
        self.values[key] = value
        self.size += len(value) + VALUE_COST
        _make_room(len(value) + VALUE_COST + INDEX_COST)


# By the ids of the indexes' tables, with the one used last at the end.
_indexes: dict[int, KeptOfIndex] = {}
_unchecked = 0


def kept_of(table_id: int) -> KeptOfIndex:
    kept = _indexes.pop(table_id, None)
    if kept is None:
        kept = KeptOfIndex()
        _make_room(INDEX_COST)
    _indexes[table_id] = kept
    return kept


def _make_room(added: int) -> None:
    """The index used last keeps all that it has, or each of its searches would start from nothing."""
    global _unchecked
    if (_unchecked := _unchecked + added) < BYTES_PER_CHECK:
        return
    _unchecked = total = 0
    for table_id, kept in list(_indexes.copy().items())[-2::-1]:
        if (total := total + kept.size) > KEPT_BYTES:
            _indexes.pop(table_id, None)
