import random
import threading
from datetime import UTC, datetime

import pytest
from children import in_child, in_children

import keyrange
from keyrange import Column, ConflictError, InvalidInputError, NotFoundError, Point, ReadOnlyError, UniqueError
from keyrange.collections.front import backend_of
from keyrange.records.members import member_key

COLUMNS = [
    Column("name", "text", search=True, required=True, max_length=12),
    Column("mail", "text", unique=True),
    Column("visits", "int", default=0, index=True),
]
EVERY_TYPE = {
    "text": "é\0",
    "int": -(2**63),
    "float": 0.1,
    "bool": False,
    "timestamp": datetime(1, 1, 2, 3, 4, 5, 6, tzinfo=UTC),
    "bytes": b"\0\xff",
    "tags": ["b", "a"],
    "json": {"a": [1, None, {"b": 2.5}]},
    "point": Point(lat=-90, lon=180),
    "shape": {"type": "LineString", "coordinates": [[0.0, 0.0], [1.0, 1.0]]},
    "vector": [0.5, -2.0],
}


@pytest.fixture
def people(acme):
    return acme.create_collection("people", COLUMNS)


def test_every_type_reads_back(acme):
    columns = [Column(type, type, dims=2 if type == "vector" else None) for type in EVERY_TYPE]
    things = acme.create_collection("things", columns)
    things.put_many({"full": EVERY_TYPE, "empty": {}})
    assert things.get_many(["full", "none", "empty"]) == [EVERY_TYPE, None, dict.fromkeys(EVERY_TYPE)]
    assert acme.collection("things").columns == columns
    for type, value in EVERY_TYPE.items():
        assert [id for id, _ in things.scan({type: {"eq": value}})] == ["full"]


@pytest.mark.parametrize(
    "record",
    [{}, {"name": None}, {"name": "x" * 13}, {"name": 5}, {"name": "\ud800"}, {"name": "a", "age": 1}]
    + [{"name": "a", "visits": wrong} for wrong in (1.5, True, "1", 2**63)],
    ids=ascii,
)
def test_a_record_that_does_not_fit_changes_nothing(people, record):
    for write in people.put_many, people.load:
        with pytest.raises(InvalidInputError, match="'bad'"):
            write({"good": {"name": "Ada"}, "bad": record})
    assert len(people) == 0


def test_updates_keep_the_other_columns(people):
    people.put("ada", {"name": "Ada"})
    people.update("ada", {"mail": "a@example.org"})
    assert people.get("ada") == {"name": "Ada", "mail": "a@example.org", "visits": 0}
    with pytest.raises(NotFoundError):
        people.update("bob", {"visits": 1})
    assert (people.delete("ada"), people.delete("ada"), "ada" in people) == (True, False, False)


def test_a_collection_is_created_once_and_dropped_for_good(acme, people):
    people.put("ada", {"name": "Ada"})
    assert len(acme.create_collection("people", COLUMNS, exist_ok=True)) == 1
    assert (acme.collections(), acme.tables(), acme.usage().records) == (["people"], [], 1)
    for columns, exist_ok in (COLUMNS, False), (COLUMNS[:2], True):
        with pytest.raises(InvalidInputError):
            acme.create_collection("people", columns, exist_ok=exist_ok)
    acme.drop_collection("people")
    with pytest.raises(NotFoundError):
        acme.collection("people")
    assert len(acme.create_collection("people", COLUMNS)) == 0
    with pytest.raises(NotFoundError):
        people.get("ada")


def test_a_unique_value_has_one_holder(people):
    long = "m" * 400
    people.put_many(
        {id: {"name": id, "mail": mail} for id, mail in [("a", long + "1"), ("b", long + "2"), ("c", None)]}
    )
    for write in people.put_many, people.load:
        with pytest.raises(UniqueError):
            write({"d": {"name": "d", "mail": long + "1"}})
        with pytest.raises(UniqueError):
            write({"d": {"name": "d", "mail": "x"}, "e": {"name": "e", "mail": "x"}})
        write({"a": people.get("b"), "b": people.get("a"), "f": {"name": "f"}})
    assert [id for id, _ in people.scan()] == ["a", "b", "c", "f"]


def test_updates_in_any_order_leave_the_newest(people):
    chance = random.Random(0)
    for trial in range(6):
        id, updates = str(trial), [(version, chance.random() < 0.4) for version in range(5)]
        newest = -1
        for version, deletes in chance.sample(updates * 2, 10):
            record = {"name": "a", "visits": version}
            applied = people.delete(id, version) if deletes else people.put(id, record, source_version=version)
            assert applied == (version > newest)
            newest = max(newest, version)
        assert (people.get(id) or {}).get("visits") == (None if updates[-1][1] else 4)
        people.put(id, {"name": "unversioned"})
        people.delete(id)
        assert people.source_version(id) == 4


def test_racing_writers_never_see_a_conflict_and_keep_the_indexes(store):
    people = store.tenant("acme").create_collection("people", COLUMNS)

    def write(seed):
        chance = random.Random(seed)
        for number in range(150):
            id = str(chance.randrange(8))
            try:
                people.put(id, {"name": "x " * chance.randint(1, 5), "mail": str(chance.randrange(12))})
                if number % 50 == 0:
                    people.load({f"{seed} {number}": {"name": "loaded x"}, id: {"name": "x"}})
            except UniqueError:
                people.delete(id)

    in_children(4, write)
    assert people.count("loaded") >= 4 and people.count("x") == len(people)


def test_a_search_in_a_transaction_conflicts_with_a_new_match(store):
    acme = store.tenant("acme")
    people = acme.create_collection("people", COLUMNS)
    with pytest.raises(ConflictError), acme.transaction() as tx:
        if not tx.collection("people").search("ada"):
            tx.collection("people").put("first", {"name": "Ada"})
        people.put("second", {"name": "Ada"})
    with acme.snapshot() as view, pytest.raises(ReadOnlyError):
        view.collection("people").delete("second")
    assert [hit.id for hit in people.search("ada")] == ["second"]


def test_columns_change_on_a_filled_collection(people):
    people.put_many({f"{n:04}": {"name": f"n{n % 3}", "visits": n} for n in range(1200)})
    people.add_column(Column("city", "text", default="Rome", search=True, index=True))
    people.put("new", {"name": "n0", "city": "Oslo"})
    assert (people.count("rome n0"), people.count(where={"city": "Oslo"})) == (400, 1)
    people.alter_column("city", default="Bern", search=False)
    assert (people.get("0001")["city"], people.count("rome")) == ("Rome", 0)
    people.drop_columns("city", "mail")
    people.add_column(Column("city", "int"))
    assert people.get("new") == {"name": "n0", "visits": 0, "city": None}
    for refused, change in (
        (UniqueError, lambda: people.alter_column("name", unique=True)),
        (InvalidInputError, lambda: people.alter_column("name", max_length=1)),
        (InvalidInputError, lambda: people.alter_column("name", type="int")),
        (InvalidInputError, lambda: people.add_column(Column("age", "int", required=True))),
        (InvalidInputError, lambda: people.drop_columns("visits", "colour")),
    ):
        with pytest.raises(refused):
            change()
    assert people.columns == [COLUMNS[0], COLUMNS[2], Column("city", "int")]


def test_an_index_being_built_takes_writes(store):
    notes = store.tenant("acme").create_collection("notes", [Column("text", "text")])
    notes.load((f"{n:05}", {"text": "old word"}) for n in range(6000))
    builder = threading.Thread(target=notes.alter_column, args=["text"], kwargs={"search": True, "index": True})
    chance, changed = random.Random(0), set()
    builder.start()
    while builder.is_alive() or not changed:
        changed.add(id := f"{chance.randrange(6000):05}")
        notes.put(id, {"text": "new word"})
    assert {hit.id for hit in notes.search("new", limit=None)} == changed and notes.count("word") == 6000


def test_a_build_outlives_its_process(store, monkeypatch):
    acme = store.tenant("acme")
    acme.create_collection("notes", [Column("size", "int")]).load((str(n), {"size": n}) for n in range(3500))

    def die_halfway():
        calls, advance = [], keyrange.indexing.changes.advance

        def counted(*arguments, **named):
            calls.append(1)
            if len(calls) == 3:
                raise SystemExit
            return advance(*arguments, **named)

        monkeypatch.setattr(keyrange.indexing.changes, "advance", counted)
        with pytest.raises(SystemExit):
            acme.collection("notes").alter_column("size", index=True)

    in_child(die_halfway)
    with keyrange.open(store.path, readonly=True) as reader:
        assert reader.tenant("acme").collection("notes").explain(where={"size": 7})["driver"] == "scan"
        assert reader.verify().problems == []
    notes = acme.collection("notes")
    store._engine.upkeep.wait()
    assert notes.explain(where={"size": 7})["driver"] == "index" and notes.count(where={"size": {"gte": 7}}) == 3493


@pytest.mark.parametrize(("fault", "message"), [("missing", "lacks entries"), ("stray", "match no record")])
def test_verify_compares_records_and_indexes_both_ways(store, fault, message):
    acme = store.tenant("acme")
    notes = acme.create_collection("notes", [Column("size", "int", index=True)])
    notes.put_many({"a": {"size": 1}, "b": {"size": 2}})
    index = acme._scope.find(member_key(backend_of(notes).start, 3))
    entry = next(iter(index))
    index.delete(entry) if fault == "missing" else index.put(entry + b"ghost", b"")
    (problem,) = store.verify().problems
    assert message in problem.message and problem.tenant == "acme"
    notes.reindex()


def test_a_build_gets_past_a_writer_that_spoils_every_large_step(store, monkeypatch):
    notes = store.tenant("acme").create_collection("notes", [Column("size", "int")])
    notes.load((f"{n:03}", {"size": n}) for n in range(300))
    advance, sizes = keyrange.indexing.changes.advance, []

    def disturbed(writing, change, most):
        sizes.append(most)
        assert len(sizes) < 100
        if most > 50:
            notes.update_where({}, {"size": len(sizes)})
        return advance(writing, change, most)

    monkeypatch.setattr(keyrange.indexing.changes, "advance", disturbed)
    notes.alter_column("size", index=True)
    assert notes.explain(order_by="size")["driver"] == "index"


@pytest.mark.parametrize(
    "changes", [{"note": "new"}, {"note": None}, {"size": 2}, {"name": "other", "note": "new"}, {}]
)
def test_an_update_keeps_the_other_columns_and_every_index(store, changes):
    columns = [
        Column("name", "text", search=True),
        Column("size", "int", index=True),
        Column("note", "text", default="none"),
        Column("gone", "text"),
        Column("tags", "tags"),
        Column("meaning", "vector", dims=2),
    ]
    things = store.tenant("acme").create_collection("things", columns)
    things.put("a", {"name": "first", "size": 1, "note": "old", "gone": "x", "tags": ["b", "a"], "meaning": [0.1, 1]})
    things.drop_columns("gone")
    things.add_column(Column("later", "int", default=5, index=True))
    expected = things.get("a") | changes
    things.update("a", changes)
    assert things.get("a") == expected
    assert things.count(expected["name"], where={"size": expected["size"], "later": 5}) == 1
    for id in "a", "missing":
        for error, bad in (keyrange.InvalidInputError, {"note": 1}), (keyrange.InvalidInputError, {"gone": "y"}):
            with pytest.raises(error):
                things.update(id, bad)
        with pytest.raises(TypeError, match="changes must be a dict"):
            things.update(id, ["note"])
