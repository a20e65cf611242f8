"""A change of columns whose call has failed takes no data with it, and holds no later write to its limits."""

from contextlib import ExitStack
from pathlib import Path

import pytest
from children import behind_a_stopped_writer, in_child
from hostile import Interruption

import keyrange
from keyrange import Column
from keyrange.collections.front import backend_of
from keyrange.host import patience
from keyrange.indexing import building

COLUMNS = [Column("n", "int"), Column("title", "text", search=True), Column("note", "text", search=True)]
RECORDS = {str(n): {"n": n, "title": "t", "note": "precious"} for n in range(10)}
NEW = {"n": 0, "title": "a long title", "note": "new"}


def things_in(store):
    return store.tenant("acme").collection("c")


@pytest.fixture
def things(store):
    collection = store.tenant("acme").create_collection("c", COLUMNS)
    collection.load(RECORDS)
    return collection


def give_up(path, change, error=keyrange.UnavailableError):
    """In a process that never gets to undo it, as behind a stopped writer."""

    def fail():
        raise error("halfway")

    def attempt():
        building.give_way, building.tidy_up = fail, lambda _: False
        building.Builder.resume = lambda _: None
        with keyrange.open(path) as store:
            with pytest.raises(error):
                change(things_in(store))
            assert backend_of(things_in(store)).schema().definition.pending is not None

    in_child(attempt)


def settled(collection):
    """Every change first deals with the one that was left pending."""
    collection.reindex()
    return collection.columns, dict(collection.scan())


@pytest.mark.parametrize("error", [keyrange.UnavailableError, KeyboardInterrupt, Interruption])
def test_it_is_undone_whatever_ended_the_call(store, things, error):
    give_up(store.path, lambda each: each.alter_column("n", unique=True), error)
    assert settled(things) == (COLUMNS, RECORDS)
    assert not list(Path(store.path).glob("given-up-*"))


@pytest.mark.parametrize("error", [keyrange.UnavailableError, SystemExit])
def test_no_copy_of_the_store_goes_on_to_drop_the_column(store, things, tmp_path, error):
    give_up(store.path, lambda each: each.drop_columns("note"), error)
    things.put("new", NEW)
    store.backup(tmp_path / "backup")
    store.export_tenant("acme", tmp_path / "export")
    with keyrange.open(tmp_path / "backup") as backup, keyrange.open(tmp_path / "imported") as imported:
        imported.import_tenant(tmp_path / "export")
        for each in store, backup, imported:
            assert settled(things_in(each)) == (COLUMNS, RECORDS | {"new": NEW})
            assert things_in(each).count("precious") == len(RECORDS) and each.verify().problems == []


WRITES = {
    "put": lambda _, things: things.put("0", NEW | {"n": 1}),
    "put_many": lambda _, things: things.put_many({"0": NEW | {"n": 1}}),
    "load": lambda _, things: things.load({"0": NEW | {"n": 1}}),
    "update": lambda _, things: things.update("0", NEW | {"n": 1}),
    "update_where": lambda _, things: things.update_where({"n": 0}, NEW | {"n": 1}),
    "transact": lambda store, _: store.tenant("acme").transact(lambda tx: tx.collection("c").put("0", NEW | {"n": 1})),
}


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize(("column", "limit"), [("n", {"unique": True}), ("title", {"max_length": 1})])
def test_a_handle_that_was_open_already_is_not_held_to_its_limits(store, things, column, limit, write):
    give_up(store.path, lambda each: each.alter_column(column, **limit))
    WRITES[write](store, things)
    assert things.get("0") == NEW | {"n": 1}
    assert things.columns == COLUMNS and store.verify().problems == []


@pytest.mark.parametrize("stuck", range(3))
def test_a_spread_collection_drops_a_column_nowhere_if_one_shard_is_stuck(folder, stuck):
    with keyrange.open_sharded(folder, shards=3) as store:
        store.tenant("acme").create_collection("c", COLUMNS, spread=True).put_many(RECORDS)
        shard = sorted(Path(folder).glob("**/shard*/**/Table.meta"))[stuck].parent
        with (
            keyrange.open_sharded(folder, timeout=0.5) as impatient,
            behind_a_stopped_writer(shard),
            pytest.raises(keyrange.UnavailableError),
        ):
            things_in(impatient).drop_columns("note")
        assert dict(things_in(store).scan()) == RECORDS


def test_a_refused_change_that_could_not_be_undone_at_once_never_comes_into_force(store, things, monkeypatch):
    def advance_behind_a_stopped_writer(*given):
        stopped.enter_context(behind_a_stopped_writer(store.path))
        return advance(*given)

    things.put("twin", NEW)
    advance = building.changes.advance
    monkeypatch.setattr(patience, "CLOSING_SECONDS", 0.05)
    with keyrange.open(store.path, timeout=0.5) as impatient, ExitStack() as stopped, monkeypatch.context() as patch:
        patch.setattr(building.changes, "advance", advance_behind_a_stopped_writer)
        with pytest.raises(keyrange.UniqueError):
            things_in(impatient).alter_column("n", unique=True)
    things.delete("twin")
    assert settled(things) == (COLUMNS, RECORDS)


def test_a_drop_goes_on_when_its_tenant_is_moved_and_opened_meanwhile(folder, tmp_path, monkeypatch):
    def move_and_open(other):
        other.reshard(2)
        backend_of(other.tenant(name).collection("c"))._builder.resume()

    with keyrange.open_sharded(tmp_path / "probe", shards=2) as probe:
        name = next(each for each in "abcdefgh" if probe.shard_of(each) == 1)
    with keyrange.open_sharded(folder, shards=1) as store, keyrange.open_sharded(folder) as other:
        things, waiting = store.tenant(name).create_collection("c", COLUMNS), [other]
        things.load(RECORDS)
        monkeypatch.setattr(building, "give_way", lambda: waiting and move_and_open(waiting.pop()))
        things.drop_columns("note")
        assert store.shard_of(name) == 1 and things.columns == COLUMNS[:2]


def test_a_spread_collection_drops_a_column_nowhere_if_one_shard_would_refuse(folder):
    with keyrange.open_sharded(folder, shards=3) as store:
        things = store.tenant("acme").create_collection("c", COLUMNS, spread=True)
        things.alter_column("title", max_length=1)
        things.put_many(RECORDS)
        with backend_of(things)._held() as placement:
            # As an alter_column that was cut off leaves it.
            loosened = keyrange.Collection(placement.parts[1])
            loosened.alter_column("title", max_length=50)
            loosened.update(next(loosened.scan())[0], {"title": "longer"})
        with pytest.raises(keyrange.InvalidInputError, match="title"):
            things.drop_columns("note")
        assert [record["note"] for _, record in things.scan()] == ["precious"] * len(RECORDS)
