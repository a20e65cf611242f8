"""Kills, races, failed uploads and damage. Every listed point must restore to the model's state, or name the damage."""

import errno
import itertools
import os
import random
import shutil
import signal
import time
from contextlib import closing, suppress
from datetime import timedelta
from pathlib import Path

import pytest
from children import Child, in_children
from commandline import engine
from locations import Proxy, intercepted, objects, opened, restored, size_of
from scale import rounds
from stores import contents, flip, only, overwrite, rows, skip_syncs
from workload import TINY, steps

import keyrange
from keyrange import Backups, CorruptionError, NotFoundError, StorageError, UnavailableError
from keyrange.backups.location.folder import FolderLocation
from keyrange.backups.saving import logs
from keyrange.keyfile import syscalls
from keyrange.keyfile.descriptor import Descriptor
from keyrange.testing import ModelStore


def killed_at(step, call):
    """Runs `call` in a child that dies just before its `step`th change of a file. Returns whether it got that far."""
    if not (pid := os.fork()):
        counter = itertools.count()

        def observe(operation, *_):
            if next(counter) == step:
                os.kill(os.getpid(), signal.SIGKILL)
            return operation.startswith("sync")

        syscalls.observe(observe)
        try:
            call()
            os._exit(0)
        finally:
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert status in (0, -signal.SIGKILL)
    return bool(status)


def test_a_save_or_a_prune_killed_at_any_step_leaves_every_point_whole(store, table, backups, location, tmp_path):
    skip_syncs()
    states = {}
    for call in lambda: backups.save(store), lambda: backups.prune(keep=0):
        for step in itertools.count():
            table.put_many(rows(3, b"%d" % step))
            if step % 4 == 0:
                store.compact()
            table.put(b"step", b"%d" % step)
            states[backups.save(store).id] = contents(store)
            table.put(b"more", b"%d" % step)
            store.flush()
            table.put(b"last", b"%d" % step)
            was_killed = killed_at(step, call)
            points = backups.points()
            states.setdefault(points[-1].id, contents(store))
            for point in points[0], points[-1]:
                assert restored(backups, tmp_path, point) == states[point.id]
            if not was_killed:
                break
        assert step > 5 and backups.verify().problems == []
    backups.save(store)
    backups.prune(keep=0)
    assert len(objects(location)) == backups.verify().files


def test_a_save_that_was_cut_off_is_taken_up_but_not_trusted(store, table, backups, location, tmp_path):
    table.load((b"%05d" % number, os.urandom(1000)) for number in range(13_000))

    def refuse_the_point(method, name, *_):
        if method == "create" and "notes" not in name:
            raise UnavailableError("cut off")

    with intercepted(backups, refuse_the_point), pytest.raises(UnavailableError):
        backups.save(store)
    flip(max(objects(location, "*.1")), 100_000)
    assert 3_000_000 < backups.save(store).bytes_sent < 4_400_000
    assert restored(backups, tmp_path) == contents(store)


@pytest.mark.parametrize("others", [1, 3])
def test_a_slow_save_that_others_and_a_prune_overtake_starts_again(store, table, backups, location, tmp_path, others):
    backups.save(store)
    table.put_many(rows(5))
    store.flush()
    rival, turns = Backups(location), [None]

    def overtake(method, name, *_):
        if method == "create" and turns and turns.pop() is None:
            for number in range(others):
                table.put(b"rival", b"%d" % number)
                store.compact()
                rival.save(store)
            rival.prune(keep=0)

    with intercepted(backups, overtake):
        point = backups.save(store)
    assert [each.id for each in backups.points()] == [others + 1, point.id]
    assert (restored(backups, tmp_path), backups.verify().problems) == (contents(store), [])


def test_a_prune_in_the_middle_of_a_restore_is_no_damage(store, table, backups, location, tmp_path):
    def prune_once(method, name, *_):
        if method == "get" and name.endswith(".0") and turns and turns.pop():
            table.put(b"newer", os.urandom(4))
            store.compact()
            rival.save(store)
            rival.prune(keep=0)

    table.load(rows(5))
    rival, turns = Backups(location), [True]
    backups.save(store)
    with intercepted(backups, prune_once):
        assert restored(backups, tmp_path) == contents(store)
        turns.append(True)
        assert backups.verify().problems == []
        turns.append(True)
        with pytest.raises(NotFoundError, match="no point 3"):
            backups.restore(tmp_path / "never", 3)


@pytest.mark.parametrize("kind", ["folder", "s3"])
def test_savers_pruners_and_a_second_store_at_once(folder, location, tmp_path, request, kind):
    backups = Backups(location) if kind == "folder" else request.getfixturevalue("bucket").backups(tmp_path.name)
    with keyrange.open(folder) as store:
        store.tenant("acme").table("t")
        backups.save(store)

    def work(number):
        skip_syncs()
        with keyrange.open(folder if number < 3 else tmp_path / "second", sync=False, **TINY) as store:
            for turn in range(rounds(6, 300)):
                store.tenant("acme").table("t").put(b"%d" % number, b"%d" % turn * 200)
                if number == 3:
                    with pytest.raises(keyrange.InvalidInputError):
                        backups.save(store)
                    backups.prune(keep=0)
                    assert backups.verify().problems == []
                else:
                    backups.save(store)
                    backups.prune(keep=0.05)

    in_children(4, work)
    with keyrange.open(folder, readonly=True) as store:
        assert (restored(backups, tmp_path), backups.verify().problems) == (contents(store), [])


def test_a_location_without_conditional_writes_is_refused(store, backups, monkeypatch):
    monkeypatch.setattr(FolderLocation, "create", lambda location, *arguments: not location.put(*arguments))
    with pytest.raises(StorageError, match="overwrites"):
        backups.save(store)


HARMS = {
    "flipped": lambda path, chance: flip(path, chance.randrange(path.stat().st_size), chance.randrange(8)),
    "cut": lambda path, chance: os.truncate(path, chance.randrange(path.stat().st_size)),
    "longer": lambda path, chance: overwrite(path, path.stat().st_size, b"\0"),
    "deleted": lambda path, chance: path.unlink(),
    "swapped": lambda path, chance: path.write_bytes(
        chance.choice([each for each in objects(path.parents[2]) if each != path]).read_bytes()
    ),
}


@pytest.mark.parametrize("harm", HARMS)
def test_damage_to_any_object_is_named_and_the_next_save_is_whole(store, table, backups, location, tmp_path, harm):
    skip_syncs()
    table.load(rows(40))
    table.put(b"logged", b"")
    backups.save(store)
    for index in range(len(objects(location))):
        path = objects(location)[index]
        name = str(path.relative_to(location))
        if harm == "deleted" and name.startswith("points"):
            continue
        HARMS[harm](path, random.Random(index))
        fresh = Backups(location)
        assert [each.file for each in fresh.verify().problems] == [name]
        # A whole restore has no need of a file's index, and a tenant's reads only its own chunks.
        if not name.endswith("index"):
            with pytest.raises(CorruptionError, match=name):
                fresh.restore(tmp_path / "never")
        with suppress(CorruptionError):
            assert fresh.restore_tenant(store, "acme").table("events") == dict([*rows(40), (b"logged", b"")])
            table.put(b"logged", b"")
        assert not (tmp_path / "never").exists()
        assert restored(fresh, tmp_path, fresh.save(store)) == contents(store)
        fresh.prune(keep=0)
        assert fresh.verify().problems == []


def test_a_save_notices_a_missing_object_and_verify_a_missing_point(store, table, backups, location, tmp_path):
    table.load(rows(40))
    for _ in range(3):
        backups.save(store)
    only(location, "points/*/002").unlink()
    assert ["lost point 2" in each.message for each in backups.verify().problems] == [True]
    max(objects(location, "*.0")).unlink()
    assert restored(backups, tmp_path, Backups(location).save(store)) == contents(store)


@pytest.mark.parametrize("harm", ["flipped", "deleted"])
def test_a_damaged_point_is_not_passed_over_for_an_older_one(store, table, backups, location, tmp_path, harm):
    points = [backups.save(store) for _ in range(3)]
    HARMS[harm](only(location, "points/*/002"), random.Random(0))
    assert backups.points() == [points[0], points[2]]
    with pytest.raises(CorruptionError, match="point 2"):
        backups.restore(tmp_path / "never", points[1].time)
    assert backups.restore(tmp_path / "new", points[2].time) == points[2]


@pytest.mark.parametrize("place", ["range", "trailer", "frame"])
def test_a_damaged_store_is_saved_as_it_is_and_reported(folder, backups, tmp_path, place):
    with keyrange.open(folder, auto_compact=False) as store:
        store.tenant("hurt").table("t").put_many(rows(300))
        store.flush()
        (extent,) = store.tenant("hurt").table("t").extents()
        store.tenant("sound").table("t").put_many(rows(30))
        store.flush()
        store.tenant("hurt").table("t").put(b"logged", b"needle")
        store.tenant("sound").table("t").put(b"logged", b"")
        if place == "frame":
            flip(log := max(Path(folder).glob("*.log")), log.read_bytes().index(b"needle"))
        else:
            flip(path := Path(folder, extent.file), extent.offset + 50 if place == "range" else path.stat().st_size - 3)
        point = backups.save(store)
    assert [each.tenant for each in point.problems] == [None if place == "trailer" else "hurt"]
    assert backups.points()[0].problems == point.problems and len(backups.verify().problems) == 1
    with keyrange.open(tmp_path / "other") as other:
        assert backups.restore_tenant(other, "sound").table("t") == dict([*rows(30), (b"logged", b"")])
        with pytest.raises(CorruptionError, match="was damaged when it was saved"):
            backups.restore_tenant(other, "hurt")
    assert backups.restore(tmp_path / "new").problems == point.problems
    assert keyrange.repair(tmp_path / "new").found
    with keyrange.open(tmp_path / "new") as new:
        assert (len(new.tenant("sound").table("t")), new.verify().problems) == (31, [])


def test_a_shard_whose_new_frames_are_damaged_under_the_saver_is_carried_over(folder, backups, tmp_path):
    with keyrange.open_sharded(folder, 2) as store:
        tables = {store.shard_of(name): store.tenant(name).table("t") for name in "abcdef"}
        backups.save(store)
        for table in tables.values():
            table.put(b"k", b"needle")
            assert table[b"k"] == b"needle"
        flip(log := only(folder, "shard-000/*.log"), log.read_bytes().index(b"needle") - 55)
        assert [each.file for each in backups.save(store).problems] == ["shard-000"]
    assert sum(map(len, restored(backups, tmp_path).values())) == 1


def test_an_unreadable_shard_does_not_end_the_backups_of_the_others(folder, backups, tmp_path):
    with keyrange.open_sharded(folder, 2) as store:
        names = {store.shard_of(name): name for name in "abcdef"}
        for name in names.values():
            store.tenant(name).table("t").put(b"k", b"old")
        backups.save(store)
    flip(only(folder, "shard-000/*.log"), 20)
    with keyrange.open_sharded(folder) as store:
        store.tenant(names[1]).table("t").put(b"k", b"new")
        assert [each.file for each in backups.save(store).problems] == ["shard-000"]
    assert restored(backups, tmp_path) == {(names[0], "t"): [(b"k", b"old")], (names[1], "t"): [(b"k", b"new")]}


def test_a_restore_killed_at_any_step_is_no_store_until_it_is_whole(local, backups, tmp_path):
    for name in "ab":
        local.tenant(name).table("t").load(rows(5))
        local.tenant(name).table("t").put(b"logged", b"")
    backups.save(local)
    skip_syncs()
    for step in itertools.count(0, rounds(3 if isinstance(local, keyrange.Store) else 13, 1)):
        path = tmp_path / str(step)
        was_killed = killed_at(step, lambda path=path: backups.restore(path))
        if (path / "unfinished-copy").exists():
            for call in keyrange.open, keyrange.open_sharded, keyrange.repair:
                with pytest.raises(NotFoundError, match="cut off"):
                    call(path)
        if not (keyrange.is_sharded(path) or (path / "Table.meta").exists()) or (path / "unfinished-copy").exists():
            backups.restore(path)
        with opened(path, readonly=True) as store:
            assert store.lag is None
            assert (contents(store), store.verify().problems) == (contents(local), [])
        if not was_killed:
            break
    assert step > 20


def test_a_store_that_has_lost_table_meta_is_not_taken_for_an_unfinished_restore(store, table, backups, tmp_path):
    table.put(b"k", b"v")
    backups.save(store)
    backups.follow(path := tmp_path / "promoted").close()
    with keyrange.open(path) as promoted:
        promoted.flush()
    (path / "Table.meta").unlink()
    with pytest.raises(keyrange.InvalidInputError, match="not empty"):
        Backups(tmp_path / "mistyped").restore(path)
    assert keyrange.repair(path).lost == []


def test_an_outdated_copy_is_refused_though_the_newest_point_is_damaged(store, table, backups, location, tmp_path):
    shutil.copytree(store.path, tmp_path / "copy")
    table.put(b"k", b"v")
    for _ in range(2):
        backups.save(store)
    flip(only(location, "points/*/002"), 20)
    with keyrange.open(tmp_path / "copy") as copy, pytest.raises(keyrange.InvalidInputError, match="outdated"):
        backups.save(copy)


def test_an_object_that_its_disk_cannot_read_is_damage(store, table, backups, location, tmp_path, monkeypatch):
    def opening(path, flags):
        if path == str(unreadable):
            raise StorageError(errno.EIO, "Input/output error", path)
        return Descriptor(path, flags)

    table.load(rows(40))
    backups.save(store)
    unreadable = max(objects(location, "*.0"))
    monkeypatch.setattr("keyrange.backups.location.folder.Descriptor", opening)
    assert [each.file for each in backups.verify().problems] == [str(unreadable.relative_to(location))]
    assert restored(backups, tmp_path, backups.save(store)) == contents(store)


def test_a_file_that_was_saved_damaged_is_sent_again_once_it_is_sound(folder, backups, location, tmp_path):
    with keyrange.open(folder) as store:
        store.tenant("acme").table("t").load(rows(300))
        extent, expected = store.tenant("acme").table("t").extents()[0], contents(store)
    for problems in 1, 0:
        flip(Path(folder, extent.file), extent.offset + 50)
        with keyrange.open(folder) as store:
            assert len(Backups(location).save(store).problems) == problems
        backups.follow(tmp_path / "standby").close()
    with backups.follow(tmp_path / "standby") as standby:
        assert restored(backups, tmp_path) == contents(standby) == expected


def test_joining_small_pieces_keeps_frames_that_were_sent_sound(folder, backups, tmp_path, monkeypatch):
    monkeypatch.setattr(logs, "RUN", 4)
    monkeypatch.setattr(logs, "MANY_PIECES", 0)
    with keyrange.open(folder) as store:
        store.tenant("acme").table("t").put(b"k", b"needle")
        backups.save(store)
        flip(log := only(folder, "*.log"), log.read_bytes().index(b"needle"))
        for number in range(5):
            store.tenant("other").table("t").put(b"%d" % number, b"")
            backups.save(store)
    assert restored(backups, tmp_path)["acme", "t"] == [(b"k", b"needle")]


def test_a_full_location_gets_its_room_back(store, table, folder, location, monkeypatch):
    def fill_up(operation, *arguments):
        if operation == "write" and size_of(location) > 1_000_000:
            raise OSError(errno.ENOSPC, "No space left on device")

    # No transfer renames an object while the sizes are added up.
    monkeypatch.setattr(FolderLocation, "streams", 0)
    table.put(b"k", b"")
    Backups(location).save(store)
    table.load((b"%05d" % number, os.urandom(1000)) for number in range(1500))
    syscalls.observe(fill_up)
    with pytest.raises(StorageError):
        Backups(location).save(store)
    syscalls.observe(None)
    table.clear()
    store.compact()
    syscalls.observe(fill_up)
    assert [engine("backups", "save", folder, location, *keep).status for keep in ((), ("--keep", "1d"))] == [1, 0]
    assert (len(Backups(location).points()), Backups(location).verify().problems) == (2, [])


def test_a_prune_leaves_the_objects_of_a_save_under_way(store, table, backups, location, tmp_path):
    backups.save(store)
    table.load(rows(40))
    with intercepted(backups, lambda method, *_: method == "create" and Backups(location).prune(keep=0)):
        backups.save(store)
    assert restored(backups, tmp_path) == contents(store)


class Ordeal:
    """A random life of a store beside its model, in which saves and prunes fail in every way."""

    def __init__(self, seed, store, backups, scratch):
        self.chance, self.store, self.backups, self.scratch = random.Random(seed), store, backups, scratch
        self.model, self.states, self.harmed = ModelStore(), {}, set()
        self.steps = steps(seed, rounds(30, 120))

    def run(self, calls):
        for _, step in self.steps:
            for each in self.store, self.model:
                step(each)
            with suppress(StorageError, UnavailableError):
                self.chance.choice(calls)()
            # A save that has failed may have made its point all the same.
            for number in self.backups._series.listed().numbers:
                self.states.setdefault(number, contents(self.model))
            if self.chance.random() < 0.3:
                self.check(self.backups.points()[-1:])
        self.check(self.backups.points())
        self.backups.verify()
        assert restored(self.backups, self.scratch, self.save()) == contents(self.model)

    def save(self):
        return self.backups.save(self.store)

    def prune(self):
        points = self.backups.points()
        age = time.time() - self.chance.choice(points).time.timestamp() if points else 1
        with suppress(CorruptionError):
            self.backups.prune(keep=age)

    def check(self, points):
        for point in points:
            try:
                assert restored(self.backups, self.scratch, point) == self.states[point.id]
                tenant = self.chance.choice(self.store.tenants())
                if state := {key[1]: each for key, each in self.states[point.id].items() if key[0] == tenant}:
                    copy = self.backups.restore_tenant(self.store, tenant, point, "copy")
                    assert {name: list(copy.table(name).scan()) for name in copy.tables()} == state
                    self.store.drop_tenant("copy")
            except CorruptionError as error:
                assert any(name in str(error) for name in self.harmed)
                assert {each.file for each in self.backups.verify().problems} & self.harmed


def ordeal_store(folder, seed):
    options = {"sync": False, **TINY}
    return keyrange.open_sharded(folder, 2, **options) if seed % 2 else keyrange.open(folder, **options)


@pytest.mark.parametrize("seed", range(rounds(2, 200)))
def test_a_random_life_with_kills_failures_and_damage(folder, backups, location, tmp_path, seed):
    def killed(call):
        return lambda: killed_at(chance.randrange(25), call)

    def failing():
        def fail(*_):
            if chance.random() < 0.15:
                raise StorageError(errno.EIO, "injected")

        with intercepted(backups, fail):
            chance.choice([ordeal.save, ordeal.save, ordeal.prune])()

    def harm():
        ordeal.save()
        # The newest point's loss is the one that nothing can show.
        path = chance.choice([each for each in objects(location) if each.stat().st_size and each.suffix != ".tmp"])
        kinds = [kind for kind in HARMS if kind != "deleted" or "points" not in path.parts]
        ordeal.harmed.add(str(path.relative_to(location)))
        HARMS[chance.choice(kinds)](path, chance)

    skip_syncs()
    with ordeal_store(folder, seed) as store:
        chance = (ordeal := Ordeal(seed, store, backups, tmp_path)).chance
        ordeal.run([*[ordeal.save] * 4, ordeal.prune, killed(ordeal.save), killed(ordeal.prune), failing, harm])


@pytest.mark.parametrize("seed", range(rounds(1, 20)))
def test_a_random_life_on_s3_with_kills_and_connections_that_are_cut(folder, bucket, tmp_path, seed):
    def cut_off():
        proxy.cuts = lambda is_upward, data: chance.random() < 0.08
        try:
            chance.choice([ordeal.save, ordeal.save, ordeal.prune])()
        finally:
            proxy.cuts = lambda *_: False

    def killed():
        def save_until_killed():
            signal.setitimer(signal.ITIMER_REAL, delay)
            while True:
                ordeal.save()

        delay = chance.uniform(0.02, 0.2)
        os.waitpid(Child(save_until_killed).pid, 0)
        time.sleep(0.05)  # For a request that had left the child.

    skip_syncs()
    with closing(Proxy(bucket.port)) as proxy, ordeal_store(folder, seed) as store:
        retrying = {"max_retries": seed % 2, "backoff": {"init_backoff": timedelta(milliseconds=1)}}
        backups = Backups(bucket.url(tmp_path.name), **bucket.options(proxy.port), retry_config=retrying)
        chance = (ordeal := Ordeal(seed, store, backups, tmp_path)).chance
        ordeal.run([ordeal.save, ordeal.save, ordeal.prune, cut_off, cut_off, cut_off, killed])
