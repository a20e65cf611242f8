"""Rotating, large batches, and what the journal asks of upkeep."""

import errno
import os
import queue
import threading
import time
from pathlib import Path

import pytest
from children import in_child
from stores import files_of, flip, lay_out, rows

import keyrange
from keyrange.instance.fileset import tenant_tag
from keyrange.instance.pacing import Pacer
from keyrange.instance.upkeep import Upkeep
from keyrange.keyfile import syscalls
from keyrange.log.batch import load_marker
from keyrange.log.readset import ReadSet
from keyrange.log.writelock import holds_a_write_lock
from keyrange.meta.names import tenant_prefix

ACME = tenant_prefix("acme")


@pytest.fixture(autouse=True)
def sealed_logs_stay(monkeypatch):
    monkeypatch.setattr(Upkeep, "after_rotation", lambda upkeep: None)


def watch():
    """A list that gets (operation, its file's name, bytes written, whether the write lock was held)."""
    events = []

    def note(operation, target, *rest):
        path = os.readlink(f"/proc/self/fd/{target}") if isinstance(target, int) else target
        size = len(rest[1]) if operation == "write" else 0
        events.append((operation, os.path.basename(path), size, holds_a_write_lock()))

    syscalls.observe(note)
    return events


def fail_each(failing):
    def fail(operation, *_):
        if operation == failing:
            raise OSError(errno.EIO, "I/O error")

    syscalls.observe(fail)


def logs_in(folder):
    return sorted(path.name for path in Path(folder).glob("*.log"))


@pytest.mark.parametrize("sync", [True, False])
@pytest.mark.parametrize("cause", ["full", "large", "asked"])
def test_a_rotation_holds_the_lock_only_for_a_header_and_a_name(folder, cause, sync):
    with keyrange.open(folder, sync=sync, log_size=4096) as store:
        table = store.tenant("acme").table("t")
        table.put(b"first", bytes(3000))
        store._engine.journal.large_frame = 100 if cause == "large" else 10_000
        events = watch()
        if cause == "asked":
            store._engine.writer.rotate()
        else:
            table.put(b"second", bytes(1500 if cause == "full" else 200))
        assert [(name, size) for name, _, size, locked in events if locked] == [("write", 64), ("rename", 0)]
        assert any(name.startswith("sync") for name, *_ in events) == (sync and cause != "asked")
        assert len(table) == (1 if cause == "asked" else 2) and len(logs_in(folder)) == 2


def test_the_next_synced_write_syncs_every_log_before_it_and_the_folder(folder):
    with keyrange.open(folder, sync=False) as careless, keyrange.open(folder) as careful:
        table = careful.tenant("acme").table("t")
        for row in rows(2):
            careless.tenant("acme").table("t").put(*row)
            careless._engine.writer.rotate()
        events = watch()
        table.put(b"one", b"")
        table.put(b"two", b"")
        synced = [(name, locked) for operation, name, _, locked in events if operation.startswith("sync")]
        assert synced == [(name, False) for name in (*logs_in(folder), "store", "000003.log")]


def test_of_two_rotations_of_one_log_the_second_does_nothing(store, table, folder):
    def overtake(operation, *_):
        if operation == "create":
            syscalls.observe(None)
            store._engine.writer.rotate()
            table.put(b"k", b"")

    syscalls.observe(overtake)
    store._engine.writer.rotate()
    assert len(logs_in(folder)) == 2 and not list(Path(folder).glob("*.tmp"))


def test_a_large_batch_conflicts_with_a_write_made_while_it_was_being_written(store, table, folder):
    def interfere(operation, *_):
        if operation == "write":
            syscalls.observe(None)
            table.put(b"read", b"changed")

    store._engine.journal.large_frame = 1000
    with pytest.raises(keyrange.ConflictError), store.tenant("acme").transaction() as transaction:
        transaction.table("events").get(b"read")
        transaction.table("events").put_many(rows(100))
        syscalls.observe(interfere)
    assert list(table) == [b"read"] and not list(Path(folder).glob("*.tmp"))


def test_the_log_of_a_writer_that_died_while_rotating_is_removed(store, table, folder):
    def die_after_the_rename():
        store._engine.journal.large_frame = 10

        def die(operation, *names):
            if operation == "rename":
                os.rename(*names)
                os._exit(0)

        syscalls.observe(die)
        table.put(b"unacknowledged", b"")

    with pytest.raises(EOFError):
        in_child(die_after_the_rename)
    assert len(logs_in(folder)) == 2
    table.put(b"k", b"")
    assert list(table) == [b"k"] and len(logs_in(folder)) == 1


BREAKS = {
    "short": lambda files: files | {"000002.log": files["000002.log"][:80]},
    "blank": lambda files: files | {"000002.log": bytes(64) + files["000002.log"][64:]},
    "empty": lambda files: files | {"000002.log": b""},
    "missing": lambda files: {name: data for name, data in files.items() if name != "000002.log"},
}


@pytest.mark.parametrize("known_from", [None, "frame", "witness"])
@pytest.mark.parametrize("kind", BREAKS)
def test_a_break_among_the_logs_is_a_torn_tail_unless_they_were_durable(
    store, table, folder, tmp_path, kind, known_from
):
    for key in b"1", b"2":
        table.put(key, b"")
        store._engine.writer.rotate()
    table.put(b"3", b"")
    if known_from:
        store._engine.sync()
        table.put(b"4", b"") if known_from == "frame" else store._engine.journal.attest_synced()
    files = BREAKS[kind](files_of(folder))
    if known_from != "witness":
        del files["control"]
    lay_out(tmp_path / "copy", files)
    for readonly in True, False:
        if known_from:
            with pytest.raises(keyrange.CorruptionError):
                keyrange.open(tmp_path / "copy", readonly=readonly)
        else:
            with keyrange.open(tmp_path / "copy", readonly=readonly) as copy:
                assert list(copy.tenant("acme").table("events")) == [b"1"]
                assert ("000003.log" in logs_in(tmp_path / "copy")) == readonly


def test_a_failed_sync_is_made_good_in_every_log_that_it_covered(folder):
    with keyrange.open(folder, sync=False) as store:
        table = store.tenant("acme").table("t")
        store._engine.writer.rotate()
        table.put(b"k", b"")
        fail_each("sync_folder")
        with pytest.raises(keyrange.StorageError):
            store._engine.sync()
        events = watch()
        with pytest.raises(keyrange.StorageError, match="open the store again"):
            table.put(b"refused", b"")
        with store._engine.publisher.locked():
            other = keyrange.open(folder)
            assert {"000001.log", "000002.log"} <= {name for operation, name, *_ in events if operation == "write"}
        other.close()
        table.put(b"after", b"")


def test_a_loads_marker_starts_a_log_and_carries_its_note(store, table, folder):
    engine, tags = store._engine, [tenant_tag(tenant_prefix(name)) for name in "ab"]
    fileset, before = engine.follower.now()
    assert engine.commit(load_marker(tags, [1], [], b"no-files 0"), ReadSet(tags, before, {}), fileset)
    fileset, after = engine.follower.now()
    log, end = fileset.active.log, after & 0xFFFFFFFF
    assert (log.load_note(end), log.load_note(64)) == (b"no-files 0", None)
    assert fileset.logs[0].log.load_note(log.previous_end) is None
    assert [engine.control.last_write(tag) for tag in tags] == [after, after]
    flip(Path(folder, log.name), 125)
    with pytest.raises(keyrange.CorruptionError):
        log.load_note(end)
    flip(Path(folder, log.name), 125)


def test_an_idle_process_can_let_go_of_a_sealed_log(store, table, folder):
    journal = store._engine.journal
    journal.drop_stale_log()
    assert journal.log is not None
    with keyrange.open(folder) as other:
        other.flush()
    journal.drop_stale_log()
    assert journal.log is None
    table.put(b"k", b"")


def test_a_tenant_is_admitted_once_for_each_allowance(store, table, monkeypatch):
    asked, refusing = [], False

    def admit(pacer, batch):
        asked.append((batch.tag, batch.tables_put()))
        if refusing and batch.tables_put():
            raise keyrange.StorageError(errno.ENOSPC, "full")

    quiet = store.tenant("quiet").table("t")
    monkeypatch.setattr(Pacer, "admit", admit)
    store._engine.journal.allowance, store._engine.journal.large_frame = 10_000, 20_000
    for row in rows(20, bytes(1000)):
        table.put(*row)
        quiet.put(b"k", b"")
    assert asked == [(tenant_tag(ACME), {ACME + b"events"})] * 2
    refusing = True
    for size in 9000, 9000, 30_000:
        with pytest.raises(keyrange.StorageError, match="full"):
            table.put(b"refused", bytes(size))
    store._engine.journal.allowance = 0
    table.delete(b"key000000")
    assert asked[-1][1] == set() and len(table) == 19


@pytest.mark.parametrize("error", [errno.ENOSPC, errno.EDQUOT])
@pytest.mark.parametrize(("failing", "size"), [("write", 10), ("create", 2000), ("write", 2000), ("rename", 2000)])
def test_a_write_is_tried_again_once_upkeep_has_found_room(store, table, monkeypatch, failing, size, error):
    def fill(operation, *_):
        if operation == failing:
            raise OSError(error, os.strerror(error))

    store._engine.journal.large_frame = 1000
    syscalls.observe(fill)
    monkeypatch.setattr(Pacer, "find_room", lambda pacer, batch: False)
    with pytest.raises(keyrange.StorageError) as raised:
        table.put(b"refused", bytes(size))
    assert raised.value.errno == error
    monkeypatch.setattr(Pacer, "find_room", lambda pacer, batch: syscalls.observe(None) or True)
    table.put(b"stored", bytes(size))
    assert list(table) == [b"stored"]


def test_a_small_frame_is_appended_when_there_is_no_room_to_zero_ahead(table):
    def refuse_zeros(operation, *rest):
        if operation == "write" and not any(rest[2]):
            refused.append(True)
            raise OSError(errno.ENOSPC, "full")

    refused = []
    syscalls.observe(refuse_zeros)
    for row in rows(200):
        table.put(*row)
    assert refused and len(table) == 200


def test_longer_frames_are_written_once_even_among_tiny_ones(table):
    events = watch()
    for row in rows(1000, bytes(2000)):
        table.put(*row)
        table.put(b"cursor", b"")
    assert sum(size for _, _, size, _ in events) < 1.2 * 1000 * 2000


def test_a_link_is_announced(store, folder):
    events = watch()
    store._engine.folder.link("000001.log", "linked")
    assert events[0][0] == "link" and os.path.samefile(Path(folder, "000001.log"), Path(folder, "linked"))
    os.unlink(Path(folder, "linked"))


def test_threads_whose_frames_are_synced_do_not_wait_for_the_next_sync(folder):
    with keyrange.open(folder) as store:
        table, control = store.tenant("acme").table("t"), store._engine.control
        table.put(b"", b"")
        began, may_end = queue.Queue(), threading.Semaphore(0)
        syscalls.observe(lambda operation, *_: operation == "sync" and (began.put(1), may_end.acquire(timeout=30)))

        def appended(key):
            tail, writer = control.tail, threading.Thread(target=table.put, args=(key, b""))
            writer.start()
            while control.tail == tail:
                time.sleep(0.001)
            return writer

        first = appended(b"first")
        began.get(timeout=30)
        group = [appended(b"%d" % number) for number in range(8)]
        may_end.release()
        began.get(timeout=30)
        late = [appended(b"late %d" % number) for number in range(8)]
        may_end.release()
        began.get(timeout=30)
        for writer in first, *group:
            writer.join(10)
        waiting = [writer.is_alive() for writer in (first, *group, *late)]
        may_end.release()
        for writer in late:
            writer.join()
        syscalls.observe(None)
        assert waiting == [False] * 9 + [True] * 8 and began.empty()


def test_a_flush_syncs_the_next_log_and_not_those_that_it_replaces(store, table):
    for _ in range(2):
        table.put(b"k", b"v")
        store._engine.writer.rotate()
    events = watch()
    store.flush()
    assert [name for operation, name, *_ in events if operation == "sync" and name.endswith(".log")] == ["000003.log"]
    assert store._engine.control.synced == store._engine.control.tail


def test_a_failed_sync_of_the_next_logs_header_stops_writes_until_recovery(folder):
    with keyrange.open(folder, sync=False) as store:
        table = store.tenant("acme").table("t")
        table.put(b"k", b"v")
        fail_each("sync")
        with pytest.raises(keyrange.StorageError):
            store.flush()
        syscalls.observe(None)
        with pytest.raises(keyrange.StorageError, match="syncing the log has failed"):
            table.put(b"refused", b"")
        with keyrange.open(folder) as recovered:
            recovered.flush()
        assert dict(table) == {b"k": b"v"}


def test_a_load_leaves_no_flush_to_the_background(store, monkeypatch):
    table, wakings = store.tenant("acme").table("t"), []
    monkeypatch.setattr(Upkeep, "after_rotation", wakings.append)
    table.load(rows(50))
    assert (wakings, store._engine.upkeep.sealed_logs(), list(table.scan())) == ([], 0, rows(50))
