import os
import signal
import subprocess
import sys
import threading
import time

import pytest
from children import Child, eventually, fork_in_c, fork_in_c_without_gil, in_child, paused_in
from scale import rounds
from stores import rows

import keyrange
from keyrange import Column

FORKS = pytest.mark.parametrize("fork", [os.fork, fork_in_c, fork_in_c_without_gil], ids=lambda fork: fork.__name__)


def alone(test):
    """Runs it where no thread of the test runner's wants the GIL, which would hang any child forked in C."""
    in_child(test, seconds=200)


@FORKS
def test_a_child_reads_thousands_of_tenants_and_others_can_still_open(folder, fork):
    def test():
        with keyrange.open(folder, sync=False) as store:
            store.load((store.tenant(str(number)).table("t"), rows(1)) for number in range(2500))
        with keyrange.open(folder) as store:

            def read():
                assert all(store.tenant(str(number)).table("t") for number in range(2500))
                store.tenant("0").table("t").put(b"child", b"")
                store.compact()

            Child(read, seconds=30, fork=fork).result()
            assert in_child(lambda: b"child" in keyrange.open(folder).tenant("0").table("t"), seconds=30)

    alone(test)


@FORKS
def test_children_forked_beside_jobs_flushes_and_merges_can_work(folder, fork):
    def test():
        with keyrange.open(folder, sync=False, log_size=1 << 16) as store:
            tenant, table = store.tenant("a"), store.tenant("b").table("t")
            tenant.create_collection("c", [Column("n", "int", index=True)])
            job = tenant.jobs.upload("c", ((str(number), {"n": number}) for number in range(rounds(30_000, 10**6))))

            def work(number):
                # A sleep gives the GIL up and takes it back, which is where a broken one shows.
                time.sleep(0.001)
                table.put(b"%d" % number, b"")

            for number in range(rounds(40, 2000)):
                Child(work, number, seconds=30, fork=fork).result()
            assert len(table) == number + 1 and job.state().processed > 0
            assert store.verify().problems == []

    alone(test)


@FORKS
def test_a_child_does_not_keep_its_killed_parents_locks(store, table, fork):
    readable, writable = os.pipe()

    def hold_locks_and_fork(pause):
        with store._engine.publisher.locked(), store._engine.writer.locked():
            orphan = fork()
            if orphan == 0:
                os.write(writable, b"%10d" % os.getpid())
                time.sleep(60)
                os._exit(0)
            pause()

    with paused_in(hold_locks_and_fork):
        orphan = int(os.read(readable, 10))
    try:
        in_child(lambda: (table.put(b"k", b"v"), store.flush()), seconds=20)
    finally:
        os.kill(orphan, signal.SIGKILL)
    assert table[b"k"] == b"v"


@FORKS
def test_a_child_that_never_calls_the_store_runs_jobs(folder, fork):
    def test():
        with keyrange.open(folder) as store:
            store.tenant("a").create_collection("c", [Column("n", "int")])
            child = Child(time.sleep, 60, fork=fork)
        try:
            with keyrange.open(folder, run_jobs=False) as store:
                job = store.tenant("a").jobs.upload("c", [("x", {"n": 1})])
                eventually(lambda: job.status == "done")
        finally:
            child.kill()

    alone(test)


def test_a_child_that_unwinds_through_its_parents_load_leaves_it_alone(store, table):
    parent = os.getpid()
    store.flush()

    def pairs():
        yield from rows(30_000, bytes(100))
        if (pid := os.fork()) == 0:
            return
        os.waitpid(pid, 0)
        yield b"last", b""

    try:
        table.load(pairs())
    finally:
        if os.getpid() != parent:
            os._exit(0)
    assert len(table) == 30_001 and len(store.stats().files) == 2


def test_a_fork_waits_for_another_threads_commit(store, table):
    def test():
        committing = threading.Event()

        def slow(operation, *_):
            if operation == "commit" and not committing.is_set():
                committing.set()
                time.sleep(0.2)

        keyrange.keyfile.syscalls.observe(slow)
        thread = threading.Thread(target=table.load, args=[rows(1)])
        thread.start()
        committing.wait()
        in_child(table.load, rows(2), seconds=20)
        thread.join()

    alone(test)
    assert len(table) == 2


def test_an_open_store_neither_draws_a_warning_from_fork_nor_delays_exit(folder):
    program = """
import keyrange, os, sys, warnings
store = keyrange.open(sys.argv[1], sync=False)
with warnings.catch_warnings(record=True) as told:
    warnings.simplefilter("always")
    if os.fork() == 0:
        os._exit(0)
assert not told, told[0]
store.tenant("a").create_collection("c", [keyrange.Column("n", "int")])
store.tenant("a").jobs.upload("c", ((str(number), {"n": number}) for number in range(20_000)))
"""
    done = subprocess.run([sys.executable, "-c", program, folder], capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_finalizer_that_closes_the_store_at_exit_does_not_wait_for_frozen_threads(folder):
    program = """
import keyrange, os, sys, threading, time
from keyrange.instance import engine
engine.STOPPING_SECONDS = 600

class Owner:
    def __del__(self, write=os.write):
        self.store.close()
        write(1, b"closed")

owner = Owner()
owner.store = keyrange.open(sys.argv[1], sync=False)
owner.store.tenant("a").table("t").put(b"k", bytes(1 << 20))
owner.store._engine.upkeep.in_background("job", b"", threading.Event().wait)
time.sleep(0.05)
"""
    done = subprocess.run([sys.executable, "-c", program, folder], capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout, done.stderr) == (0, "closed", "")
    with keyrange.open(folder) as store:
        assert store.tenant("a").table("t")[b"k"] == bytes(1 << 20)


def test_the_host_can_join_the_background_threads(folder):
    def ours():
        return [thread for thread in threading.enumerate() if thread.name.startswith("keyrange ")]

    def check():
        with keyrange.open(folder, sync=False, log_size=4096, auto_compact=False, run_jobs=False) as store:
            with store._engine.publisher.locked():
                for row in rows(2, bytes(3000)):
                    store.tenant("a").table("t").put(*row)
                eventually(lambda: len(ours()) == 1 and ours()[0].ident)
                store._engine.upkeep.resume()
                [flusher] = ours()
                flusher.join(0.01)
                assert flusher.is_alive() and flusher.daemon and "keyrange flush" in repr(flusher)
                assert in_child(ours) == []
            flusher.join()
            assert store.stats().segments == 1 and not flusher.is_alive() and ours() == []

    in_child(check)


@pytest.mark.skipif(not os.path.exists("/proc/self/task"), reason="needs /proc")
def test_without_jobs_a_child_has_one_thread_until_it_writes(folder):
    program = """
import keyrange, os, sys
table = keyrange.open(sys.argv[1], run_jobs=False).tenant("a").table("t")
if os.fork() == 0:
    print(len(os.listdir("/proc/self/task")), end=" ")
    table.put(b"k", b"")
    print(len(os.listdir("/proc/self/task")), flush=True)
    os._exit(0)
os.wait()
"""
    assert subprocess.run([sys.executable, "-c", program, folder], capture_output=True, text=True).stdout == "1 2\n"
