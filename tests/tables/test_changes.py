import asyncio
import math
import os
import pickle
import subprocess
import sys
import threading
from urllib.parse import quote

import pytest
from children import Child, eventually, in_children
from hypothesis import given
from hypothesis import strategies as st
from stores import files_of, flip, rows, size_on_disk

import keyrange
from keyrange import Column, InvalidInputError, NotFoundError, Point, Quota
from keyrange.changes import waiting
from keyrange.testing import strategies


def told(changes):
    return [(each.name, each.kind, each.key, each.value) for each in changes]


@pytest.fixture
def acme(local):
    local.set_history("acme", 3600)
    return local.tenant("acme")


@pytest.fixture
def only_wakes(monkeypatch):
    """A waiter never looks by itself, so a test ends only if it is woken."""
    monkeypatch.setattr(waiting, "LONGEST_SLEEP", 1000)


def test_every_kind_of_write_is_told_once(local, acme):
    table, start = acme.table("t", keys="str", values="msgpack", ttl=60, compress=True), acme.cursor()
    shops = acme.create_collection("shops", [Column("at", "point"), Column("old", "text", search=True)])
    local.tenant("other").table("t").put(b"not", b"ours")
    table.put_many({"a": 1, "b": [2]})
    table.increment("a")
    table.delete("b")
    table.delete_range("a", "c")
    table.clear()
    table.load({"z": 1})
    shops.put("1", {"at": Point(lat=1, lon=2), "old": "x"})
    shops.drop_columns("old")
    local.set_quota("acme", Quota(max_records=100))
    local.compact()
    shops.delete("1")
    shops.load({"2": {}})
    with acme.transaction() as transaction:
        transaction.table("t").put("lost", 0)
        transaction.drop_table("t")
        transaction.table("t", keys="int").append(b"new")
    acme.drop_collection("shops")
    changes = list(acme.changes(after=start))
    assert told(changes) == [
        *[("t", "put", "a", 1), ("t", "put", "b", [2]), ("t", "put", "a", 2), ("t", "delete", "b", None)],
        *[("t", "delete_range", "a", "c"), ("t", "delete_range", None, None), ("t", "reload", None, None)],
        *[("shops", "put", "1", {"at": Point(lat=1, lon=2), "old": "x"}), ("shops", "delete", "1", None)],
        *[("shops", "reload", None, None), ("t", "drop", None, None), ("t", "put", 1, b"new")],
        ("shops", "drop", None, None),
    ]
    assert [each.of_collection for each in changes] == [each.name == "shops" for each in changes]
    assert round((changes[0].expires - changes[0].time).total_seconds()) == 60
    assert (
        changes[-1].cursor == acme.cursor() == quote(acme.cursor()) and pickle.loads(pickle.dumps(changes)) == changes
    )
    for place, change in enumerate(changes, 1):
        assert list(acme.changes(change.cursor)) == changes[place:]


@given(st.data())
def test_a_deleted_prefix_can_be_replayed(store, data):
    kind = data.draw(st.sampled_from(["bytes", "str", "tuple"]))
    store.set_history("acme", 3600)
    acme, keys = store.tenant("acme"), data.draw(st.lists(strategies.keys(kind), min_size=1))
    table, mirror = acme.table(kind, keys=kind), store.tenant("mirror").table(kind, keys=kind)
    for each in table, mirror:
        each.clear()
        each.put_many((key, b"") for key in keys)
    cursor = acme.cursor()
    table.delete_range(prefix=keys[0][: data.draw(st.integers(0, 3))])
    (change,) = acme.changes(cursor)
    mirror.clear() if change.key is change.value is None else mirror.delete_range(change.key, change.value)
    assert list(mirror) == list(table)


def test_a_snapshot_and_its_cursor_make_a_whole_copy_beside_writers(folder):
    with keyrange.open(folder, sync=False, log_size=32 << 10) as store:
        store.set_history("acme", 3600)
        acme = store.tenant("acme")
        table = acme.table("t", keys="tuple")

        def write(number):
            for step in range(600):
                # Some batches are too large for the log that they find, and are stamped as a new one's first frame.
                table.put_many(((number, step, part), bytes(20_000 * (step % 100 == 9))) for part in range(2))

        writers, copies = [Child(write, number) for number in range(3)], []
        while len(copies) < 20:
            with acme.snapshot() as snapshot:
                copies.append((list(snapshot.table("t")), snapshot.cursor()))
        followed = []
        while len(followed) < 3600:
            followed += acme.changes(followed[-1].cursor if followed else None, wait=30)
        for writer in writers:
            writer.result()
        assert followed == list(acme.changes())
        for keys, cursor in copies:
            assert sorted(keys + [each.key for each in acme.changes(cursor)]) == list(table)


def test_the_order_is_that_of_the_commits_whatever_the_clock_does(folder, clock):
    for value in range(6):
        with keyrange.open(folder) as store:
            store.set_history("acme", math.inf)
            table = store.tenant("acme").table("t", values="msgpack")
            clock.now -= 1000
            table.put(b"k", 2 * value)
            clock.now -= 1000
            table.load({b"k": -1}) if value == 3 else store.tenant("acme").transact(
                lambda inside: inside.table("t").increment(b"k")
            )
            changes = list(store.tenant("acme").changes())
    assert [each.value for each in changes] == [*range(7), None, *range(8, 12)]
    assert changes[-1].time.timestamp() == clock.now


def test_reshards_neither_miss_nor_double(sharded):
    names = ["a", "b", "c", "d"]
    for name in names:
        sharded.set_history(name, 3600)
    sharded.tenant("a").create_collection("spread", [Column("step", "int")], spread=True)
    cursors, steps = {name: sharded.tenant(name).cursor() for name in names}, 150

    def work(number):
        if number == 0:
            return [sharded.reshard(count) for count in (5, 2)]
        for step in range(steps):
            sharded.tenant("a").collection("spread").put(str(step % 10), {"step": step})
            for name in names:
                sharded.tenant(name).table("log", keys="int", values="msgpack").append(step)

    in_children(2, work)
    sharded.compact()
    for name in names:
        changes = list(sharded.tenant(name).changes(cursors[name]))
        assert [each.value for each in changes if each.name == "log"] == list(range(steps))
        assert changes[-1].cursor == sharded.tenant(name).cursor()
    records = [each for each in sharded.tenant("a").changes(cursors["a"]) if each.name == "spread"]
    assert [each.value["step"] for each in records] == list(range(steps))


@pytest.mark.parametrize("end", ["set_history", "drop_tenant"])
def test_the_histories_of_spread_collections_end_with_their_tenant(sharded, folder, end):
    acme = sharded.tenant("acme")
    spread = acme.create_collection("spread", [Column("note", "text")], spread=True)
    sharded.set_history("acme", 3600)
    spread.put_many((str(number), {"note": "secret"}) for number in range(20))
    acme.drop_collection("spread")
    assert sorted(each.kind for each in acme.changes()) == ["drop", *["put"] * 20]
    sharded.set_history("acme", None) if end == "set_history" else sharded.drop_tenant("acme")
    assert sharded.layout() == []


def test_a_cursor_that_the_history_does_not_have(local, acme, clock):
    table, cursors = acme.table("t"), [acme.cursor()]
    for pair in rows(2):
        table.put(*pair)
        cursors.append(acme.cursor())
        clock.now += 2000
    for _ in range(2):
        with pytest.raises(NotFoundError, match="start again"):
            acme.changes(cursors[0])
        assert told(acme.changes(cursors[1])) == told(acme.changes()) == [("t", "put", *rows(2)[1])]
        local.compact()
    clock.now += 10_000
    local.compact()
    assert list(acme.changes(cursors[2])) == [] and acme.cursor() == cursors[2]
    local.set_history("other", 60)
    for seconds in None, 60:
        local.set_history("acme", seconds)
        for tenant in acme, local.tenant("other"):
            with pytest.raises(NotFoundError):
                tenant.changes(cursors[2])
    for text in "", "nonsense", cursors[2][:-1], cursors[2] + "=", "A" * 32, "é" * 32:
        with pytest.raises(InvalidInputError, match="not a cursor"):
            acme.changes(text)


def test_a_cursor_from_beyond_a_backup_is_refused_there(store, clock, tmp_path):
    store.set_history("acme", 3600)
    table, before = store.tenant("acme").table("t"), store.tenant("acme").cursor()
    store.backup(tmp_path / "backup")
    table.put(b"lost", b"")
    with keyrange.open(tmp_path / "backup") as backup:
        clock.now += 1
        backup.tenant("acme").table("t").put(b"instead", b"")
        assert told(backup.tenant("acme").changes(before)) == [("t", "put", b"instead", b"")]
        with pytest.raises(NotFoundError):
            backup.tenant("acme").changes(store.tenant("acme").cursor())


def test_old_changes_leave_the_disk_with_no_call(folder, clock):
    with keyrange.open(folder, sync=False) as store:
        store.set_history("acme", 60)
        for _ in range(3000):
            store.tenant("acme").table("t").put(b"k", bytes(1000))
        store.flush()
        clock.now += 61
        eventually(lambda: size_on_disk(folder) < 100_000)


@pytest.mark.parametrize("way", ["delete", "overwrite", "expire", "drop", "column", "default", "range"])
def test_reclaiming_a_tenant_erases_deleted_data_from_its_history(folder, store, clock, way):
    store.set_history("acme", 3600)
    acme = store.tenant("acme")
    table, start = acme.table("t", ttl=60), acme.cursor()
    if way in ("column", "default"):
        records = acme.create_collection("c", [Column("note", "text", default="secret" if way == "default" else None)])
        records.put("1", {"note": "secret" if way == "column" else None})
        records.drop_columns("note")
    else:
        table.put(b"k" if way == "overwrite" else b"secret", b"secret")
        clock.now += 60 * (way == "expire")
        {
            "delete": lambda: table.delete(b"secret"),
            "range": lambda: table.delete_range(prefix=b"secret"),
            "overwrite": lambda: table.put(b"k", b""),
            "drop": lambda: acme.drop_table("t"),
        }.get(way, lambda: None)()
    caught_up = acme.cursor()
    acme.table("other").put(b"still", b"there")
    assert store.reclaim().problems == [] and len(list(acme.changes(start))) > 1
    assert store.reclaim("acme").problems == []
    assert [name for name, data in files_of(folder).items() if b"secret" in data] == []
    assert told(acme.changes(caught_up)) == [("other", "put", b"still", b"there")]
    with pytest.raises(NotFoundError):
        acme.changes(start)


def test_a_repair_that_loses_rows_starts_the_history_anew(folder):
    with keyrange.open(folder, auto_compact=False, block_size=256) as store:
        for name in "acme", "sound":
            store.set_history(name, 3600)
            store.tenant(name).table("t").put_many(rows(100))
        store.compact()
        cursors, (extent,) = (
            [store.tenant(name).cursor() for name in ("acme", "sound")],
            store.tenant("acme").table("t").extents(),
        )
    flip(os.path.join(folder, extent.file), extent.offset + 20)
    assert any("starts anew" in each.message for each in keyrange.repair(folder).lost)
    with keyrange.open(folder) as store:
        assert list(store.tenant("sound").changes(cursors[1])) == list(store.tenant("acme").changes()) == []
        with pytest.raises(NotFoundError):
            store.tenant("acme").changes(cursors[0])


def test_a_revoked_key_reads_no_more(local, acme):
    secret = local.create_access_key("acme", readonly=True)
    changes = local.authenticate(secret).changes()
    local.revoke_access_key(secret)
    acme.table("t").put(b"k", b"v")
    with pytest.raises(NotFoundError, match="revoked"):
        next(changes)


@pytest.mark.parametrize("readonly", [False, True])
def test_a_waiting_reader_is_woken_by_another_process(folder, only_wakes, readonly):
    with keyrange.open(folder) as store, keyrange.open(folder, readonly=readonly) as reader:
        store.set_history("acme", 60)
        table = store.tenant("acme").table("t")
        assert list(reader.tenant("acme").changes(wait=0.01)) == []
        changes = reader.tenant("acme").changes(wait=math.inf)
        writer = Child(lambda: (threading.Event().wait(0.05), table.put(b"k", b"v")))
        assert told(changes) == [("t", "put", b"k", b"v")] and changes.cursor == store.tenant("acme").cursor()
        writer.result()


def test_async_readers_wait_without_holding_the_loop_up(local, only_wakes):
    names = [f"tenant {number}" for number in range(50)]

    async def first_changes(name):
        return [each.value async for each in local.tenant(name).changes(wait=math.inf)]

    async def main():
        waiters = list(map(asyncio.create_task, map(first_changes, names)))
        await asyncio.sleep(0.02)
        waiters.pop().cancel()
        for name in names:
            local.tenant(name).table("t", values="msgpack").put(b"", name)
        return await asyncio.gather(*waiters)

    for name in names:
        local.set_history(name, 60)
    assert asyncio.run(main()) == [[name] for name in names[:-1]]


def test_closing_the_store_ends_a_wait(store):
    store.set_history("acme", 60)
    threading.Timer(0.05, store.close).start()
    with pytest.raises(keyrange.ClosedError):
        next(store.tenant("acme").changes(wait=math.inf))


def test_a_waiting_greenlet_lets_others_run(folder):
    program = """
from gevent import monkey; monkey.patch_all()
import gevent, keyrange, sys
from keyrange.changes import waiting
waiting.LONGEST_SLEEP = 1000
with keyrange.open(sys.argv[1]) as store:
    store.set_history("acme", 60)
    acme = store.tenant("acme")
    for number in range(5):
        gevent.spawn_later(0.02, acme.table("t", values="msgpack").put, b"", number)
        print(*(each.value for each in acme.changes(acme.cursor(), wait=1000)))
"""
    done = subprocess.run([sys.executable, "-c", program, folder], capture_output=True, text=True, timeout=60)
    assert (done.stdout.split(), done.stderr) == (list("01234"), "")


@pytest.mark.parametrize("jump", [86400, -86400])
def test_one_write_under_a_wrong_clock_neither_holds_up_nor_cuts_the_history(store, clock, jump):
    store.set_history("acme", 60)
    acme = store.tenant("acme")
    table, start = acme.table("t", keys="int"), acme.cursor()
    for number in range(50):
        clock.now += 1 + jump * (number == 10) - jump * (number == 11)
        table.put(number, b"")
    assert [each.key for each in acme.changes(start)] == list(range(50))
    clock.now += 40.5
    for _ in range(2):
        assert [each.key for each in acme.changes()] == list(range(30, 50))
        store.compact()
    assert [each.rows for each in store.layout() if each.role == "history"] == [21]


def test_a_large_commit_is_read_in_pieces(store):
    store.set_history("acme", 60)
    acme, secret = store.tenant("acme"), store.create_access_key("acme")
    with acme.transaction() as transaction:
        transaction.create_collection("c", [Column("n", "int")]).put_many((str(n), {"n": n}) for n in range(5000))
        transaction.table("t").put_many(rows(3, bytes(1 << 20)))
    changes = list(acme.changes())
    assert [each.value["n"] for each in changes[:5000]] == list(range(5000)) and len(changes) == 5003
    for place in 2047, 2048, 4999, 5001:
        assert list(acme.changes(changes[place].cursor)) == changes[place + 1 :]
    feed = store.authenticate(secret).changes()
    next(feed)
    store.revoke_access_key(secret)
    with pytest.raises(NotFoundError, match="revoked"):
        next(feed)


def test_update_records_every_put_whether_or_not_it_has_keywords(store):
    store.set_history("acme", 3600)
    table = store.tenant("acme").table("t", keys="str", values="msgpack")
    table.update([("a", 1), ("b", 2), ("a", 3)], b=4)
    changes = [(each.key, each.value) for each in store.tenant("acme").changes()]
    assert changes == [("a", 1), ("b", 2), ("a", 3), ("b", 4)] and dict(table) == {"a": 3, "b": 4}
