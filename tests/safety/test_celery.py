"""A real Celery prefork worker, whose soft time limits raise from a signal handler in the middle of any call."""

import json
import os
import random
import shutil
import signal
import sys
import tempfile
import time
import uuid
from collections import Counter
from contextlib import closing, contextmanager, suppress
from functools import partial

import hosts
import pytest
from celery import Celery
from hosts import DEADLINE, WORKERS
from redis import Redis
from scale import rounds

import keyrange

# Each operation has a tenant of that name, and writes this many rows in one call.
WIDTHS = {"put": 1, "put with a quota": 1, "load": 20, "flush": 5, "transact": 5}


class Client:
    def __init__(self, worker, app, replies):
        self._worker, self._app, self._replies = worker, app, replies

    def call(self, task, *arguments, patience=DEADLINE, **options):
        """A task can be lost with its child, so another is sent after `patience` seconds. The first reply counts."""
        ids, deadline = [], time.monotonic() + DEADLINE
        while True:
            assert self._worker.poll() is None and time.monotonic() < deadline, f"no reply to {task}{arguments}"
            ids.append(uuid.uuid4().hex)
            self._app.send_task(task, arguments, task_id=ids[-1], **options)
            if popped := self._replies.blpop(ids, patience):
                reply = json.loads(popped[1])
                assert "error" not in reply, reply["error"]
                return reply

    def ask(self, action, argument, patience=DEADLINE):
        reply = self.call("answer", action, argument, patience=patience)
        return reply["pid"], reply["answer"]

    def overrun(self, operation):
        # The slower calls need longer limits, or none would be struck near its end.
        longest = 0.015 if operation.startswith("put") else 0.06
        limit, sync = random.uniform(0.005, longest), random.random() < 0.25
        reply = self.call("overrun", operation, WIDTHS[operation], sync, patience=0.5, soft_time_limit=limit)
        assert reply["seen"] / WIDTHS[operation] - reply["steps"] in (0, 1)
        return reply


@pytest.fixture
def broker():
    if shutil.which("redis-server") is None:
        pytest.skip("redis-server is not on the PATH; Debian's package has the same name")
    # A socket's path is limited to about 100 bytes, which pytest's own folders can exceed.
    with tempfile.TemporaryDirectory() as short:
        path, deadline = os.path.join(short, "redis"), time.monotonic() + DEADLINE
        with hosts.running(["redis-server", "--port", "0", "--unixsocket", path, "--dir", short, "--save", ""]):
            while not os.path.exists(path):
                assert time.monotonic() < deadline
                time.sleep(0.01)
            yield path


@pytest.fixture
def working(folder, broker):
    @contextmanager
    def work():
        options = ["--pool=prefork", f"--concurrency={WORKERS}", "--without-mingle", "--without-gossip"]
        command = [sys.executable, "-m", "celery", "--app=celery_app", "worker", *options]
        with (
            hosts.running(command, STORE=folder, BROKER=broker) as worker,
            Celery(broker=f"redis+socket://{broker}", set_as_current=False) as app,
            closing(Redis(unix_socket_path=broker, socket_timeout=2 * DEADLINE)) as replies,
        ):
            client = Client(worker, app, replies)
            client.ask("look", "nothing")
            yield client

    return work


def test_children_work_correctly_while_being_killed(folder, working):
    with working() as client:
        hosts.check_serving_while_killed(folder, partial(client.ask, patience=0.5))


def test_one_child_reads_thousands_of_compacted_tenants(folder, working):
    hosts.add_tenants(folder)
    with working() as client:
        hosts.check_reading_many_tenants(folder, client.ask)


def test_an_idle_worker_runs_a_job_from_another_process(folder, working):
    with working() as client:
        hosts.check_running_a_job_while_idle(folder, client.ask)


def add_tables(store):
    for operation in WIDTHS:
        store.tenant(operation).table("rows", keys="tuple", values="msgpack")
    # The rate is never reached, but each put takes the lock that guards it.
    store.set_quota("put with a quota", keyrange.Quota(writes_per_second=1_000_000))


def check_rows(store, operation, replies):
    # A task that was sent twice may still be writing.
    with store.tenant(operation).snapshot() as view:
        rows = dict(view.table("rows").scan())
        assert len(view.table("rows")) == len(rows)
        if operation == "transact":
            assert view.table("totals")["rows"] == len(rows)
    assert all(value == name * 8 for (name, _, _), value in rows.items())
    widths = Counter((name, step) for name, step, _ in rows)
    assert set(widths.values()) <= {WIDTHS[operation]}, "a write was applied in part"
    assert all(step == 0 or (name, step - 1) in widths for name, step in widths), "an acknowledged write is missing"
    steps = Counter(name for name, _ in widths)
    # The interrupted write may have been applied.
    assert all(steps[reply["name"]] - reply["steps"] in (0, 1) for reply in replies)


@pytest.mark.parametrize("operation", WIDTHS)
def test_soft_time_limits_leave_whole_writes_and_no_lock(folder, working, operation):
    turns, killed = rounds(8, 200), set()

    def overrun_and_kill(number, turn):
        reply = client.overrun(operation)
        # The other clients keep the queue full, so this child is already at its next task.
        if number == 0 and turn % 2 == 0 and reply["pid"] not in killed:
            killed.add(reply["pid"])
            # A limit that strikes in Celery's own code can end a child too.
            with suppress(ProcessLookupError):
                os.kill(reply["pid"], signal.SIGKILL)
        return reply

    hosts.outside(folder, add_tables)
    with working() as client:
        replies = hosts.in_clients(turns, overrun_and_kill)
        # A kill would free any lock that its victim had leaked, so there is none from here on.
        struck, deadline = 0, time.monotonic() + 3 * DEADLINE
        while struck < rounds(60, 10_000):
            assert time.monotonic() < deadline, f"only {struck} limits struck inside keyrange"
            more = hosts.in_clients(turns, lambda number, turn: client.overrun(operation))
            replies += more
            struck += sum(reply["struck"] for reply in more)
        hosts.outside(folder, hosts.take_every_lock)
        hosts.outside(folder, check_rows, operation, replies)
        assert client.ask("visit", "afterwards", patience=0.5)[1]
