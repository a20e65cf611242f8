import errno
import logging
import os
import resource
import shutil
import threading

import pytest
from children import in_child
from scale import rounds
from stores import contents, rows, settle
from workload import LARGE_FRAME, TINY, run_background_work_inline, steps

import keyrange
from keyrange.keyfile import syscalls
from keyrange.testing import ModelStore


class FullDisk:
    """Fills at the nth operation that needs space, in the middle of it if it is a write."""

    def __init__(self, nth):
        self.left, self.full = nth, False

    def __call__(self, operation, *arguments):
        if operation in ("create", "write", "commit"):
            self.left -= 1
            if self.left == -1:
                self.full = True
                if operation == "write":
                    fd, offset, data = arguments
                    os.pwrite(fd, data[: len(data) * 3 // 4], offset)
            if self.full:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return operation.startswith("sync")


def live_through(folder, seed, disk):
    model = ModelStore()
    with keyrange.open(folder, **TINY) as store:
        store._engine.journal.large_frame = LARGE_FRAME
        syscalls.observe(disk)
        for _, step in steps(seed):
            before = contents(model)
            step(model)
            try:
                step(store)
            except keyrange.StorageError as error:
                assert error.errno == errno.ENOSPC and disk.full
                disk.full = False
                # The flush or merge that follows a write runs inline here, and so can fail a write that was stored.
                if contents(store) == before:
                    step(store)
            assert contents(store) == contents(model)
        assert store.verify().problems == []
        disk.left, reached = -1, disk.left < 0
        disk.full = False
    with keyrange.open(folder) as store:
        assert contents(store) == contents(model)
    assert not [name for name in os.listdir(folder) if name.endswith(".tmp")]
    shutil.rmtree(folder)
    return reached


@pytest.mark.parametrize("seed", range(rounds(1, 20)))
def test_the_call_raises_reads_go_on_and_writes_resume(folder, seed, monkeypatch):
    run_background_work_inline(monkeypatch)
    nth = 0
    while live_through(folder, seed, FullDisk(nth)):
        nth += rounds(2, 1)
    assert nth > 50


def test_after_a_failed_sync_writes_are_refused_until_the_store_is_opened_again(folder):
    def fail(operation, *_):
        if operation == "sync":
            raise OSError(errno.EIO, "I/O error")

    with keyrange.open(folder) as store:
        table = store.tenant("a").table("t")
        table.put(b"before", b"1")
        syscalls.observe(fail)
        with pytest.raises(keyrange.StorageError):
            table.put(b"unknown", b"2")
        rewritten = []
        syscalls.observe(lambda operation, *rest: rewritten.append(rest[2]) if operation == "write" else None)
        with pytest.raises(keyrange.StorageError, match="open the store again"):
            table.put(b"refused", b"3")
        assert dict(table) == {b"before": b"1"}

        keyrange.open(folder).close()
        assert any(b"unknown" in data for data in rewritten)
        table.put(b"after", b"4")
        assert dict(table) == {b"before": b"1", b"unknown": b"2", b"after": b"4"}


def fail_in_background(operation, *_):
    if operation == "create" and threading.current_thread().name.startswith("keyrange"):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.mark.parametrize("told_by", ["put", "close"])
def test_a_background_failure_reaches_the_log_and_the_next_caller(folder, caplog, told_by):
    store = keyrange.open(folder, sync=False, log_size=4096)
    table = store.tenant("a").table("t")
    table.put(b"first", bytes(2000))
    syscalls.observe(fail_in_background)
    with store._engine.publisher.locked():
        table.put(b"second", bytes(2000))
    settle(store)
    syscalls.observe(None)
    assert [(record.name, record.levelno) for record in caplog.records] == [("keyrange", logging.ERROR)]

    with pytest.raises(keyrange.StorageError) as raised:
        table.put(b"refused", b"") if told_by == "put" else store.close()
    assert "background flush" in raised.value.__notes__[0]
    store.close()
    with keyrange.open(folder) as store:
        assert list(store.tenant("a").table("t")) == [b"first", b"second"]


def test_a_writer_never_waits_for_a_flush(folder):
    with keyrange.open(folder, sync=False, log_size=1024) as store:
        table = store.tenant("a").table("t")
        writer = threading.Thread(target=lambda: [table.put(*row) for row in rows(200)])
        with store._engine.publisher.locked():
            writer.start()
            writer.join()
            assert sum(name.endswith(".log") for name in os.listdir(folder)) > 10
        assert list(table.scan()) == rows(200)


@pytest.mark.parametrize("limit", [1 << 20, 5 << 20, 9 << 20])
def test_a_load_fails_whole_when_the_system_refuses_a_write_behind_it(store, table, limit):
    """Without the seam, which would keep the writes on the caller's thread."""
    pairs = rows(10_000, bytes(1000))

    def load():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
        with pytest.raises(keyrange.StorageError, match="too large"):
            table.load(pairs)

    in_child(load)
    assert len(table) == 0
    table.load(pairs)
    assert list(table.scan()) == pairs
