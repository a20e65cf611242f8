"""The shard map against the shards: in verifying, in resharding, after a power cut and in a repair."""

import os
import shutil
from pathlib import Path

import pytest
from children import eventually
from stores import flip, skip_syncs

import keyrange
from keyrange import Column
from keyrange.indexing.changes import blueprint_of, first_definition
from keyrange.keyfile import syscalls
from keyrange.shards import parts, reshard
from keyrange.shards.home import ShardMap, Shards

TENANTS = [f"t{number}" for number in range(24)]
COLUMNS = [Column("n", "int", index=True), Column("name", "text", search=True)]
RECORDS = {str(number): {"n": number, "name": "thing"} for number in range(200)}


class CutOff(Exception):
    pass


def cut_off(*_):
    raise CutOff


def take_down_any_barrier(scope):
    scope.own_barrier = scope.rules().barrier
    scope.set_rules(scope.rules()._replace(barrier=None, barred=()))


@pytest.fixture
def filled(folder):
    skip_syncs()
    with keyrange.open_sharded(folder, 2) as store:
        for name in TENANTS:
            store.tenant(name).table("t").put(b"k", name.encode())
        store.tenant("wide").create_collection("things", COLUMNS, spread=True).put_many(RECORDS)
        store.flush()
    return Path(folder)


def require_whole(folder, shards):
    with keyrange.open_sharded(folder) as store:
        assert (store.shards, store.verify().problems) == (shards, [])
        assert [store.tenant(name).table("t")[b"k"].decode() for name in TENANTS] == TENANTS
        things = store.tenant("wide").collection("things")
        assert (dict(things.scan()), things.count("thing"), len(things)) == (RECORDS, 200, 200)


def resharded(folder, shards):
    with keyrange.open_sharded(folder) as store:
        store.reshard(shards)
        store.flush()


@pytest.mark.parametrize("shards", [1, 2, 4])
@pytest.mark.parametrize("harm", ["newest segment", "all segments", "no router", "old router"])
@pytest.mark.parametrize("copies", [True, False], ids=["copies", "as version 0.1.0"])
def test_the_map_is_restored_from_the_shards(filled, tmp_path, monkeypatch, shards, harm, copies):
    if not copies:
        monkeypatch.setattr(Shards, "copy_map_to_shards", lambda _: None)
    old = shutil.copytree(filled / "router", tmp_path / "old")
    resharded(filled, shards)
    segments = sorted(filled.glob("router/*.segment"))
    for segment in {"newest segment": segments[-1:], "all segments": segments}.get(harm, ()):
        segment.unlink()
    if "router" in harm:
        shutil.rmtree(filled / "router")
    if harm == "old router":
        shutil.copytree(old, filled / "router")
    report = keyrange.repair(filled)
    assert report.lost == [] and bool(report.found) == (harm != "old router" or shards != 2)
    require_whole(filled, shards)


def test_an_old_router_is_refused_before_anything_is_read_through_it(filled, tmp_path):
    old = shutil.copytree(filled / "router", tmp_path / "old")
    resharded(filled, 4)
    shutil.rmtree(filled / "router")
    shutil.copytree(old, filled / "router")
    with keyrange.open_sharded(filled) as store, pytest.raises(keyrange.CorruptionError, match="older than its copy"):
        store.tenant("t0").tables()


def test_under_a_wrong_map_nothing_is_dropped_and_both_copies_of_a_tenant_are_kept(filled, monkeypatch):
    monkeypatch.setattr(Shards, "copy_map_to_shards", lambda _: None)
    resharded(filled, 4)
    with keyrange.open_sharded(filled) as store:
        twice = next(name for name in TENANTS if store.shard_of(name) > 1)
        secret = store.create_access_key(twice)
        store._home.set_map(ShardMap(2))
        store.tenant(twice).table("written meanwhile").put(b"k", b"v")
        assert twice in {problem.tenant for problem in store.verify().problems}
        with pytest.raises(keyrange.CorruptionError, match="nothing was moved"):
            store.reshard(3)
        store.compact()
    report = keyrange.repair(filled)
    require_whole(filled, 4)
    assert [loss.tenant for loss in report.lost] == [twice] * 2
    with keyrange.open_sharded(filled) as store:
        (export,) = Path(report.originals).glob("*.export")
        assert store.import_tenant(export, "other").table("written meanwhile")[b"k"] == b"v"
        with pytest.raises(keyrange.NotFoundError):
            store.authenticate(secret)


@pytest.mark.parametrize("is_old", [False, True], ids=["today", "as version 0.1.0"])
def test_a_tenant_that_is_dropped_amid_a_move_stays_dropped(filled, monkeypatch, is_old):
    with keyrange.open_sharded(filled) as store:
        with monkeypatch.context() as patch, pytest.raises(CutOff):
            patch.setattr(reshard, "_hand_over", cut_off)
            if is_old:
                patch.setattr(Shards, "copy_map_to_shards", lambda _: None)
            store.reshard(1)
        for prefix in store._home.engine(0).tenant_prefixes() if is_old else ():
            reshard.transact_in(store._home.engine(0), prefix, take_down_any_barrier)
        for name in TENANTS:
            store.drop_tenant(name)
        assert store.verify().problems == []
        store.reshard(1)
        assert store.tenants() == ["wide"]


def test_a_hand_over_is_synced_before_anyone_follows_it(filled, monkeypatch):
    """The resharder dies just after the hand-over, and another opening then writes to the tenant."""
    hand_over, moved = reshard.transact_in, []

    def hand_over_and_die(engine, prefix, function):
        hand_over(engine, prefix, function)
        moved.append((engine, prefix[1:].decode(), engine.control.tail))
        raise CutOff

    monkeypatch.setattr(reshard, "transact_in", hand_over_and_die)
    with keyrange.open_sharded(filled, sync=False) as resharder, keyrange.open_sharded(filled) as writer:
        with pytest.raises(CutOff):
            resharder.reshard(1)
        ((source, name, handed_over_at),) = moved
        assert source.control.synced < handed_over_at
        synced_at_writes = []
        syscalls.observe(lambda operation, *_: operation == "write" and synced_at_writes.append(source.control.synced))
        writer.tenant(name).table("t").put(b"later", b"")
        assert writer.shard_of(name) == 0 and min(synced_at_writes) >= handed_over_at


@pytest.mark.parametrize("table", ["$things/state", "$things/index 3", "$/spread things"])
@pytest.mark.parametrize("place", [0, -1])
@pytest.mark.parametrize("grown", [False, True])
def test_a_spread_collection_that_has_lost_no_record_is_whole_again(filled, table, place, grown):
    with keyrange.open_sharded(filled) as store:
        things = store.tenant("wide").collection("things")
        things.drop_columns("n")
        things.add_column(COLUMNS[0])
        things.put_many(RECORDS)
        store.reshard(4 if grown else 2)
        store.compact()
        layouts = [each for each in store.layout("wide") if each.table.startswith(table.rstrip("3"))]
        file, offset, _ = sorted(each.extents[0] for each in layouts)[place]
    flip(filled / file, offset + 20)
    assert {loss.tenant for loss in keyrange.repair(filled).lost} <= {"wide"}
    require_whole(filled, 4 if grown else 2)


@pytest.mark.parametrize("place", [0, -1])
def test_columns_that_another_part_numbers_differently_are_not_taken_for_the_lost_ones(filled, monkeypatch, place):
    texts = [Column(name, "text") for name in ("first", "public", "private")]
    with keyrange.open_sharded(filled) as store:
        store.reshard(1)
        people = store.tenant("wide").create_collection("people", texts[:2], spread=True)
        # As version 0.1.0, which numbered each new part afresh.
        del people._backend._marker[parts.NUMBERED_ALIKE]
        make_part, definition = parts.make_part, first_definition(blueprint_of(texts[1:], [], True))
        people.put_many({id: {"public": id} for id in RECORDS})
        people.drop_columns("first")
        people.add_column(texts[2])
        store.tenant("wide").drop_collection("things")
        monkeypatch.setattr(parts, "make_part", lambda *given: make_part(*given[:3], definition, given[4]))
        store.reshard(2)
        store.compact()
        file, offset, _ = sorted(each.extents[0] for each in store.layout("wide") if "state" in each.table)[place]
    flip(filled / file, offset + 20)
    assert any("and so its records" in loss.message for loss in keyrange.repair(filled).lost)
    with keyrange.open_sharded(filled) as store:
        left = dict(store.tenant("wide").collection("people").scan())
        assert left and left == {id: {"public": id, "private": None} for id in left}


def cut_after_a_move(store, monkeypatch):
    """Returns the name of a tenant that has moved, in a group that is not marked as done."""
    move, moved = reshard.move, []
    with monkeypatch.context() as patch, pytest.raises(CutOff):
        patch.setattr(reshard, "move", lambda *given: (move(*given), moved.extend(given[2]), cut_off()))
        store.reshard(1)
    return moved[0][1:].decode()


@pytest.mark.parametrize("how", ["flipped", "cut"])
def test_a_lost_hand_over_costs_nothing_that_was_written_after_it(filled, monkeypatch, how):
    with keyrange.open_sharded(filled) as store:
        name = cut_after_a_move(store, monkeypatch)
        store.tenant(name).table("t").put(b"later", b"")
    (log,) = filled.glob("shard-001/*.log")
    at = log.read_bytes().index(b"moved")
    if how == "flipped":
        flip(log, at)
    else:
        os.truncate(log, at)
        (filled / "shard-001/control").unlink()
        with keyrange.open_sharded(filled) as store:
            store.compact()
    assert name in {loss.tenant for loss in keyrange.repair(filled).lost}
    with keyrange.open_sharded(filled) as store:
        store.reshard(1)
        assert b"later" in store.tenant(name).table("t")
    require_whole(filled, 1)


def test_a_tenant_whose_move_was_cut_off_twice_outlives_the_router(filled, monkeypatch):
    with keyrange.open_sharded(filled) as store:
        with monkeypatch.context() as patch, pytest.raises(CutOff):
            patch.setattr(reshard, "take_down_barrier", cut_off)
            store.reshard(1)
        set_map = Shards.set_map
        with monkeypatch.context() as patch, pytest.raises(CutOff):
            patch.setattr(Shards, "set_map", lambda home, new: set_map(home, new) if new.target else cut_off())
            store.reshard(1)
    shutil.rmtree(filled / "router")
    assert keyrange.repair(filled).lost == []
    resharded(filled, 1)
    require_whole(filled, 1)


def test_a_job_that_the_router_has_forgotten_is_taken_up_again(filled):
    with keyrange.open_sharded(filled, run_jobs=False) as store:
        store.tenant("t0").create_collection("things", COLUMNS)
        store.tenant("t0").jobs.upload("things", RECORDS)
        store._job_queue.remove(b"\2t0")
    assert [each.tenant for each in keyrange.repair(filled).found] == ["t0"]
    with keyrange.open_sharded(filled) as store:
        eventually(lambda: len(store.tenant("t0").collection("things")) == 200)


@pytest.mark.parametrize("gone", ["folder", "data"])
def test_a_missing_shard_is_named_and_the_rest_is_usable(filled, gone):
    for path in [*filled.glob("shard-001/0*"), filled / "shard-001/Table.meta"]:
        path.unlink()
    if gone == "folder":
        shutil.rmtree(filled / "shard-001")
    assert "shard-001 is missing" in keyrange.repair(filled).lost[0].message
    with keyrange.open_sharded(filled) as store:
        things = store.tenant("wide").collection("things")
        assert 0 < len(things) == things.count("thing") < 200
        things.put_many(RECORDS)
        assert dict(things.scan()) == RECORDS and store.verify().problems == []


def test_a_store_is_serving_while_any_shard_can_be_opened(folder):
    with keyrange.open_sharded(folder, 2) as store:
        for name in TENANTS:
            store.tenant(name).table("t").put(b"k", b"v")
        assert (store.health().counts, store.health().serving) == ({}, True)
    for lost, shard in enumerate(sorted(Path(folder).glob("shard-*")), 1):
        shutil.rmtree(shard)
        with keyrange.open_sharded(folder, readonly=True) as store:
            assert (store.health().counts, store.health().serving) == ({"damage": lost}, lost == 1)
    assert lost == 2
