import os
import random
import threading
import time
from pathlib import Path

import pytest
from stores import files_of, only, overwrite, rows, settle

import keyrange
from keyrange.compaction.compactor import Compactor
from keyrange.compaction.policy import MAX_SEGMENTS, STALL_FILES, first_to_merge
from keyrange.instance import follower
from keyrange.instance.background import Worker


@pytest.mark.parametrize(
    ("sizes", "first"),
    [([100], None), ([10_000, 1, 1, 1, 1], None), ([10_000, 1, 1, 1, 1, 1], 1), ([10_000, 500, 1, 1, 1, 1, 1], 2)],
)
def test_policy(sizes, first):
    assert first_to_merge(sizes, 1) == first


def test_the_policy_bounds_files_and_rewriting():
    sizes, written = [10**6], 0
    for _ in range(20_000):
        sizes.append(10)
        while (first := first_to_merge(sizes, 1)) is not None:
            sizes[first:] = [sum(sizes[first:])]
            written += sizes[-1]
        assert len(sizes) <= MAX_SEGMENTS + 2
    assert written < 15 * 200_000


def test_each_table_ends_as_one_range_that_needs_no_other(tmp_path):
    names = ["a", "b", "c"]
    with keyrange.open(tmp_path / "store", auto_compact=False) as store:
        for name in names:
            store.tenant(name).table("t").load(rows(900, b"old"))
            store.tenant(name).table("t").put_many(rows(1000, name.encode()))
            store.tenant(name).table("t").delete_range(stop=b"key000100")
        store.compact()
        extents = {name: store.tenant(name).table("t").extents() for name in names}
    keyfile = only(tmp_path / "store", "*.keyfile")
    assert not list((tmp_path / "store").glob("*.segment"))
    for name in "ac":
        ((file, offset, length),) = extents[name]
        assert file == keyfile.name
        overwrite(keyfile, offset, random.Random(0).randbytes(length))
    with keyrange.open(tmp_path / "store") as store:
        table = store.tenant("b").table("t")
        assert list(table.scan()) == rows(1000, b"b")[100:]
        assert (len(table), table.get(b"zzz"), table.get(b"")) == (900, None, None)


@pytest.mark.parametrize("where", ["log", "segment", "keyfile"])
@pytest.mark.parametrize("how", ["drop_tenant", "drop_table", "delete", "delete_range", "overwrite"])
def test_deleted_data_is_in_no_file_after_compacting(store, table, folder, where, how):
    store.tenant("other").table("t").put(b"k", b"kept")
    table.put(b"SECRET key", b"SECRET value")
    {"log": lambda: None, "segment": store.flush, "keyfile": store.compact}[where]()
    assert any(b"SECRET value" in data for data in files_of(folder).values())
    {
        "drop_tenant": lambda: store.drop_tenant("acme"),
        "drop_table": lambda: store.tenant("acme").drop_table("events"),
        "delete": lambda: table.delete(b"SECRET key"),
        "delete_range": lambda: table.delete_range(prefix=b"SECRET"),
        "overwrite": lambda: table.put(b"SECRET key", b""),
    }[how]()
    store.compact()
    gone = b"SECRET value" if how == "overwrite" else b"SECRET"
    assert not any(gone in data for data in files_of(folder).values())
    assert len(store.tenant("acme").table("events")) == (how == "overwrite")


def test_a_drop_does_not_visit_the_rows(folder):
    with keyrange.open(folder, auto_compact=False) as store:
        store.tenant("a").table("t").load(rows(5000))
        file, offset, length = store.tenant("a").table("t").extents()[0]
    overwrite(Path(folder, file), offset, bytes(length))
    with keyrange.open(folder) as store:
        store.drop_tenant("a")
        store.compact()
        assert store.verify().problems == []


@pytest.mark.parametrize("how", ["drop", "delete_range"])
def test_dead_bytes_are_reclaimed_in_the_background(folder, how):
    with keyrange.open(folder) as store:
        store.tenant("a").table("t").load(rows(20_000, bytes(100)))
        store.drop_tenant("a") if how == "drop" else store.tenant("a").table("t").delete_range(b"key000010")
        store.flush()
        settle(store)
        assert store.stats().file_bytes < 10_000


def test_overwrites_keep_the_log_and_the_files_bounded(folder):
    with keyrange.open(folder, sync=False, log_size=1 << 18) as store:
        table = store.tenant("a").table("t")
        for turn in range(50_000):
            table.put_many((b"%d" % key, b"%d" % turn) for key in range(20))
        settle(store)
        assert sum(map(len, files_of(folder).values())) < 1 << 20
        assert len(store.stats().files) <= MAX_SEGMENTS
        assert list(table.values()) == [b"49999"] * 20


@pytest.mark.parametrize("write", ["load", "put_many"])
def test_processes_too_short_lived_to_merge_still_keep_the_files_few(folder, monkeypatch, write):
    monkeypatch.setattr(Worker, "wake", lambda *_: None)
    for number in range(2 * STALL_FILES):
        with keyrange.open(folder) as store:
            getattr(store.tenant("a").table("t"), write)(rows(1, bytes(140_000 * (write != "load")), start=number))
            assert len(store.stats().files) <= STALL_FILES + 2


def test_writes_and_drops_during_a_merge_are_kept(store, table):
    table.load(rows(100))
    doomed = store.tenant("doomed").table("t")
    doomed.load(rows(100))

    def meanwhile(done, total):
        if len(table) == 100:
            table.delete(b"key000000")
            store.drop_tenant("doomed")
            store.tenant("doomed").table("t").put(b"reborn", b"")
            store.flush()

    store.compact(progress=meanwhile)
    assert list(table.scan()) == rows(100)[1:]
    assert list(store.tenant("doomed").table("t")) == [b"reborn"]


@pytest.mark.skipif(not os.path.exists("/proc/self/maps"), reason="needs /proc")
def test_a_compaction_returns_only_once_the_watcher_has_let_go_too(store, table, folder, monkeypatch):
    is_moving, merge_all = threading.Event(), Compactor.merge_all

    def slowly(*_):
        if threading.current_thread() is not threading.main_thread():
            is_moving.set()
            time.sleep(0.1)
        return []

    def merge_and_wait(*arguments):
        monkeypatch.setattr(follower, "_large_files_left_behind", slowly)
        merge_all(*arguments)
        is_moving.wait(5)

    table.load(rows(100))
    assert table.get(b"key000000") == b"value0"
    monkeypatch.setattr(follower, "MOVE_SECONDS", 60)
    monkeypatch.setattr(Compactor, "merge_all", merge_and_wait)
    store.compact()
    assert not [
        each for each in Path("/proc/self/maps").read_text().splitlines() if folder in each and "deleted" in each
    ]


def test_idle_handles_do_not_keep_deleted_files_on_the_disk(store, table, folder):
    table.load(rows(100))
    assert table.get(b"key000000") == b"value0"
    store.compact()
    assert not [
        line for line in Path("/proc/self/maps").read_text().splitlines() if folder in line and "deleted" in line
    ]
