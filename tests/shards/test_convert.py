"""A plain store as a sharded one."""

import os
from pathlib import Path

import pytest
from children import paused_in
from commandline import engine
from stores import contents, files_of, flip, format_1_files, lay_out, rows

import keyrange
from keyrange import Column, Quota


def test_tenants_come_along_with_all_that_controls_them(folder, tmp_path):
    with keyrange.open(folder, run_jobs=False) as store:
        for number in range(20):
            store.tenant(str(number)).table("t", compress=True, ttl=3600).put_many(rows(number * 20))
            if number == 9:
                store.flush()
        acme = store.tenant("acme")
        store.set_quota("acme", Quota(max_records=3))
        store.set_quota("only a quota", Quota(searches_per_second=5))
        store.set_analytics("acme", True)
        store.set_history("acme", 3600)
        secret, revoked, cursor = store.create_access_key("acme"), store.create_access_key("acme"), acme.cursor()
        store.revoke_access_key(revoked)
        acme.table("events", keys="int").append(b"")
        acme.table("events").delete(1)
        acme.create_collection("shops", [Column("name", "text", search=True)])
        job, expected, names = acme.jobs.upload("shops", [("1", {"name": "bakery"})]), contents(store), store.tenants()
    before = files_of(folder)
    assert engine("shard", "convert", folder, tmp_path / "new", "--shards", 3, "--json").json["tenants"] == 22
    assert files_of(folder) == before
    with keyrange.open_sharded(tmp_path / "new") as new:
        assert (new.shards, new.tenants(), contents(new), new.verify().problems) == (3, names, expected, [])
        acme = new.authenticate(secret)
        assert acme.jobs.get(job.id).wait().applied == len(acme.collection("shops").search("bakery")) == 1
        assert [change.kind for change in acme.changes(after=cursor)] == ["put", "delete", "put"]
        assert (acme.table("events").append(b""), acme.search_report().enabled) == (2, True)
        with pytest.raises(keyrange.QuotaExceededError):
            acme.table("t").put_many(rows(2))
        with pytest.raises(keyrange.NotFoundError):
            new.authenticate(revoked)
        new.reshard(4)


def test_one_that_is_under_way_is_refused_and_one_that_was_killed_starts_again(store, table, tmp_path):
    (destination := tmp_path / "new").mkdir()
    (destination / "lost+found").mkdir()
    with (
        paused_in(lambda pause: store.convert(destination, 4, progress=lambda *_: pause())),
        pytest.raises(keyrange.InvalidInputError, match="not empty"),
    ):
        store.convert(destination, 2)
    with pytest.raises(keyrange.NotFoundError, match="cut off"):
        keyrange.open_sharded(destination)
    store.convert(destination, 2)
    assert sorted(os.listdir(destination)) == ["lost+found", "router", "shard-000", "shard-001"]
    with keyrange.open_sharded(destination) as new:
        assert contents(new) == contents(store)


def test_a_store_of_format_1(folder, tmp_path):
    lay_out(folder, format_1_files())
    with keyrange.open(folder, readonly=True) as old:
        old.convert(tmp_path / "new", 2)
        with keyrange.open_sharded(tmp_path / "new", readonly=True) as new:
            assert (contents(new), new.verify().problems) == (contents(old), [])


def test_refusals_leave_no_store(folder, tmp_path):
    with keyrange.open(folder) as store:
        store.tenant("acme").table("t").load(rows(300))
        (extent,) = store.tenant("acme").table("t").extents()[:1]
    keyrange.open_sharded(tmp_path / "sharded", 2).close()
    (tmp_path / "empty").mkdir()
    for source, destination, shards, cause in (
        (folder, tmp_path / "sharded", 2, "not empty"),
        (folder, f"{folder}/inside", 2, "inside"),
        (folder, tmp_path / "new", 1000, "256"),
        (tmp_path / "sharded", tmp_path / "new", 2, "reshard"),
        (tmp_path / "missing", tmp_path / "new", 2, "no store"),
    ):
        outcome = engine("shard", "convert", source, destination, "--shards", shards)
        assert outcome.status == 1 and cause in outcome.err
    flip(Path(folder, extent.file), extent.offset + 30)
    for name in "new", "empty":
        assert "damaged" in engine("shard", "convert", folder, tmp_path / name, "--shards", 2).err
    assert (sorted(os.listdir(tmp_path)), os.listdir(tmp_path / "empty")) == (["empty", "sharded", "store"], [])
