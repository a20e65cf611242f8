"""The ways to add to keyrange that docs/architecture.md describes."""

import inspect
from collections import namedtuple

import pytest

import keyrange
from keyrange import Column
from keyrange.cluster.node.operations import listing, writes
from keyrange.cluster.node.state import State
from keyrange.cluster.protocol import END, Message
from keyrange.collections.backend import RecordCall, Routing
from keyrange.collections.front import backend_of
from keyrange.collections.local import LocalBackend
from keyrange.meta.names import tenant_prefix
from keyrange.records import wire
from keyrange.search import arguments, kinds
from keyrange.search.arguments import Conditions, PageRequest, from_listed, listed
from keyrange.search.contract import AccessPath, Clause, Index, IndexKind
from keyrange.search.values.filters import Asking
from keyrange.search.values.walk import EntryForm, walk_values
from keyrange.tables.atomic import Role, atomic_call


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
        walk_values(sieve, self.entries.first(), EntryForm(self.index.types, False, False), [self.bounds])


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
    later = namedtuple("Later", [*Conditions._fields, "sounds"], defaults=[*Conditions(), False])
    monkeypatch.setitem(arguments.BY_POSITION, later, arguments.BY_POSITION[Conditions])
    as_released = ["tea", "all", *[None] * 8]
    assert listed(later("tea")) == listed(Conditions("tea")) == as_released
    assert from_listed(later, as_released) == later("tea")

    sent = listed(later("tea", sounds=True))
    assert sent == [*as_released, {"sounds": True}] and from_listed(later, sent).sounds
    with pytest.raises(keyrange.StorageError, match="'sounds' is from a later release"):
        from_listed(Conditions, sent)


def test_search_passes_each_argument_on_under_its_own_name(store, monkeypatch):
    """It fills its tuples by position, so this is what notices a field that was left out or misplaced."""
    passed = {}
    monkeypatch.setattr(
        LocalBackend, "find", lambda _, *tuples: passed.update(enumerate(tuples)) or ([], None, False, None)
    )
    collection = store.tenant("acme").create_collection("c", [])
    names = [name for name in inspect.signature(collection.search).parameters if name not in ("after", "analytics")]
    given = {name: number for number, name in enumerate(names, 1)} | {"facets": ["a"], "total": True, "highlight": True}
    collection.search(**given)
    received = dict(zip(Conditions._fields + PageRequest._fields, passed[0] + passed[1], strict=True))
    assert received == given | {"after": None, "weights": None}


def test_one_description_of_a_table_s_call_serves_a_store_and_a_node(store, tmp_path, monkeypatch):
    @atomic_call([], "increment", Role.KEY, Role.PLAIN, gives=Role.VALUE)
    def increment(table, key, by):
        table[key] = total = table.get(key, 0) + by
        return total

    counts = store.tenant("acme").table("counts", keys="str", values="msgpack")
    assert [counts._atomically(increment, "visits", 2) for _ in range(2)] == [2, 4]

    def send(operation, *arguments):
        header = wire.pack([operation, tenant_prefix("acme"), *arguments])
        return wire.unpack(node.apply(Message(END, bytes(16), 0, header).encode()).data)

    monkeypatch.setitem(listing.WRITES, "increment", writes._table_write(increment))
    node = State(str(tmp_path / "node"), "salt")
    with node.store:
        table = [b"counts", send("create_table", b"counts", 1, 1)[0]]
        assert [send("increment", table, b"visits", 2) for _ in range(2)] == [b"\x02", b"\x04"]


@pytest.mark.parametrize(
    ("routing", "first", "answer", "expected"),
    [
        (Routing.ONE_ID, ["a"], lambda local, id, scale: local.get(id)["size"] * scale, 10),
        (Routing.IDS_IN_ORDER, ["abcdef"], lambda local, ids, scale: [scale] * len(ids), [10] * 6),
        (Routing.IDS_SUMMED, ["abcdef"], lambda local, ids, scale: scale * len(ids), 60),
        (Routing.SUMMED, [], lambda local, scale: scale * local.read().count(), 60),
    ],
)
def test_a_collection_s_call_answers_alike_whole_and_spread(sharded, routing, first, answer, expected):
    first = [each if routing is Routing.ONE_ID else list(each) for each in first]
    for spread in False, True:
        things = sharded.tenant("acme").create_collection(str(spread), [Column("size", "int")], spread=spread)
        things.put_many({key: {"size": 1} for key in "abcdef"})
        assert backend_of(things).run(RecordCall("new", answer, routing, False), *first, 10) == expected
