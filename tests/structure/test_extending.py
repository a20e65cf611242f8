"""The ways to extend keyrange that docs/architecture.md describes, each tried with no more than it says is needed."""

from collections import namedtuple

import pytest

import keyrange
from keyrange import Column
from keyrange.search import arguments, kinds
from keyrange.search.arguments import Conditions, from_listed, listed
from keyrange.search.contract import AccessPath, Clause, Index, IndexKind
from keyrange.search.values.filters import Asking
from keyrange.search.values.walk import walk_values


class ReversedIndex(Index):
    """Files a text column named `ending` backwards, to find values by their ends."""

    kind = "reversed"

    def __init__(self, plan, columns, fills, ready):
        super().__init__(plan, columns, fills, ready)
        decode = keyrange.records.decoder.Decoder([(self.columns[0], "", self.types[0])], fills)
        self.text_of = lambda stored: decode(stored)[""] or ""
        self.entries = lambda id, stored: [self.text_of(stored)[::-1].encode() + b"\0\0" + id]

    @classmethod
    def wanted(cls, columns):
        return (((number,), False) for number, column in columns.items() if column.name == "ending")


class EndsWith(Clause, AccessPath):
    driver = "reversed"

    def __init__(self, reading, index, end):
        self.index, self.end, self.entries = index, end, reading.layer(index.number)
        self.bounds = end[::-1].encode(), end[::-1].encode() + b"\xff"

    def criterion(self, weights):
        return Asking(lambda stored: self.index.text_of(stored).endswith(self.end))

    def paths(self, ranks):
        return [self]

    def estimate(self):
        return self.entries.estimate(*self.bounds)

    def walk(self, sieve):
        walk_values(sieve, self.entries.first(), self.index.types[0], [self.bounds], False, False)


class ReversedKind(IndexKind):
    index_types = (ReversedIndex,)

    def clause(self, reading, conditions):
        # It borrows an argument that means nothing without a vector.
        end = conditions.vector_column
        return None if end is None else EndsWith(reading, next(iter(self.indexes.values())), end)


def test_a_kind_of_index_needs_only_to_be_listed(folder, monkeypatch):
    monkeypatch.setattr(kinds, "KINDS", [*kinds.KINDS, ReversedKind])
    monkeypatch.setitem(kinds.INDEX_TYPES, "reversed", ReversedIndex)
    with keyrange.open(folder, sync=False) as store:
        files = store.tenant("acme").create_collection("files", [Column("ending", "text"), Column("size", "int")])
        files.load((str(number), {"ending": f"{number}.txt", "size": number}) for number in range(1000))
        files.put_many({"a": {"ending": "a.png", "size": 1}, "b": {"ending": "b.png", "size": 9}})
        files.update("7", {"ending": "7.png"})
        files.reindex()
        asked = {"vector_column": ".png", "where": {"size": {"gt": 5}}}
        assert [hit.id for hit in files.search(**asked)] == ["7", "b"]
        assert files.explain(**asked)["driver"] == "reversed"
        assert store.verify().problems == []

        # A release without the kind must not write records and leave its index behind.
        monkeypatch.undo()
        kinds.indexes_of.cache_clear()
        with pytest.raises(keyrange.StorageError, match="kind of index 'reversed' is from a later release"):
            files.put("c", {})


def test_a_new_search_argument_shows_only_where_it_is_used(monkeypatch):
    later = namedtuple("Later", [*Conditions._fields, "typos"], defaults=[*Conditions(), False])
    monkeypatch.setitem(arguments.BY_POSITION, later, arguments.BY_POSITION[Conditions])
    as_released = ["tea", "all", *[None] * 8]
    assert listed(later("tea")) == listed(Conditions("tea")) == as_released
    assert from_listed(later, as_released) == later("tea")

    sent = listed(later("tea", typos=True))
    assert sent == [*as_released, {"typos": True}] and from_listed(later, sent).typos
    with pytest.raises(keyrange.StorageError, match="'typos' is from a later release"):
        from_listed(Conditions, sent)
