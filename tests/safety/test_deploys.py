"""What deploy scripts and operators do to a store's folder while it is open."""

import os
import shutil
import tempfile
from pathlib import Path

import lmdb
import pytest
from children import in_child, paused_in
from stores import contents, files_of, rows

import keyrange
from keyrange import Column

NOBODY = 65534
OPENERS = {"plain": keyrange.open, "sharded": lambda folder, **options: keyrange.open_sharded(folder, 3, **options)}
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as two users")


def state_of(folder):
    """Every name, byte and time of change under it."""
    paths = [Path(folder), *Path(folder).rglob("*")]
    return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in paths}


def use_every_file(store, tmp_path):
    """Of tenants that are new, and so on shards that it has not opened yet."""
    store.set_quota("limited", keyrange.Quota(writes_per_second=10**6))
    for name in "a", "limited", "b", "c", "d":
        store.tenant(name).table("t").put_many(rows(200, bytes(100), start=1000))
    things = store.tenant("e").create_collection("things", [Column("n", "int", index=True)])
    things.load([("x", {"n": 1})])
    assert store.tenant("e").jobs.upload("things", [("y", {"n": 2})]).wait(30).status == "done"
    store.compact()
    store.backup(tmp_path / "later")


@pytest.mark.parametrize("kind", OPENERS)
@pytest.mark.parametrize("how", ["folder", "parent", "link"])
def test_an_opening_stays_with_its_folder_when_another_takes_the_path(tmp_path, kind, how):
    live, backup = tmp_path / "live/data", tmp_path / "backup/data"
    (tmp_path / "link").symlink_to("live")
    with OPENERS[kind](tmp_path / "link/data" if how == "link" else live, log_size=4096) as old:
        old.tenant("a").table("t").load(rows(100))
        old.backup(backup)
        old.tenant("a").table("t").put(b"later", b"")
        if how == "link":
            (tmp_path / "link").unlink()
            (tmp_path / "link").symlink_to("backup")
            restored, moved = backup, live
        else:
            depth = ["folder", "parent"].index(how)
            [live, live.parent][depth].rename(tmp_path / "moved")
            [backup, backup.parent][depth].rename([live, live.parent][depth])
            restored, moved = live, tmp_path / ["moved", "moved/data"][depth]
        before = state_of(restored)
        use_every_file(old, tmp_path)
        expected = contents(old)
    assert state_of(restored) == before
    with OPENERS[kind](moved) as store:
        assert contents(store) == expected and store.verify().problems == []
    with OPENERS[kind](restored) as store:
        assert contents(store) == {("a", "t"): rows(100)} and store.verify().problems == []


@pytest.mark.parametrize("how", ["folder deleted", "files deleted", "files overwritten"])
def test_an_opening_whose_files_were_replaced_refuses_to_touch_the_new_ones(folder, tmp_path, how):
    old = keyrange.open(folder, sync=False)
    table = old.tenant("a").table("t")
    table.put_many(rows(5))
    old.backup(tmp_path / "backup")
    table.put_many(rows(2000, bytes(100)))
    if how == "folder deleted":
        shutil.rmtree(folder)
    for path in Path(folder).iterdir() if how == "files deleted" else ():
        path.unlink()
    shutil.copytree(tmp_path / "backup", folder, dirs_exist_ok=True)
    before = files_of(folder)

    for call in old.flush, old.compact, lambda: table.load(rows(1)):
        with pytest.raises(keyrange.StorageError, match="deleted or replaced while it was open"):
            call()
    old.close()
    assert files_of(folder) == before
    with keyrange.open(folder) as store:
        assert contents(store) == {("a", "t"): rows(5)} and store.verify().problems == []


@pytest.mark.parametrize("kind", OPENERS)
def test_a_restore_that_replaces_only_the_files_that_differ_is_not_corrupted(folder, tmp_path, kind):
    """As rsync makes from a copy of the closed store."""
    with OPENERS[kind](folder) as store:
        store.tenant("a").table("t").put_many(rows(5))
    copy = shutil.copytree(folder, tmp_path / "copy")
    with OPENERS[kind](folder) as old:
        old.tenant("a").table("t").put(b"mistake", b"")
        for name, (_, data) in state_of(copy).items():
            if data and (target := Path(folder, name.relative_to(copy))).read_bytes() != data:
                shutil.copy(name, tmp_path / "next").rename(target)
        before = state_of(folder)
        with pytest.raises(keyrange.StorageError, match="while another process had it open"):
            OPENERS[kind](folder)
        with pytest.raises(keyrange.StorageError, match="deleted or replaced while it was open"):
            old.flush()
    assert state_of(folder) == before
    with OPENERS[kind](folder) as store:
        assert contents(store) == {("a", "t"): rows(5)} and store.verify().problems == []


def test_a_sharded_opening_opens_no_shard_of_the_store_that_took_its_place(folder, tmp_path):
    """How a folder is restored if it is a mount point."""
    with keyrange.open_sharded(folder, 3) as store:
        store.backup(tmp_path / "backup")
    (tmp_path / "moved").mkdir()
    with keyrange.open_sharded(folder) as old:
        for source, target in (Path(folder), tmp_path / "moved"), (tmp_path / "backup", Path(folder)):
            for path in list(source.iterdir()):
                path.rename(target / path.name)
        before = state_of(folder)
        for call in lambda: old.tenant("a").table("t"), lambda: old.reshard(4):
            with pytest.raises(keyrange.StorageError, match="deleted or replaced while it was open"):
                call()
    assert state_of(folder) == before


def test_a_backup_goes_by_where_the_store_is_now(store, folder, tmp_path):
    os.rename(folder, tmp_path / "moved")
    with pytest.raises(keyrange.InvalidInputError, match="own folder"):
        store.backup(tmp_path / "moved/inside")
    store.backup(folder)
    assert os.path.exists(os.path.join(folder, "Table.meta"))


def test_a_relative_path_survives_a_change_of_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with keyrange.open("data") as store:
        monkeypatch.chdir("/")
        use_every_file(store, tmp_path)


def read_in_every_way(store, tmp_path):
    things = store.tenant("a").collection("things")
    assert [hit.id for hit in things.search(where={"n": 1})] == ["x"]
    assert store.verify().problems == [] and store.stats().tenants == 1 and store.layout()
    store.export_tenant("a", tempfile.mkdtemp(dir=tmp_path) + "/export")
    store.backup(tempfile.mkdtemp(dir=tmp_path))


@pytest.mark.parametrize("kind", OPENERS)
@pytest.mark.parametrize("what", ["store", "backup", "backup without control"])
def test_reading_changes_and_creates_nothing(folder, tmp_path, kind, what):
    with OPENERS[kind](folder) as store:
        store.tenant("a").create_collection("things", [Column("n", "int")]).put("x", {"n": 1})
        store.set_quota("a", keyrange.Quota(searches_per_second=2))
        store.set_analytics("a", True)
        store.backup(tmp_path / "backup")
    path = Path(folder) if what == "store" else tmp_path / "backup"
    for control in list(path.rglob("control")) if what == "backup without control" else ():
        control.unlink()
    before = state_of(path)
    with OPENERS[kind](path, readonly=True) as store:
        read_in_every_way(store, tmp_path)
        with pytest.raises(keyrange.RateLimitedError):
            for _ in range(100):
                store.tenant("a").collection("things").search()
    assert state_of(path) == before


@pytest.mark.parametrize("has_control", [True, False])
def test_a_reader_sees_each_writer_that_comes_and_goes(folder, has_control):
    def write(number):
        with keyrange.open(folder) as store:
            store.tenant("a").table("t").put(*rows(1, start=number)[0])
            store.tenant("a").create_collection("c", [Column("n", "int")], exist_ok=True).put("x", {"n": number})
            if number % 3 == 2:
                store.compact()

    write(0)
    if not has_control:
        os.unlink(os.path.join(folder, "control"))
    with keyrange.open(folder, readonly=True) as reader:
        table, things = reader.tenant("a").table("t"), reader.tenant("a").collection("c")
        first = reader.tenant("a").snapshot()
        for number in range(1, 7):
            assert (len(table), things.get("x")) == (number, {"n": number - 1})
            in_child(write, number)
        assert list(first.table("t").scan()) == rows(1)


@needs_root
@pytest.mark.parametrize("readonly", [True, False])
def test_root_does_not_lock_the_owner_out(readonly):
    def as_owner(function):
        return in_child(lambda: (os.setgid(NOBODY), os.setuid(NOBODY), function())[2])

    def make():
        with keyrange.open(parent / "store") as store:
            store.tenant("a").table("t").put(b"k", b"v")
            store.backup(parent / "backup")

    def write():
        with keyrange.open(parent / "backup") as store:
            store.tenant("a").table("t").put(b"owner", b"")
            store.compact()

    # Not under tmp_path, which other users cannot enter.
    with tempfile.TemporaryDirectory() as name:
        os.chown(parent := Path(name), NOBODY, NOBODY)
        as_owner(make)
        with keyrange.open(parent / "backup", readonly=readonly) as store:
            assert store.verify().problems == []
            if not readonly:
                store.tenant("a").table("t").put(b"root", b"")
                store.compact()
        as_owner(write)


@needs_root
def test_all_that_root_makes_in_a_store_goes_to_its_owner(folder, tmp_path):
    def as_root_with_a_strict_umask():
        os.umask(0o077)
        with keyrange.open_sharded(folder) as store:
            use_every_file(store, tmp_path)
            store.reshard(3)
        os.truncate(Path(folder, "shard-000/Table.meta"), 100)
        assert keyrange.repair(folder).found

    keyrange.open_sharded(folder, 2).close()
    for path in state_of(folder):
        os.chown(path, NOBODY, NOBODY)
    in_child(as_root_with_a_strict_umask)
    assert [path for path in state_of(folder) if path.stat().st_uid != NOBODY] == []


def test_a_store_that_the_earlier_release_has_open_is_refused(store, folder):
    def as_version_0_1_0(pause):
        with lmdb.open(os.path.join(folder, "Table.meta"), subdir=False, lib_version=0):
            pause()

    with paused_in(as_version_0_1_0):
        for readonly in True, False:
            with pytest.raises(keyrange.StorageError, match=r"an earlier release.*stop it first"):
                keyrange.open(folder, readonly=readonly)
    keyrange.open(folder).close()
