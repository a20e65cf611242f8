"""`restore_tenant`. tests/tenancy/test_replace.py has the replacing itself."""

import os
import random
from pathlib import Path

import pytest
from children import paused_in
from locations import bytes_fetched, restored
from stores import contents, flip, holds_deleted_files, rows

import keyrange
from keyrange import Column, InvalidInputError, NotFoundError, Quota, ReadOnlyError
from keyrange.shards import reshard
from keyrange.tools.bench.timing import collector_paused


def test_it_goes_back_alone_and_keeps_what_controls_it(local, backups):
    acme, columns = local.tenant("acme"), [Column("name", "text", search=True)]
    old_key = local.create_access_key("acme")
    shops, pages = acme.create_collection("shops", columns), acme.table("pages", compress=True)
    shops.put("1", {"name": "corner bakery"})
    pages.load(rows(500, b"a page of some length " * 5))
    local.flush()
    pages.delete_range(b"key000400")
    local.tenant("other").table("t").put(b"k", b"then")
    yesterday, expected = backups.save(local), dict(pages)

    local.revoke_access_key(old_key)
    through_key = local.authenticate(local.create_access_key("acme")).table("pages")
    local.set_quota("acme", Quota(max_records=1000, max_batch_records=5))
    shops.delete("1")
    pages.clear()
    acme.table("since").put(b"k", b"")
    local.tenant("other").table("t").put(b"k", b"now")
    backups.save(local)

    assert backups.restore_tenant(local, "acme", yesterday).tables() == ["pages"]
    assert (pages == expected, len(through_key), [hit.id for hit in shops.search("bakery")]) == (True, 400, ["1"])
    assert (acme.quota().max_records, len(local.access_keys("acme"))) == (1000, 1)
    assert local.tenant("other").table("t")[b"k"] == b"now"
    local.drop_tenant("acme")
    for name in None, "copy":
        tenant = backups.restore_tenant(local, "acme", yesterday.time, as_name=name)
        assert (tenant.table("pages") == expected, local.access_keys(tenant.name)) == (True, [])
    with pytest.raises(NotFoundError):
        local.authenticate(old_key)


def test_it_fetches_little_of_its_neighbours_files_directories_and_logs(folder, backups):
    chance = random.Random(0)
    with keyrange.open(folder, sync=False, auto_compact=False) as store:
        crowd = [store.tenant(f"t{number:04}").table("t") for number in range(3000)]
        own = store.tenant("t1500").table("own")
        for _ in range(2):
            store.load((table, [(b"k", chance.randbytes(1000))]) for table in (*crowd, own))
        for turn in range(20):
            for table in (*chance.sample(crowd, 300), own):
                table.put(b"%d" % turn, chance.randbytes(500))
            point = backups.save(store)
        before = contents(store)
        with bytes_fetched(backups) as sizes:
            backups.restore_tenant(store, "t1500", point)
        assert contents(store) == before and sum(sizes) < 300_000


def test_it_fetches_no_history_and_keeps_no_file(store, table, backups, folder):
    store.set_history("acme", 3600)
    for _ in range(30):
        table.put(b"k", os.urandom(20_000))
    store.compact()
    backups.save(store)
    with bytes_fetched(backups) as sizes, collector_paused():
        backups.restore_tenant(store, "acme")
        assert sum(sizes) < 100_000 and not holds_deleted_files(".tmp/export")


def test_a_tenant_of_many_volumes_and_pieces(folder, backups, monkeypatch):
    chance = random.Random(0)
    with keyrange.open(folder, sync=False, volume_size=5 << 20, auto_compact=False) as store:
        for name in "a", "b", "c":
            store.tenant(name).table("t").load((b"%06d" % n, chance.randbytes(2000)) for n in range(0, 7000, 2))
        table = store.tenant("b").table("t")
        table.put_many((b"%06d" % n, b"new") for n in range(0, 7000, 7))
        table.delete_range(b"001000", b"002000")
        store.flush()
        backups.save(store)
        assert backups.restore_tenant(store, "b", as_name="d").table("t") == table


def test_it_mends_a_damaged_tenant(folder, backups):
    with keyrange.open(folder) as store:
        store.set_quota("acme", Quota(max_records=1000))
        store.tenant("acme").table("t").load(rows(500))
        backups.save(store)
        store.tenant("acme").table("t").put(b"key000001", b"newer")
        (extent,) = store.tenant("acme").table("t").extents()[:1]
    flip(Path(folder, extent.file), extent.offset + 30)
    with keyrange.open(folder) as store:
        assert store.verify().problems
        assert backups.restore_tenant(store, "acme").table("t") == dict(rows(500))
        store.reclaim()
        assert store.verify().problems == []


def test_refusals_change_nothing(sharded, backups, folder):
    sharded.tenant("spread").create_collection("c", [Column("n", "int")], spread=True).put("1", {"n": 1})
    sharded.tenant("acme").table("t").put_many(rows(20))
    backups.save(sharded)
    sharded.tenant("acme").table("t").delete_range(b"key000002")
    sharded.set_quota("acme", Quota(max_records=10))
    before = contents(sharded)
    for names, error in (
        (("nobody", None), NotFoundError),
        (("spread", "copy"), InvalidInputError),
        (("acme", "spread"), InvalidInputError),
        (("acme", None), keyrange.QuotaExceededError),
    ):
        with pytest.raises(error):
            backups.restore_tenant(sharded, names[0], as_name=names[1])
    with keyrange.open_sharded(folder, readonly=True) as reader, pytest.raises(ReadOnlyError):
        backups.restore_tenant(reader, "acme")
    assert contents(sharded) == before and not list(Path(folder).rglob("*.tmp"))


def test_a_point_from_a_reshard_that_was_cut_off(sharded, backups, monkeypatch, tmp_path):
    def move_and_die(*arguments, move=reshard.move):
        move(*arguments)
        raise KeyboardInterrupt

    for number in range(12):
        sharded.tenant(str(number)).table("t").put(b"k", b"%d" % number)
    monkeypatch.setattr(reshard, "move", move_and_die)
    with pytest.raises(KeyboardInterrupt):
        sharded.reshard(5)
    backups.save(sharded)
    assert restored(backups, tmp_path) == contents(sharded)
    with keyrange.open(tmp_path / "plain") as plain:
        for name in sharded.tenants():
            backups.restore_tenant(plain, name)
        assert contents(plain) == contents(sharded)


def test_what_a_killed_restore_has_fetched_is_swept_away(store, table, backups, folder):
    table.load(rows(100))
    backups.save(store)
    with paused_in(lambda pause: backups.restore_tenant(store, "acme", progress=lambda *_: pause())):
        store.reclaim()
        assert any(name.endswith(".tmp") for name in os.listdir(folder))
    store.reclaim("acme")
    assert not any(name.endswith(".tmp") for name in os.listdir(folder))
