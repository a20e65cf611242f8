"""Shards that no call has opened lose their expired rows all the same, at no cost to the host."""

import os
import shutil
import threading
import time
from contextlib import suppress
from pathlib import Path

import pytest
from children import eventually, in_child
from stores import files_of, size_on_disk

import keyrange
from keyrange.shards import visiting
from keyrange.shards.home import Shards, shard_name
from keyrange.tending.rounds import Tending


@pytest.fixture
def names(folder, clock, monkeypatch):
    """By shard, a tenant. That of shard 0 has a plain table, and the three others have rows that live for a minute."""
    monkeypatch.setattr(visiting, "REST_FACTOR", 0)
    with keyrange.open_sharded(folder, 4, sync=False, auto_compact=False) as store:
        names = {store.shard_of(name): name for name in map(str, range(50))}
        store.tenant(names[0]).table("plain").put(b"k", b"v")
        for shard in 1, 2, 3:
            table = store.tenant(names[shard]).table("t", ttl=60)
            table.put_many((os.urandom(16), bytes(200)) for _ in range(20_000))
            table.put(b"lasting", b"v", ttl=3600)
        store.flush()
    return names


def is_swept(folder, shard):
    return size_on_disk(Path(folder, shard_name(shard))) < 200_000


def held_in_shards(folder):
    held = []
    for link in Path("/proc/self/fd").iterdir():
        with suppress(FileNotFoundError):
            held.append(os.readlink(link))
    return [path for path in held if path.startswith(os.path.join(folder, "shard-"))]


def test_rows_that_expire_after_the_first_visit_go_and_no_shard_stays_open(folder, clock, names):
    plain = files_of(Path(folder, shard_name(0)))
    with keyrange.open_sharded(folder, sync=False) as store:
        eventually(lambda: store._engine.tending._not_before)
        assert not is_swept(folder, 1)
        clock.now += 60
        eventually(lambda: all(is_swept(folder, shard) for shard in (1, 2, 3)) and not held_in_shards(folder))
        assert list(store.tenant(names[1]).table("t")) == [b"lasting"]
    now = files_of(Path(folder, shard_name(0)))
    assert all(now[name] == data for name, data in plain.items() if name.startswith("0"))


def test_a_missing_and_a_damaged_shard_concern_no_other(folder, clock, names):
    shutil.rmtree(Path(folder, shard_name(1)))
    with keyrange.open_sharded(folder, sync=False) as store:
        with Path(folder, shard_name(2), "Table.meta").open("r+b") as meta:
            meta.truncate(os.fstat(meta.fileno()).st_size // 2)
        clock.now += 60
        eventually(lambda: is_swept(folder, 3))
        store.tenant(names[0]).table("plain").put(b"k", b"no error is pending")


@pytest.mark.parametrize(("owner", "method"), [(Shards, "open_shard"), (Tending, "do_all_now")])
def test_a_child_that_is_forked_during_a_visit_lets_go_on_closing(folder, names, monkeypatch, owner, method):
    real, reached = getattr(owner, method), threading.Event()

    def lingering(*arguments):
        result = real(*arguments)
        if not reached.is_set():
            reached.set()
            time.sleep(0.3)
        return result

    def closed():
        store.close()
        return held_in_shards(folder)

    monkeypatch.setattr(owner, method, lingering)
    with keyrange.open_sharded(folder, sync=False) as store:
        assert reached.wait(20) and in_child(closed) == []


def test_closing_ends_a_visit(folder, clock, names, monkeypatch):
    real, reached, outcomes = Tending.do_all_now, threading.Event(), []

    def until_closed(tending):
        reached.set()
        eventually(lambda: tending._engine.closed)
        outcomes.append("closed")
        return real(tending)

    monkeypatch.setattr(Tending, "do_all_now", until_closed)
    with keyrange.open_sharded(folder, sync=False):
        assert reached.wait(20)
    assert outcomes == ["closed"] and held_in_shards(folder) == []
