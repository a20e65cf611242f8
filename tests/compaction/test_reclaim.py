"""Dead bytes come back, on request and without one, and an idle neighbour is not rewritten for them."""

import gc
import os
import random
import threading
from contextlib import ExitStack

import pytest
from children import eventually, in_child, paused_in
from stores import bytes_written, contents, files_of, holds_deleted_files, rows, settle, size_on_disk, skip_syncs
from workload import run_background_work_inline

import keyrange
from keyrange import Column
from keyrange.compaction import claims, reclaiming
from keyrange.compaction.room import Room
from keyrange.instance import follower, rounds
from keyrange.meta import generation

KIB = 1 << 10
VOLUME = 64 * KIB
SMALL = {"sync": False, "volume_size": VOLUME, "log_size": 32 * KIB}
LARGE = rows(20_000, bytes(60))


@pytest.fixture
def quick_rounds(monkeypatch):
    monkeypatch.setattr(rounds, "ROUND_SECONDS", 0.01)


def files_with(store, tenant):
    return {extent.file for table in store.layout(tenant) for extent in table.extents}


def fill_idle_tenant(store, how):
    idle = store.tenant("idle")
    if how == "one load":
        idle.table("t").load(LARGE)
    elif how == "many tables":
        store.load((idle.table(f"t{number:03}"), LARGE[:100]) for number in range(200))
    else:
        for start in range(0, len(LARGE), 100):
            idle.table("t").put_many(LARGE[start : start + 100])
            store.tenant("small").table("t").put(b"SECRET", b"SECRET")
        store.flush()


@pytest.mark.parametrize("small", ["a", "small"])
@pytest.mark.parametrize("how", ["one load", "many tables", "appends"])
def test_a_small_tenants_churn_and_erasure_leave_an_idle_neighbour_alone(folder, monkeypatch, how, small):
    run_background_work_inline(monkeypatch)
    skip_syncs()
    with keyrange.open(folder, **SMALL) as store:
        fill_idle_tenant(store, how)
        store.reclaim("idle")
        before, table = files_with(store, "idle"), store.tenant(small).table("t")
        for turn in range(100):
            table.put_many(rows(20, b"SECRET%500d" % turn))
        assert store.stats().file_bytes < sum(map(store.stats().files.get, before)) + 3 * VOLUME
        store.drop_tenant(small)
        with bytes_written() as written:
            report = store.reclaim(small)
        assert report.written <= sum(written) <= 2 * VOLUME
        assert files_with(store, "idle") == before
        assert (how == "appends" and small == "a") or not any(b"SECRET" in data for data in files_of(folder).values())


@pytest.mark.parametrize("earlier", ["flush", "reclaim", "compact"])
@pytest.mark.parametrize("how", ["drop_tenant", "drop_table", "delete", "delete_range", "overwrite"])
def test_after_reclaiming_a_tenant_what_it_deleted_is_in_no_file(folder, how, earlier):
    """Its keys have been the bounds of regions, and so have been in Table.meta and the manifest too."""
    secrets = [(b"m-SECRET key %05d" % number, b"SECRET value" * 5) for number in range(5000)]
    with keyrange.open(folder, **SMALL) as store:
        table, other = store.tenant("acme").table("t"), store.tenant("other").table("t")
        table.load([*rows(3000), *secrets, *((b"z" + key, value) for key, value in rows(3000))])
        for start in range(0, 5000, 250):
            table.put_many(secrets[start : start + 20])
            other.put_many(rows(100, start=start))
        getattr(store, earlier)()
        kept = list(other.scan())
        {
            "drop_tenant": lambda: store.drop_tenant("acme"),
            "drop_table": lambda: store.tenant("acme").drop_table("t"),
            "delete": lambda: [table.delete(key) for key, _ in secrets],
            "delete_range": lambda: table.delete_range(prefix=b"m-SECRET"),
            "overwrite": lambda: table.put_many((key, b"") for key, _ in secrets),
        }[how]()
        report = store.reclaim("acme")
        settle(store)
        gone = b"SECRET value" if how == "overwrite" else b"SECRET"
        assert [name for name, data in files_of(folder).items() if gone in data] == []
        assert (report.problems, list(other.scan()), store.verify().problems) == ([], kept, [])
        assert len(store.tenant("acme").table("t")) == {"overwrite": 11_000}.get(how, 0 if "drop" in how else 6000)


def test_a_sharded_store_erases_spread_collections_and_what_a_move_left_behind(folder):
    with keyrange.open_sharded(folder, 2, **SMALL) as store:
        names = [f"tenant{number}" for number in range(8)]
        for name in names:
            store.tenant(name).table("t").load(rows(50, f"{name}'s SECRET".encode()))
            things = store.tenant(name).create_collection("c", [Column("s", "text")], spread=True)
            things.put_many((str(number), {"s": f"{name}'s SECRET"}) for number in range(20))
        store.reshard(3)
        for name in names:
            store.drop_tenant(name)
            store.reclaim(name)
            held = b"".join(data for shard in os.scandir(folder) if shard.is_dir() for data in files_of(shard).values())
            assert f"{name}'s SECRET".encode() not in held
        assert store.health().ok


def test_reclaiming_everything_leaves_only_live_volumes_as_the_survey_foretold(folder):
    with keyrange.open(folder, auto_compact=False, **SMALL) as store:
        for name in "abc":
            store.tenant(name).table("t").load(LARGE[:5000])
        store.tenant("a").table("t").put_many(random.Random(0).sample(LARGE[:5000], 2000))
        store.drop_tenant("b")
        store.tenant("tiny").table("t").put(b"k", b"v")
        settle(store)
        expected, foretold, untouched, calls = contents(store), store.survey(), files_with(store, "c"), []
        report = store.reclaim(progress=lambda *figures: calls.append(figures))
        assert report.freed == pytest.approx(foretold.reclaim_wins, rel=0.25)
        assert report.written == pytest.approx(foretold.reclaim_writes, rel=0.25)
        assert calls == sorted(calls) and calls[-1][0] == calls[-1][1] > 0
        assert (contents(store), files_with(store, "c"), store.stats().segments) == (expected, untouched, 0)
        assert not any(table.dead_bytes for table in store.layout())
        assert store.survey()[-2:] == (0, 0) == store.reclaim()[1:]


def test_reclaim_is_refused_where_writes_are(folder):
    keyrange.open(folder).close()
    with keyrange.open(folder, readonly=True) as store:
        assert store.health().ok
        with pytest.raises(keyrange.ReadOnlyError):
            store.reclaim()
    for call in store.reclaim, store.health, store.survey:
        with pytest.raises(keyrange.ClosedError):
            call()


@pytest.mark.parametrize("then", ["idle", "reopened", "beside a writer"])
@pytest.mark.parametrize("how", ["drop", "delete_range", "delete", "overwrite", "load again"])
def test_dead_bytes_come_back_with_no_further_call(folder, quick_rounds, how, then):
    pairs, options = rows(400, bytes(4000)), SMALL | {"log_size": 8 << 20}
    store = keyrange.open(folder, auto_compact=then != "reopened", **options)
    table = store.tenant("a").table("t")
    table.load(pairs)
    full = size_on_disk(folder)
    {
        "drop": lambda: store.drop_tenant("a"),
        "delete_range": lambda: table.delete_range(b"key000010"),
        "delete": lambda: [table.delete(key) for key, _ in pairs[10:]],
        "overwrite": lambda: table.put_many((key, b"") for key, _ in pairs),
        "load again": lambda: [table.load(pairs) for _ in range(2)],
    }[how]()
    if then == "reopened":
        store.close()
        store = keyrange.open(folder, **options)

    def is_back():
        if then == "beside a writer":
            store.tenant("b").table("t").put(b"k", b"")
        return store._engine.catalog.manifest().size < full * (1.2 if how == "load again" else 0.1)

    with store:
        eventually(is_back)


@pytest.mark.skipif(not os.path.exists("/proc/self/maps"), reason="needs /proc")
@pytest.mark.parametrize("idler", ["writer", "reader", "forked child"])
def test_an_idle_process_lets_go_of_deleted_files(folder, idler):
    def idle(pause, inherited):
        store = inherited or keyrange.open(folder, readonly=idler == "reader", auto_compact=False)
        table = store.tenant("a").table("t")
        if idler == "writer":
            table.put(b"k", b"")
        assert len(list(table.scan())) >= len(LARGE)
        pause()

    with keyrange.open(folder, **SMALL) as store:
        store.tenant("a").table("t").load(LARGE)
    inherited = keyrange.open(folder) if idler == "forked child" else None
    with paused_in(idle, inherited) as child, inherited or keyrange.open(folder) as store:
        store.drop_tenant("a")
        store.reclaim()
        eventually(lambda: not holds_deleted_files(folder, child.pid))


@pytest.mark.skipif(not os.path.exists("/proc/self/maps"), reason="needs /proc")
def test_a_read_leaves_the_freeing_of_a_large_file_to_the_background(folder, monkeypatch):
    monkeypatch.setattr(follower, "LARGE_FILE", 1)
    with keyrange.open(folder) as store, keyrange.open(folder, readonly=True) as reader:
        store.tenant("a").table("t").load(LARGE)
        table, watch = reader.tenant("a").table("t"), reader._engine._letting_go._watch
        assert len(table) == len(LARGE)
        watch.postpone(3600)
        store.compact()
        assert len(table) == len(LARGE) and holds_deleted_files(folder)
        watch.postpone(0)
        eventually(lambda: not holds_deleted_files(folder))


@pytest.mark.parametrize("small_ones_too", [0, 2000])
def test_deleting_the_few_large_rows_among_many_small_ones_gives_their_room_back(folder, quick_rounds, small_ones_too):
    large = [(b"key%06d-large" % number, bytes(256 * KIB)) for number in range(0, 40_000, 2000)]
    with keyrange.open(folder, sync=False) as store:
        table = store.tenant("a").table("t")
        table.load(sorted([*rows(40_000), *large]))
        for key, _ in [*large, *rows(40_000)[::20][:small_ones_too]]:
            table.delete(key)
        eventually(lambda: size_on_disk(folder) < 2000 * KIB)


@pytest.mark.parametrize("new_log", [False, True])
@pytest.mark.parametrize("holder", ["a neighbour's snapshot", "a scan that has reached its limit"])
def test_deleted_files_are_not_kept_by(folder, holder, new_log):
    with keyrange.open(folder, **SMALL) as store:
        store.tenant("a").table("t").load(LARGE)
        table = store.tenant("b").table("t")
        table.load(LARGE)
        store.reclaim()
        names = files_with(store, "b") - files_with(store, "a")
        held = store.tenant("a").snapshot() if "snapshot" in holder else table.scan(limit=1)
        assert len(held.table("t") if "snapshot" in holder else list(held))
        store.drop_tenant("b")
        if new_log:
            # A read between the start of a log and the flush of the last replaces the file set within one generation.
            store._engine.upkeep._writer.rotate()
            store._engine.follower.now()
        store.reclaim("b")
        eventually(lambda: not any(holds_deleted_files(os.path.join(folder, name)) for name in names))


@pytest.mark.parametrize("end", ["snapshot", "transaction", "dropped"])
def test_what_a_tenant_read_late_is_not_kept_by_a_neighbours_snapshot_of_the_same_moment(folder, end):
    with keyrange.open(folder, **SMALL) as store:
        for name in "ab":
            store.tenant(name).table("t").load(LARGE)
        store.reclaim()
        names = files_with(store, "b") - files_with(store, "a")
        with store.tenant("a").snapshot() as held, ExitStack() as ending:
            tenant = store.tenant("b")
            view = tenant.snapshot() if end == "dropped" else ending.enter_context(getattr(tenant, end)())
            store.tenant("c").table("t").put(b"k", b"")
            store.flush()
            assert len(view.table("t")) == len(LARGE)
            ending.close()
            del view
            gc.collect()
            store.drop_tenant("b")
            store.reclaim("b")
            eventually(lambda: not any(holds_deleted_files(os.path.join(folder, name)) for name in names))
            assert list(held.table("t").scan()) == LARGE


@pytest.mark.parametrize("reader", ["snapshot", "compact", "reclaim"])
def test_a_file_that_is_mapped_just_as_it_is_merged_away_stays_readable(folder, monkeypatch, reader):
    def write_and_compact(pairs):
        with keyrange.open(folder, sync=False) as other:
            other.tenant("a").table("t").put_many(pairs)
            other.compact()

    def open_and_be_overtaken(*arguments):
        monkeypatch.setattr(generation, "open_file", open_file)
        file = open_file(*arguments)
        in_child(write_and_compact, [(b"later", b"")])
        store._engine.follower.now()
        return file

    with keyrange.open(folder, sync=False, auto_compact=False) as store:
        tenant, open_file = store.tenant("a"), generation.open_file
        in_child(write_and_compact, rows(10))
        store._engine.follower.now()
        monkeypatch.setattr(generation, "open_file", open_and_be_overtaken)
        if reader == "snapshot":
            with tenant.snapshot() as view:
                assert list(view.table("t").scan()) == rows(10)
        else:
            getattr(store, reader)()
        assert generation.open_file is open_file
        assert len(tenant.table("t")) == 11


def test_reclaim_waits_for_the_room_that_another_step_is_using(folder, monkeypatch):
    has_claimed, is_awaited, has_ended = threading.Event(), threading.Event(), threading.Event()

    def other_step():
        with claims.claiming(store._engine.folder, claims.Lane.ASKED):
            has_claimed.set()
            is_awaited.wait(5)
            has_ended.set()

    def wait_for_claims(*arguments):
        is_awaited.set()
        return claims.wait_for_claims(*arguments)

    with keyrange.open(folder, sync=False, auto_compact=False) as store:
        table = store.tenant("a").table("t")
        table.load(rows(100))
        table.delete_range(rows(100)[10][0])
        store.flush()
        monkeypatch.setattr(Room, "for_steps", lambda _: 1 << 40 if has_ended.is_set() else 0)
        monkeypatch.setattr(reclaiming, "wait_for_claims", wait_for_claims)
        (thread := threading.Thread(target=other_step)).start()
        has_claimed.wait()
        try:
            assert store.reclaim().problems == []
        finally:
            is_awaited.set()
            thread.join()
        assert list(table.scan()) == rows(10)
