"""Running a real server, and the checks that every kind must pass.

A check takes `ask(action, argument)`, which has a worker call `counter_app.answer` and returns the worker's pid and
the answer. The test's own process never opens the store, so that a lock left held fails a test instead of hanging it.
"""

import os
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from children import in_child
from scale import rounds

import keyrange

DEADLINE = rounds(30, 300)
WORKERS = 4
# There are more clients than workers, so that the greenlets of one gevent worker overlap.
CLIENTS = 8
# This is more than the catalog has slots for readers, and more than any cache of tenants holds.
TENANTS = 2500


@contextmanager
def running(command, *, pass_fds=(), **environment):
    """Runs a program from this folder, and kills it and all its workers at the end."""
    # The guard leads the process group and kills it when its input ends, which covers the death of pytest too.
    with (
        subprocess.Popen(["sh", "-c", "read line; kill -9 0"], stdin=subprocess.PIPE, process_group=0) as guard,
        subprocess.Popen(
            command,
            cwd=Path(__file__).parent,
            env=os.environ | environment,
            stdin=subprocess.DEVNULL,
            pass_fds=pass_fds,
            process_group=guard.pid,
        ) as process,
    ):
        try:
            yield process
        finally:
            os.killpg(guard.pid, signal.SIGKILL)


def outside(folder, function, *arguments, sync=True):
    """Calls `function(store, *arguments)` in another process, which dies of SIGALRM if it is kept waiting."""

    def call():
        with keyrange.open(folder, sync=sync, run_jobs=False, auto_compact=False) as store:
            return function(store, *arguments)

    return in_child(call, seconds=DEADLINE)


def in_clients(turns, function):
    """The results of `function(client, turn)` for each client, in a thread of its own. One failure stops them all."""
    stop = threading.Event()

    def client(number):
        try:
            return [function(number, turn) for turn in range(turns) if not stop.is_set()]
        except BaseException:
            stop.set()
            raise

    with ThreadPoolExecutor(CLIENTS) as pool:
        try:
            return [result for results in pool.map(client, range(CLIENTS)) for result in results]
        finally:
            stop.set()


def take_every_lock(store):
    store.set_quota("outsider", keyrange.Quota(writes_per_second=1000))
    table = store.tenant("outsider").table("notes")
    table.put(b"put", b"1")
    table.load([(b"loaded", b"2")])
    table.put(b"flushed", b"3")
    store.flush()
    store.compact()
    problems = store.verify().problems
    assert problems == [], problems


def check_serving_while_killed(folder, ask):
    turns, killed = rounds(100, 2500), set()

    def visit(client, turn):
        name = f"{client}/{turn}"
        assert ask("visit", name)[1], f"the worker that wrote {name} does not see it"
        pid, found = ask("look", name)
        assert found, f"{name} was acknowledged, but worker {pid} does not see it"
        if client == 0 and turn % 10 == 0 and pid not in killed:
            killed.add(pid)
            os.kill(pid, signal.SIGKILL)

    def count(store):
        visits = store.tenant("site").table("visits")
        return visits["total"], [pid for _, pid in visits.scan(prefix="/")]

    in_clients(turns, visit)
    assert len(killed) >= 2 * WORKERS, killed
    total, writers = outside(folder, count)
    assert total == len(writers) == CLIENTS * turns, (total, len(writers))
    assert len(set(writers)) > WORKERS, set(writers)
    outside(folder, take_every_lock)


def add_tenants(folder):
    def add(store):
        for number in range(TENANTS):
            store.tenant(f"shop {number}").table("stock", keys="str", values="msgpack").put("pears", number)
        store.compact()

    outside(folder, add, sync=False)


def check_reading_many_tenants(folder, ask):
    _, pears = ask("tenants", TENANTS)
    assert pears == sum(range(TENANTS)), pears
    outside(folder, take_every_lock)


def check_running_a_job_while_idle(folder, ask):
    def submit(store):
        tenant = store.tenant("importer")
        tenant.create_collection("items", [keyrange.Column("size", "int")])
        return tenant.jobs.upload("items", [(str(size), {"size": size}) for size in range(100)]).id

    def follow(store, id):
        # `Job.wait` would announce the job again, and the submission alone has to be enough.
        tenant, deadline = store.tenant("importer"), time.monotonic() + DEADLINE / 2
        while (state := tenant.jobs.get(id).state()).status != "done":
            assert time.monotonic() < deadline, f"the job is still {state.status}"
            time.sleep(0.05)
        assert state.applied == len(tenant.collection("items")) == 100, state

    # An answer shows that the store is open already; opening it later would start the job by itself.
    ask("look", "nothing")
    outside(folder, follow, outside(folder, submit))
    outside(folder, take_every_lock)
