"""`follow`: a read-only store that takes each point at one moment, and can be promoted."""

import gc
import itertools
import os
import random
import shutil
import threading
from contextlib import closing
from pathlib import Path

import pytest
from children import Child, eventually, in_child
from locations import Proxy, bytes_fetched, objects, opened
from powerloss import Disk
from scale import rounds
from stores import contents, flip, holds_deleted_files, lay_out, rows, skip_syncs
from workload import TINY, steps

import keyrange
from keyrange import Backups, Column, InvalidInputError, NotFoundError, ReadOnlyError
from keyrange.keyfile import syscalls


@pytest.fixture
def path(tmp_path):
    return tmp_path / "standby"


def catches_up(standby, point):
    eventually(lambda: standby._engine.standby.read().point >= point.id)


@pytest.mark.parametrize("shards", [0, 2])
def test_it_is_the_store_at_each_point(folder, backups, path, shards):
    skip_syncs()
    with keyrange.open_sharded(folder, shards, **TINY) if shards else keyrange.open(folder, **TINY) as store:
        backups.save(store)
        with backups.follow(path, interval=0.005) as standby:
            for _, step in steps(shards, rounds(40, 400)):
                step(store)
                catches_up(standby, backups.save(store))
                backups.prune(keep=0)
                assert contents(standby) == contents(store)
            assert (standby.verify().problems, standby.health().ok, standby.stats().tenants) == ([], True, 2)
            eventually(lambda: not list(path.rglob("*.fetch*")))
            eventually(lambda: not holds_deleted_files(path))


def test_a_rate_of_requests_holds_from_the_point_that_has_it(local, backups, path):
    local.tenant("acme").table("t")
    backups.save(local)
    with backups.follow(path, interval=0.01) as standby:
        tenant = standby.tenant("acme")
        tenant.count_request()
        local.set_quota("acme", keyrange.Quota(requests_per_second=0.01))
        backups.save(local)
        eventually(lambda: tenant.quota().requests_per_second)
        tenant.count_request()
        with pytest.raises(keyrange.RateLimitedError):
            tenant.count_request()


def test_handles_searches_keys_and_the_feed_keep_up(local, backups, path):
    shops = local.tenant("acme").create_collection("shops", [Column("name", "text", search=True)])
    local.set_history("acme", 3600)
    secret = local.create_access_key("acme")
    backups.save(local)
    with backups.follow(path, interval=0.01) as standby:
        tenant = standby.authenticate(secret)
        held, before, cursor = tenant.collection("shops"), standby.tenant("acme").snapshot(), tenant.cursor()
        with pytest.raises(ReadOnlyError):
            held.put("1", {"name": "no"})
        shops.put("1", {"name": "corner bakery"})
        local.compact()
        backups.save(local)
        assert [change.key for change in tenant.changes(after=cursor, wait=30)] == ["1"]
        assert ([hit.id for hit in held.search("bakery")], len(before.collection("shops"))) == (["1"], 0)
        local.revoke_access_key(secret)
        catches_up(standby, backups.save(local))
        with pytest.raises(NotFoundError, match="revoked"):
            held.get("1")


def test_readers_in_threads_and_processes_never_see_part_of_a_point(folder, backups, path):
    names, last = [str(number) for number in range(8)], rounds(24, 600)

    def read(standby):
        tables, seen = [standby.tenant(name).table("t") for name in names], 0
        while seen < last:
            for table in tables:
                values = {int(value) for _, value in table.scan()}
                # Every point has one value everywhere, so an older one after a newer is part of a point.
                assert len(values) == 1 and min(values) >= seen
                seen = min(values)

    def write(turn):
        for name in names:
            for key in b"a", b"b", b"c":
                store.tenant(name).table("t").put(key, b"%d" % turn)
        if turn % 5 == 0:
            store.compact()
        if turn % 8 == 4:
            store.reshard(5 - store.shards)
        return backups.save(store)

    skip_syncs()
    with keyrange.open_sharded(folder, 2, sync=False, log_size=2048) as store:
        write(0)
        with backups.follow(path, interval=0.001) as standby:
            children = [Child(lambda: read(opened(path, readonly=True))), Child(read, standby)]
            for turn in range(1, last + 1):
                catches_up(standby, write(turn))
            for child in children:
                child.result()


def test_a_spread_collection_follows_through_a_reshard(sharded, backups, path):
    notes = sharded.tenant("acme").create_collection("notes", [Column("text", "text", search=True)], spread=True)
    backups.save(sharded)
    with backups.follow(path, interval=0.01) as standby:
        held = standby.tenant("acme").collection("notes")
        for turn, shards in enumerate((3, 4, 2), 1):
            notes.put_many((f"{turn}-{number}", {"text": "a note"}) for number in range(20))
            sharded.reshard(shards)
            catches_up(standby, backups.save(sharded))
            assert (len(held.search("note", limit=100)), standby.shards) == (20 * turn, shards)


def test_a_point_fetches_only_what_is_new(store, table, backups, path):
    table.load((b"%05d" % number, os.urandom(1000)) for number in range(500))
    table.put_many((b"%05d" % number, os.urandom(1000)) for number in range(100))
    backups.save(store)
    backups.follow(path).close()
    table.put(b"one", b"more")
    backups.save(store)
    with bytes_fetched(backups) as sizes, backups.follow(path, interval=1000) as standby:
        assert contents(standby) == contents(store) and sum(sizes) < 3000


def test_it_serves_on_while_the_location_is_away_or_damaged(store, table, backups, location, path, clock):
    table.put(b"k", b"old")
    backups.save(store)
    with backups.follow(path, interval=0.01) as standby:
        held = standby.tenant("acme").table("events")
        location.rename(away := location.with_name("away"))
        eventually(lambda: not standby.health().ok)
        clock.now += 50
        assert (held[b"k"], standby.lag) == (b"old", 50)
    with backups.follow(path, interval=0.01) as standby:
        held = standby.tenant("acme").table("events")
        assert held[b"k"] == b"old" and not standby.health().ok
        table.put(b"k", b"new")
        Backups(away).save(store)
        flip(damaged := max(objects(away, "*.frames")), 40)
        away.rename(location)
        eventually(lambda: damaged.name in str(standby.health().problems))
        assert held[b"k"] == b"old"
        backups.verify()
        catches_up(standby, backups.save(store))
        assert (held[b"k"], standby.lag < 0.001) == (b"new", True)
        eventually(lambda: standby.health().ok)


def test_it_survives_an_unreachable_bucket(store, table, bucket, path, tmp_path):
    backups = bucket.backups(tmp_path.name)
    backups.save(store)
    with closing(Proxy(bucket.port)) as proxy:
        behind = Backups(bucket.url(tmp_path.name), **bucket.options(proxy.port), retry_config={"max_retries": 0})
        with behind.follow(path, interval=0.02) as standby:
            proxy.cuts = lambda *_: True
            eventually(lambda: not standby.health().ok)
            table.put(b"k", b"v")
            point = backups.save(store)
            assert len(standby.tenant("acme").table("events")) == 0
            proxy.cuts = lambda *_: False
            catches_up(standby, point)
            assert contents(standby) == contents(store)


def test_it_takes_nothing_from_other_backups(store, table, backups, location, path, tmp_path):
    backups.save(store)
    with backups.follow(path, interval=0.01) as standby, keyrange.open(tmp_path / "other") as other:
        shutil.rmtree(location)
        backups.save(other)
        eventually(lambda: "other backups" in str(standby.health().problems))
        assert standby.tenants() == ["acme"]
    with pytest.raises(InvalidInputError, match="other backups"):
        backups.follow(path)


def test_it_goes_back_with_a_restored_store_that_takes_over(local, backups, path, tmp_path):
    def grow(store, value):
        for number in range(3):
            store.tenant("acme").table("t").put_many(rows(20 + number, value))
            store.flush()
        store.tenant("acme").table("t").put(b"last", value)

    local.tenant("acme").table("t").load((b"%05d" % number, os.urandom(1000)) for number in range(300))
    early = backups.save(local)
    grow(local, b"mistake")
    if isinstance(local, keyrange.ShardedStore):
        local.reshard(4)
    backups.save(local)
    backups.restore(tmp_path / "restored", early)
    with backups.follow(path, interval=0.01) as standby, opened(tmp_path / "restored", auto_compact=False) as new:
        held, before = standby.tenant("acme").table("t"), standby.tenant("acme").snapshot()
        assert held[b"last"] == b"mistake"
        grow(new, b"mended!")
        for _ in range(2):
            catches_up(standby, backups.save(new, take_over=True))
            assert (contents(standby), held[b"last"]) == (contents(new), new.tenant("acme").table("t")[b"last"])
            assert (before.table("t")[b"last"], standby.verify().problems) == (b"mistake", [])
            grow(new, b"later")
    with opened(path) as promoted:
        assert promoted.verify().problems == [] and len(promoted.tenant("acme").table("t")) == 323


def test_shards_that_a_take_over_lacks_are_emptied_and_can_come_back(sharded, backups, path, tmp_path):
    def write(store, value):
        for name in names:
            store.tenant(name).table("t").put(b"k", value)

    names = [str(number) for number in range(12)]
    write(sharded, b"first")
    backups.restore(tmp_path / "restored", backups.save(sharded))
    sharded.reshard(5)
    write(sharded, b"mistake")
    backups.save(sharded)
    with backups.follow(path, interval=0.01) as standby, opened(tmp_path / "restored", sync=False) as new:
        held = [standby.tenant(name).table("t") for name in names]
        assert {table[b"k"] for table in held} == {b"mistake"}
        for shards, value in (3, b"first"), (3, b"second"), (5, b"third"):
            new.reshard(shards)
            write(new, value)
            catches_up(standby, backups.save(new, take_over=True))
            assert ({table[b"k"] for table in held}, standby.verify().problems) == ({value}, [])


def test_it_goes_along_with_an_unrelated_sharded_store(sharded, backups, path, tmp_path):
    sharded.tenant("old").table("t").put(b"k", b"")
    backups.save(sharded)
    with backups.follow(path, interval=0.01) as standby, keyrange.open_sharded(tmp_path / "other", 2) as other:
        assert standby.tenants() == ["old"]
        other.tenant("new").table("t").put(b"k", b"")
        catches_up(standby, backups.save(other, take_over=True))
        assert (contents(standby), standby.shards, standby.health().ok) == (contents(other), 2, True)


def test_without_room_it_downloads_nothing(store, table, backups, path, monkeypatch):
    backups.save(store)
    backups.follow(path).close()
    table.load((b"%05d" % number, os.urandom(1000)) for number in range(500))
    backups.save(store)
    monkeypatch.setattr(os, "fstatvfs", lambda _: os.statvfs_result((4096, 4096, 100, 10, 10, 0, 0, 0, 0, 255)))
    with bytes_fetched(backups) as sizes, backups.follow(path, interval=1000) as standby:
        assert "more bytes" in str(standby.health().problems) and sum(sizes) < 5000


def test_following_again_fetches_files_that_have_gone(store, table, backups, path):
    table.load(rows(10))
    backups.save(store)
    for pattern in "*.log", "*.segment", "*.log":
        backups.follow(path).close()
        max(path.glob(pattern)).unlink()
    with backups.follow(path) as standby:
        assert contents(standby) == contents(store)


@pytest.mark.parametrize("is_following", [True, False])
def test_opening_it_for_writing_promotes_it(local, backups, path, is_following):
    local.tenant("acme").table("t").load(rows(10))
    local.tenant("acme").table("t").put(b"logged", b"")
    backups.save(local)
    with backups.follow(path, interval=0.01) as standby, opened(path, readonly=True) as reader:
        held = reader.tenant("acme").table("t")
        assert keyrange.is_standby(path) and reader.lag is not None and len(held) == 11
        with pytest.raises(InvalidInputError, match="standby"):
            keyrange.repair(path)
        if not is_following:
            standby.close()
        with opened(path) as promoted:
            promoted.tenant("acme").table("t").put(b"own", b"")
            local.tenant("acme").table("t").put(b"the old primary's", b"")
            backups.save(local)
            eventually(lambda: not any("following" in each.name for each in threading.enumerate()))
            promoted.compact()
            assert (keyrange.is_standby(path), reader.lag, promoted.verify().problems) == (False, None, [])
            assert held == dict([*rows(10), (b"logged", b""), (b"own", b"")])
            with pytest.raises(InvalidInputError, match="another store"):
                backups.save(promoted)
    with pytest.raises(InvalidInputError, match="not empty"):
        backups.follow(path)


def test_another_follower_or_a_forked_child_takes_over(store, table, backups, path):
    def wait_for(standby, key):
        eventually(lambda: key in standby.tenant("acme").table("events"))

    backups.save(store)
    with backups.follow(path, interval=0.01) as first, backups.follow(path, interval=0.01) as second:
        first.close()
        table.put(b"1", b"")
        backups.save(store)
        wait_for(second, b"1")
        child = Child(wait_for, second, b"2")
    table.put(b"2", b"")
    backups.save(store)
    child.result()


def test_a_standby_that_is_dropped_stops_following(store, backups, path):
    def drop_one():
        backups.follow(path, interval=0.01)
        gc.collect()
        eventually(lambda: not any("following" in each.name for each in threading.enumerate()))

    backups.save(store)
    in_child(drop_one)


@pytest.mark.parametrize("seed", range(rounds(1, 20)))
def test_a_power_cut_leaves_it_at_a_point_and_so_does_one_in_its_promotion(folder, backups, path, tmp_path, seed):
    def cut_the_power_during(call, allowed):
        def observe(*event):
            images.extend(disk.images())
            return disk.note(*event)

        images = []
        syscalls.observe(observe)
        call()
        skip_syncs()
        for image in chance.sample(images, min(len(images), rounds(7, 1000))):
            check(image, allowed)
        check(disk.images()[0], allowed[-1:])

    def check(image, allowed):
        lay_out(copy := tmp_path / f"image-{next(numbers)}", image)
        for options in {"readonly": True}, {}:
            with keyrange.open(copy, **options) as found:
                assert contents(found) in allowed and found.verify().problems == []
        shutil.rmtree(copy)

    chance, numbers = random.Random(seed), itertools.count()
    # No transfer runs beside the taking of an image.
    backups._location.streams = 0
    with keyrange.open(folder, auto_compact=False, **TINY) as store:
        backups.save(store)
        backups.follow(path).close()
        with closing(Disk(str(Path(path)), chance)) as disk:
            for _, step in steps(seed, 12):
                before = contents(store)
                step(store)
                store.tenant("c").table("t").put_many(rows(3, chance.randbytes(50)))
                store._engine.upkeep.wait()
                backups.save(store)
                cut_the_power_during(lambda: backups.follow(path, interval=1000).close(), [before, contents(store)])
            cut_the_power_during(lambda: keyrange.open(path, auto_compact=False).close(), [contents(store)])
