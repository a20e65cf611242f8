import os
import random
import signal
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from children import Child, in_child, in_children
from scale import rounds
from stores import contents, files_of, rows, settle

import keyrange

NOBODY = 65534


def test_sixteen_processes_create_one_store_at_once(tmp_path):
    def create(number):
        with keyrange.open(folder) as store:
            store.tenant("shared").table("t").put(b"%02d" % number, b"")

    for attempt in range(rounds(5, 100)):
        folder = tmp_path / str(attempt) / "store"
        in_children(16, create)
        with keyrange.open(folder) as store:
            assert list(store.tenant("shared").table("t")) == [b"%02d" % number for number in range(16)]


def test_four_processes_write_and_each_write_is_seen_at_once(folder):
    pipes = [os.pipe() for _ in range(4)]

    def pass_the_baton(number):
        with keyrange.open(folder, sync=number % 2 == 0, log_size=2048) as store:
            table = store.tenant("a").table("t")
            for turn in range(number, 800, 4):
                os.read(pipes[number][0], 1)
                assert len(table) == turn
                table.put(*rows(1, start=turn)[0])
                os.write(pipes[(number + 1) % 4][1], b".")

    os.write(pipes[0][1], b".")
    in_children(4, pass_the_baton)
    with keyrange.open(folder) as store:
        assert list(store.tenant("a").table("t").scan()) == rows(800)


def test_transfers_keep_the_total_in_every_snapshot(folder):
    with keyrange.open(folder, sync=False, log_size=8192) as store:
        bank = store.tenant("bank")
        bank.table("accounts", keys="tuple", values="msgpack").put_many(((number,), 100) for number in range(10))
        count = rounds(150, 3000)

        def transfer(transaction):
            accounts = transaction.table("accounts")
            source, target = ((number,) for number in random.sample(range(10), 2))
            accounts[source] -= 7
            accounts[target] += 7
            transaction.table("ledger").put(os.urandom(16), b"")

        def work(_):
            for _ in range(count):
                bank.transact(transfer, attempts=10_000)
                with bank.snapshot() as view:
                    assert sum(view.table("accounts").values()) == 1000

        def four_threads(_):
            with ThreadPoolExecutor(4) as pool:
                list(pool.map(work, range(4)))

        in_children(4, four_threads)
        assert len(bank.table("ledger")) == 16 * count
        assert store.verify().problems == []


def test_pop_gives_each_value_to_one_process(store, table):
    table.put_many(rows(300))
    taken = in_children(4, lambda _: [value for key, _ in rows(300) if (value := table.pop(key, None))])
    assert sorted(value for values in taken for value in values) == sorted(value for _, value in rows(300))


def test_setdefault_has_one_winner(store, table):
    seen = in_children(4, lambda number: [table.setdefault(key, b"%d" % number) for key, _ in rows(200)])
    assert seen == [list(table.values())] * 4


def test_a_scan_outlives_a_child_that_closes_the_store(store, table):
    table.load(rows(500))
    scan = table.scan()
    first = next(scan)
    in_child(store.close)
    table.put_many(rows(500, b"changed"))
    store.compact()
    assert [first, *scan] == rows(500)


def test_a_path_and_its_symlink_are_opened_and_closed_apart(store, table, folder, tmp_path):
    os.symlink(folder, tmp_path / "link")
    with keyrange.open(tmp_path / "link") as linked:
        linked.tenant("acme").table("events").put(b"k", b"v")
        linked.flush()
    store.compact()
    assert table[b"k"] == b"v"


def test_forking_while_threads_write_and_compact(folder):
    with keyrange.open(folder, log_size=8192) as store, ThreadPoolExecutor(3) as pool:
        table, stop = store.tenant("a").table("t"), threading.Event()

        def until_stopped(work):
            while not stop.is_set():
                work()

        def use(number):
            table.put(b"child%03d" % number, b"")
            store.flush()
            return table.count(prefix=b"child")

        writes = [lambda: table.put(b"k%d" % random.randrange(500), bytes(100))] * 2
        threads = [pool.submit(until_stopped, work) for work in (*writes, store.compact)]
        try:
            for number in range(rounds(30, 500)):
                assert in_child(use, number, seconds=20) == number + 1
        finally:
            stop.set()
        for thread in threads:
            thread.result()
        assert store.verify().problems == []


def test_a_backup_of_a_live_store_is_one_moment_of_it(folder, tmp_path):
    def churn():
        with keyrange.open(folder, sync=False, log_size=8192) as store:
            table = store.tenant("a").table("t")
            for turn in range(10**9):
                table.put_many((key, b"%d" % turn) for key, _ in rows(20))
                if turn % 100 == 0:
                    store.compact()

    with keyrange.open(folder) as store:
        store.tenant("a").table("t").put_many((key, b"start") for key, _ in rows(20))
        writer = Child(churn)
        try:
            for number in range(15):
                store.backup(tmp_path / str(number))
                with keyrange.open(tmp_path / str(number)) as copy:
                    values = list(copy.tenant("a").table("t").values())
                    assert values == values[:1] * 20
                    copy.tenant("a").table("t").put(b"writable", b"")
        finally:
            writer.kill()


def test_read_only_opening_changes_no_data_even_after_a_torn_write(folder):
    in_child(lambda: keyrange.open(folder).tenant("a").table("t").put(b"k", b"v"))
    with open(os.path.join(folder, "000001.log"), "r+b") as log:
        log.seek(1000)
        log.write(b"torn")
    before = files_of(folder)
    with keyrange.open(folder, readonly=True) as reader:
        assert contents(reader) == {("a", "t"): [(b"k", b"v")]}
        assert files_of(folder) == before
        with keyrange.open(folder) as writer:
            writer.tenant("a").table("t").put(b"new", b"")
        assert reader.tenant("a").table("t")[b"new"] == b""
    assert b"torn" not in files_of(folder)["000001.log"]


@pytest.mark.parametrize("writer_is_live", [False, True])
def test_read_only_opening_without_write_access(writer_is_live):
    def read():
        if os.geteuid() == 0:
            os.setuid(NOBODY)
        with pytest.raises(keyrange.StorageError):
            keyrange.open(folder)
        with keyrange.open(folder, readonly=True) as store:
            assert store.verify().problems == []
            return contents(store)

    def write():
        store = keyrange.open(folder)
        table = store.tenant("a").table("t")
        table.load(rows(50))
        table.put(b"logged", b"")
        settle(store)
        os.write(writable, b".")
        signal.pause()

    readable, writable = os.pipe()
    # Not under tmp_path, which other users cannot enter.
    with tempfile.TemporaryDirectory() as folder:
        writer = Child(write)
        os.read(readable, 1)
        if not writer_is_live:
            writer.kill()
        for name in os.listdir(folder):
            os.chmod(os.path.join(folder, name), 0o444)
        os.chmod(folder, 0o555)
        before = files_of(folder)
        try:
            assert in_child(read) == {("a", "t"): [*rows(50), (b"logged", b"")]}
            assert files_of(folder) == before
        finally:
            if writer_is_live:
                writer.kill()
