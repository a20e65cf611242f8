"""One tenant's damage, and one process that has stopped, cost the other tenants nothing."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path

import pytest
from children import Child, eventually, in_child, paused_in
from stores import contents, files_of, flip, rows, settle

import keyrange
from keyrange import Column
from keyrange.compaction import claims
from keyrange.compaction.folding import Folding
from keyrange.compaction.policy import STALL_FILES
from keyrange.indexing.bulk import CollectionLoad
from keyrange.instance import leases, pacing
from keyrange.keyfile import syscalls

KIB = 1 << 10
SMALL = {"sync": False, "volume_size": 64 * KIB, "log_size": 16 * KIB}


def damage_the_victim(folder, size, place):
    with keyrange.open(folder, **SMALL) as store:
        victim = store.tenant("victim").table("payroll")
        store.load([(victim, rows(size, bytes(50))), (store.tenant("erased").table("t"), rows(9, b"SECRET"))])
        store.tenant("healthy").table("t").put(b"k", b"")
        store.reclaim()
        file, offset, length = victim.extents()[len(victim.extents()) // 2]
        victim.put_many(rows(size)[::50])
    flip(
        Path(folder, file),
        {"block": offset + 100, "index": offset + length - 30, "trailer": -12}[place]
        % os.path.getsize(Path(folder, file)),
    )


@pytest.mark.parametrize(("size", "place"), [(100, "block"), (100, "index"), (9000, "block"), (9000, "trailer")])
def test_with_one_tenant_damaged_the_others_go_on_and_hear_nothing_of_it(folder, tmp_path, size, place):
    damage_the_victim(folder, size, place)
    with keyrange.open(folder, **SMALL) as store:
        healthy = store.tenant("healthy")
        for turn in range(2000):
            healthy.table("t").put(b"%d" % (turn % 20), bytes(1000))
        healthy.table("t").load([(b"k", b"loaded")])
        healthy.create_collection("c", [Column("n", "int", index=True)])
        assert healthy.jobs.upload("c", [("x", {"n": 1})]).wait(30).status == "done"
        store.export_tenant("healthy", tmp_path / "export")
        store.drop_tenant("erased")
        assert store.reclaim("erased").problems == [] or place == "trailer"
        settle(store)
        assert not any(b"SECRET" in data for data in files_of(folder).values())
        assert store.stats().segments < 15

        named = (None, None) if place == "trailer" else ("victim", "payroll")
        for report in store.reclaim(), store.health(), store.verify(), store.survey():
            assert report.problems[0][2:] == named
        assert len(store.health().problems) == 1
        assert (store.health().counts, store.health().serving) == ({"damage": 1}, True)
        for call in store.compact, lambda: store.backup(tmp_path / "copy"):
            with pytest.raises(keyrange.CorruptionError):
                call()
        healthy.table("t").put(b"k", b"still")
    with keyrange.open(folder, readonly=True) as store:
        assert not store.health().ok
    lost = keyrange.repair(folder).lost
    assert {each.tenant for each in lost} == (set() if place == "trailer" else {"victim"})
    with keyrange.open(folder) as store:
        assert store.health().ok and store.tenant("healthy").table("t")[b"k"] == b"still"
        assert len(store.tenant("victim").table("payroll")) >= (size - 100 if lost else size)


@pytest.mark.parametrize("size", [100, 9000])
def test_dropping_the_damaged_tenant_makes_the_store_sound(folder, size):
    damage_the_victim(folder, size, "block")
    with keyrange.open(folder, **SMALL) as store:
        assert store.reclaim().problems
        store.drop_tenant("victim")
        assert store.reclaim("victim").problems == []
        assert store.health().ok and store.verify().problems == []


@pytest.mark.parametrize("met_by", ["scan", "verify"])
def test_health_names_damage_that_a_read_has_met(folder, met_by):
    damage_the_victim(folder, 9000, "block")
    with keyrange.open(folder, readonly=True) as store:
        assert store.health().ok
        if met_by == "verify":
            store.verify()
        else:
            with pytest.raises(keyrange.CorruptionError):
                list(store.tenant("victim").table("payroll").scan())
        assert [each[2:] for each in store.health().problems] == [("victim", "payroll")]


def test_health_names_a_backlog(folder):
    with keyrange.open(folder, sync=False, auto_compact=False) as store:
        for row in rows(STALL_FILES + 1):
            store.tenant("a").table("t").load([row])
        assert ["backlog" in each.message for each in store.health().problems] == [True]
        assert store.health().counts == {"backlog": 1}
        store.reclaim()
        assert store.health().ok


@pytest.mark.parametrize("call", ["compact", "reclaim", "flush", "load"])
@pytest.mark.parametrize("operation", ["sync", "sync_folder", "commit", "remove"])
def test_a_stopped_process_blocks_no_writer(folder, call, operation, monkeypatch):
    monkeypatch.setattr(claims, "STALLED_SECONDS", 0.1)
    monkeypatch.setattr("keyrange.instance.upkeep.STALLED_SECONDS", 0.1)

    def stop(pause):
        store = keyrange.open(folder, auto_compact=False, **SMALL)
        table = store.tenant("a").table("t")
        table.put(b"stopped", b"")
        syscalls.observe(lambda each, *_: each == operation and pause())
        table.load(rows(10)) if call == "load" else getattr(store, call)()
        settle(store)

    def write():
        with keyrange.open(folder, timeout=20, **SMALL) as store:
            table = store.tenant("a").table("t")
            for row in rows(1000, bytes(500)):
                table.put(*row)
            table.load(rows(500, b"loaded"))
            table.put(b"key000000", b"last")
            return contents(store)

    monkeypatch.setattr("keyrange.host.patience.CLOSING_SECONDS", 0.1)
    with keyrange.open(folder, **SMALL) as store:
        store.tenant("a").table("t").load(rows(2000))
    with paused_in(stop):
        found = in_child(write, seconds=60)
    newest = dict(rows(2000) + rows(1000, bytes(500)) + rows(500, b"loaded")) | {b"key000000": b"last", b"stopped": b""}
    assert found == {("a", "t"): list(newest.items())}
    with keyrange.open(folder, **SMALL) as store:
        assert (contents(store), store.verify().problems) == (found, [])
        store.reclaim()
        assert contents(store) == found
    assert not [name for name in os.listdir(folder) if name.endswith((".tmp", ".load", ".claim"))]


def test_flushes_and_small_merges_go_on_behind_a_stopped_compaction(folder):
    def stop(pause):
        keyrange.open(folder, **SMALL).compact(progress=lambda *_: pause())

    with keyrange.open(folder, **SMALL) as store:
        table = store.tenant("a").table("t")
        table.put(b"k", b"")
        with paused_in(stop):
            for row in rows(2000, bytes(500)):
                table.put(b"k", row[1])
            settle(store)
            assert store.stats().segments < 15 and store.stats().log_bytes <= SMALL["log_size"]


def test_only_the_tenant_that_outruns_flushing_is_slowed_and_never_in_deleting(folder, monkeypatch):
    delays = []
    monkeypatch.setattr(pacing, "rest", delays.append)
    monkeypatch.setattr(pacing, "SEALED_BYTES", 256 * KIB)
    with keyrange.open(folder, **SMALL) as store:
        heavy, quiet = store.tenant("heavy").table("t"), store.tenant("quiet").table("t")
        with store._engine.publisher.locked():
            for row in rows(2000, bytes(500)):
                heavy.put(*row)
            assert len(delays) > 2 and delays[0] < delays[-1] < 0.5
            delays.clear()
            for key, _ in rows(2000):
                heavy.delete(key)
            for row in rows(100, bytes(500)):
                quiet.put(*row)
            assert delays == []


@pytest.mark.parametrize("loader", ["stopped", "slow"])
def test_writers_wait_for_a_collections_load_only_while_its_process_runs(folder, monkeypatch, loader):
    def load():
        def before_the_indexes(*arguments):
            Path(folder, "barred").touch()
            os.kill(os.getpid(), signal.SIGSTOP) if loader == "stopped" else time.sleep(2 * leases.SILENT_SECONDS)
            index(*arguments)

        index, CollectionLoad._index = CollectionLoad._index, before_the_indexes
        with keyrange.open(folder) as other, suppress(keyrange.ConflictError):
            other.tenant("a").collection("c").load([("x", {"n": 1}), ("y", {"n": 1})])

    monkeypatch.setattr(leases, "SILENT_SECONDS", 1.2)
    with keyrange.open(folder) as store:
        things = store.tenant("a").create_collection("c", [Column("n", "int", index=True)])
        child = Child(load)
        eventually(Path(folder, "barred").exists)
        things.put("x", {"n": 2})
        os.kill(child.pid, signal.SIGCONT)
        child.result()
        assert dict(things.scan()) == {"x": {"n": 2}} | ({"y": {"n": 1}} if loader == "slow" else {})
        assert store.verify().problems == []


def test_a_tenant_is_erased_from_a_file_that_it_shares_with_a_damaged_table_of_many_regions(folder):
    with keyrange.open(folder, **SMALL) as store:
        victim = store.tenant("victim").table("t")
        store.load([(store.tenant("erased").table("t"), rows(50, b"SECRET")), (victim, rows(500, bytes(80)))])
        store.compact()
        ((file, offset, _),) = victim.extents()
        victim.load(rows(2000, bytes(80), start=500))
    flip(Path(folder, file), offset + 100)
    with keyrange.open(folder, **SMALL) as store:
        store.drop_tenant("erased")
        assert store.reclaim("erased").problems == []
        assert not any(b"SECRET" in data for data in files_of(folder).values())


def test_a_stopped_reclaim_neither_blocks_another_nor_keeps_what_that_erases(folder, monkeypatch):
    def reclaim():
        def write_then_stop(folding, writer):
            Folding.write = write
            write(folding, writer)
            os.kill(os.getpid(), signal.SIGSTOP)

        write, Folding.write = Folding.write, write_then_stop
        with keyrange.open(folder, auto_compact=False, **SMALL) as other:
            other.reclaim()

    monkeypatch.setattr(claims, "STALLED_SECONDS", 0.2)
    with keyrange.open(folder, auto_compact=False, **SMALL) as store:
        for _ in range(3):
            store.tenant("erased").table("t").put_many(rows(50, b"SECRET"))
            store.tenant("kept").table("t").put_many(rows(50))
            store.flush()
        child = Child(reclaim)
        os.waitpid(child.pid, os.WUNTRACED)
        try:
            store.drop_tenant("erased")
            store.reclaim("erased")
            assert not any(b"SECRET" in data for data in files_of(folder).values())
        finally:
            os.kill(child.pid, signal.SIGCONT)
            child.result()
        assert not any(b"SECRET" in data for data in files_of(folder).values())
        assert contents(store) == {("kept", "t"): rows(50)}


def test_a_tenant_whose_file_has_a_damaged_trailer_is_listed_and_can_be_dropped(folder):
    damage_the_victim(folder, 9000, "trailer")
    with keyrange.open(folder, **SMALL) as store:
        assert store.tenants() == ["erased", "healthy", "victim"]
        store.drop_tenant("victim")
        assert store.reclaim().problems == store.verify().problems == []


@pytest.mark.parametrize("order", ["a l victim", "l a n victim", "z n l victim", "n victim l"])
@pytest.mark.parametrize("written_by", ["compact", "flush"])
def test_tenants_beside_a_damaged_one_are_erased_one_after_another_and_so_is_that(folder, written_by, order):
    with keyrange.open(folder, sync=False) as store:
        for name in "a", "l", "victim", "n", "z":
            things = store.tenant(name * 2).create_collection("c", [Column("x", "text")])
            things.put_many((str(n), {"x": f"SECRET-{name}"}) for n in range(500))
        getattr(store, written_by)()
    ((file, data),) = [each for each in files_of(folder).items() if b"SECRET-victim" in each[1]]
    flip(Path(folder, file), data.index(b"SECRET-victim"))
    with keyrange.open(folder, sync=False) as store:
        for name in order.split():
            store.drop_tenant(name * 2)
            assert store.reclaim(name * 2).problems == []
            assert not any(f"SECRET-{name}".encode() in data for data in files_of(folder).values())
            assert all(each.file in each.message for each in store.health().problems)
        assert store.compact() == []
