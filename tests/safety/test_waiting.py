"""No call waits without limit if it was given one, none retries for ever, and greenlets wait for each other."""

import math
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
import pytest
from children import behind_a_stopped_writer, eventually, in_child, paused_in
from stores import rows

import keyrange
from keyrange import Column
from keyrange.collections.front import backend_of
from keyrange.host import patience
from keyrange.indexing import building
from keyrange.keyfile.locks import exclusive
from keyrange.meta.names import tenant_prefix
from keyrange.tables.loads import barrier
from keyrange.tables.loads.barrier import barred
from keyrange.tools.servers import serving

ACME = tenant_prefix("acme")


def put(store):
    store.tenant("acme").table("t").put(b"new", b"")


def load(store):
    store.tenant("acme").table("t").load([(b"new", b"")])


def file_lock(name):
    return lambda engine: exclusive(engine.folder, name)


# What a stopped process holds, and calls that need it.
STOPPED_IN = {
    "the write lock": (lambda engine: engine.writer.locked(), [put, load, keyrange.Store.flush]),
    "publish.lock": (
        file_lock("publish.lock"),
        [keyrange.Store.reclaim, keyrange.Store.verify, keyrange.Store.compact],
    ),
    "merge.lock": (file_lock("merge.lock"), [keyrange.Store.compact]),
    "rates": (file_lock("rates"), [put]),
    r"\.tmp": (lambda engine: barred(engine, {ACME: (ACME,)}), [put, load]),
    "control": (file_lock("control"), [lambda store: keyrange.open(store.path, timeout=0.05)]),
}


@contextmanager
def stopped_in(opener, hold):
    def stop(pause):
        with hold(opener()):
            pause()

    with paused_in(stop):
        yield


@pytest.mark.parametrize("lock", STOPPED_IN)
def test_behind_a_stopped_process_calls_time_out_and_reads_go_on(folder, lock):
    hold, calls = STOPPED_IN[lock]
    with keyrange.open(folder, sync=False, log_size=4096, timeout=0.05) as store:
        table = store.tenant("acme").table("t")
        table.put(b"old", b"")
        store.set_quota("acme", keyrange.Quota(writes_per_second=10**9))
        with stopped_in(lambda: keyrange.open(folder)._engine, hold):
            for call in calls:
                with pytest.raises(keyrange.UnavailableError, match=f"waited 0.05 s for .*{lock}"):
                    call(store)
                assert b"old" in table and b"new" not in table
            store.close()
    with keyrange.open(folder) as store:
        for call in calls:
            call(store)
        assert store.verify().problems == []


@pytest.mark.parametrize("lock", ["the write lock", "publish.lock"])
def test_opening_and_closing_get_past_a_stopped_process_without_a_timeout(folder, lock, monkeypatch):
    monkeypatch.setattr(patience, "CLOSING_SECONDS", 0.05)

    def close_behind_it():
        store = keyrange.open(folder, sync=False)
        store.tenant("acme").table("t").put_many(rows(2000, bytes(100)))
        with stopped_in(lambda: keyrange.open(folder)._engine, STOPPED_IN[lock][0]):
            store.close()
            for readonly in True, False:
                with keyrange.open(folder, readonly=readonly) as other:
                    assert len(other.tenant("acme").table("t")) == 2000

    in_child(close_behind_it, seconds=30)


def test_a_sharded_store_times_out_at_a_reshards_locks(sharded, folder):
    with keyrange.open_sharded(folder, timeout=0.05) as store:
        things = store.tenant("acme").create_collection("things", [Column("n", "int")], spread=True)
        for hold, call in (
            (lambda gates: gates.without_reshard(), lambda: store.reshard(4)),
            (lambda gates: gates.alone(backend_of(things)._stripe), lambda: things.get("x")),
        ):
            with stopped_in(lambda: sharded._home.gates, hold), pytest.raises(keyrange.UnavailableError):
                call()


@pytest.mark.parametrize(("timeout", "error"), [(-1, ValueError), (math.nan, ValueError), ("1", TypeError)])
def test_a_bad_timeout_is_refused_before_anything_is_made(tmp_path, timeout, error):
    for opener in keyrange.open, keyrange.open_sharded:
        with pytest.raises(error, match="timeout must be"):
            opener(tmp_path / "store", timeout=timeout)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("timeout", [None, 0])
def test_a_write_that_loses_every_race_gives_up(folder, timeout, monkeypatch):
    monkeypatch.setattr(patience, "RETRY_SECONDS", 0.1 if timeout is None else 1000)
    with keyrange.open(folder, sync=False, timeout=timeout) as store:
        table = store.tenant("acme").table("t")

        def lose(inside):
            inside.get(b"k")
            table.put(b"k", b"")
            inside.put(b"lost", b"")

        with pytest.raises(keyrange.UnavailableError, match="gave up a write after"):
            table._scope.atomically(table, lose)
        assert list(table) == [b"k"]


def test_a_catalog_that_falls_back_under_an_open_store_is_an_error_and_no_endless_loop(folder):
    with keyrange.open(folder) as store:
        table, catalog = store.tenant("acme").table("t"), Path(folder, "Table.meta")
        table.load(rows(1))
        old = catalog.read_bytes()
        table.load(rows(2))
        store._engine.upkeep.wait()
        catalog.write_bytes(old)
        with pytest.raises(keyrange.CorruptionError):
            keyrange.open(folder, readonly=True)


GREENLETS = """
import signal, sys
from gevent import monkey
if sys.argv[2] == "before":
    monkey.patch_all()
if sys.argv[2] == "without threads":
    monkey.patch_all(thread=False)
import keyrange
store = keyrange.open(sys.argv[1], sync=False, log_size=4096)
if sys.argv[2] == "after":
    monkey.patch_all()
import gevent, gevent.event

tenant = store.tenant("a")
table, things = tenant.table("t"), tenant.create_collection("c", [keyrange.Column("n", "int", index=True)])

def slowly(pairs):
    for pair in pairs:
        gevent.sleep(0.001)
        yield pair

def add(transaction):
    counter = transaction.table("counter", values="msgpack")
    seen = counter.get(b"", 0)
    gevent.sleep(0.001)
    counter[b""] = seen + 1

def work(number):
    for turn in range(5):
        table.put_many((b"%d %d %d" % (number, turn, each), bytes(200)) for each in range(20))
        store.compact(progress=lambda *_: gevent.sleep(0.002))
        things.load(slowly([(f"{number} {turn}", {"n": turn})]))
        tenant.transact(add, attempts=1000)

with gevent.Timeout(60):
    gevent.joinall([gevent.spawn(work, number) for number in range(4)], raise_error=True)
    assert tenant.jobs.upload("c", [("job", {"n": 0})]).wait().status == "done"
assert (len(table), len(things), tenant.table("counter")[b""]) == (400, 21, 20)
assert store.verify().problems == []

# A handler runs in the hub, where nothing may yield. It closes the store while a flush is under way.
flushing, closed = [], gevent.event.Event()
keyrange.keyfile.syscalls.observe(lambda operation, *_: operation == "commit" and linger())
linger = lambda: flushing.append(True) or monkey.get_original("time", "sleep")(0.1)
signal.signal(signal.SIGALRM, lambda *_: (store.close(), closed.set()))
while not flushing:
    table.put(b"filler", bytes(3000))
    gevent.sleep(0.01)
signal.setitimer(signal.ITIMER_REAL, 0.01)
assert closed.wait(60)
"""


@pytest.mark.parametrize("patched", ["before", "after", "without threads"])
def test_greenlets_take_turns_at_every_lock(folder, patched):
    pytest.importorskip("gevent")
    command = [sys.executable, "-W", "ignore", "-c", GREENLETS, folder, patched]
    done = subprocess.run(command, capture_output=True, text=True, timeout=100)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_sharded_verify_does_not_take_a_wait_for_damage(folder):
    def shard():
        return keyrange.open_sharded(folder)._home.engine(0)

    with (
        keyrange.open_sharded(folder, 1, timeout=0.05) as store,
        stopped_in(shard, file_lock("publish.lock")),
        pytest.raises(keyrange.UnavailableError, match="waited"),
    ):
        store.verify()


@pytest.mark.parametrize("stopped", ["router", "shard"])
def test_a_job_whose_submission_timed_out_never_runs(folder, stopped):
    def engine():
        home = keyrange.open_sharded(folder, run_jobs=False)._home
        return home.router if stopped == "router" else home.engine(0)

    with keyrange.open_sharded(folder, 1, timeout=0.05) as store:
        acme = store.tenant("acme")
        acme.create_collection("c", [Column("n", "int")]).put("kept", {"n": 1})
        with stopped_in(engine, STOPPED_IN["the write lock"][0]), pytest.raises(keyrange.UnavailableError):
            acme.jobs.delete_where("c", {})
    with keyrange.open_sharded(folder) as store:
        acme = store.tenant("acme")
        assert list(acme.jobs) == []
        acme.jobs.upload("c", [("new", {"n": 2})]).wait(30)
        assert len(acme.collection("c")) == 2


def test_waiting_for_a_job_ends_at_its_own_timeout_behind_a_stopped_process(folder):
    def wait():
        with keyrange.open(folder, run_jobs=False) as store:
            store.tenant("acme").create_collection("c", [Column("n", "int")])
            job = store.tenant("acme").jobs.delete_where("c", {})
            with behind_a_stopped_writer(folder), pytest.raises(keyrange.UnavailableError, match="still queued"):
                job.wait(0.05)

    in_child(wait, seconds=30)


@pytest.mark.parametrize("ended_by", [keyrange.UnavailableError, KeyboardInterrupt])
@pytest.mark.parametrize("call", ["alter_column", "upload", "barrier"])
def test_a_call_that_a_writer_stops_halfway_ends_and_is_never_applied(folder, call, ended_by, monkeypatch):
    monkeypatch.setattr(patience, "CLOSING_SECONDS", 0.05)

    def state(store):
        acme = store.tenant("acme")
        return acme.collection("c").columns, len(acme.collection("c")), list(acme.jobs)

    def stop_a_writer():
        stopped.enter_context(behind_a_stopped_writer(folder))
        if ended_by is KeyboardInterrupt:
            signal.raise_signal(signal.SIGINT)

    def records():
        yield "new", {"n": -1}
        stop_a_writer()

    def write_behind_a_barrier(store):
        """As a collection's load does while it builds the indexes."""
        with barred(store._engine, {ACME: (ACME,)}):
            stop_a_writer()
            store.flush()

    def attempt():
        signal.signal(signal.SIGINT, signal.default_int_handler)
        building.give_way = stop_a_writer
        with keyrange.open(folder, timeout=None if ended_by is KeyboardInterrupt else 0.5) as store:
            things = store.tenant("acme").collection("c")
            calls = {
                "alter_column": lambda: things.alter_column("n", unique=True),
                "upload": lambda: store.tenant("acme").jobs.upload("c", records()),
                "barrier": lambda: write_behind_a_barrier(store),
            }
            with stopped:
                with pytest.raises(ended_by):
                    calls[call]()
                store.close()

    with keyrange.open(folder) as store, ExitStack() as stopped:
        store.tenant("acme").create_collection("c", [Column("n", "int")]).load((str(n), {"n": n}) for n in range(10))
        before = state(store)
        in_child(attempt, seconds=30)
        things = store.tenant("acme").collection("c")
        eventually(
            lambda: (
                backend_of(things).read().schema.definition.pending is None
                and not list(Path(folder).glob("given-up-*"))
            )
        )
        assert state(store) == before and store.verify().problems == []


def test_ctrl_c_waits_once_to_take_down_the_fences_of_many_tenants(folder, monkeypatch):
    monkeypatch.setattr(patience, "CLOSING_SECONDS", 0.05)
    tried, take_down = [], barrier.take_down_barrier
    monkeypatch.setattr(barrier, "take_down_barrier", lambda *given: tried.append(given) or take_down(*given))
    starts = {prefix: (prefix,) for prefix in map(tenant_prefix, "abc")}
    with keyrange.open(folder) as store:
        with ExitStack() as stopped, pytest.raises(KeyboardInterrupt), barred(store._engine, starts):
            stopped.enter_context(behind_a_stopped_writer(folder))
            raise KeyboardInterrupt
        assert len(tried) == 1
        for name in "abc":
            store.tenant(name).table("t").put(b"k", b"")
        assert store.tenants() == list("abc")


def test_a_finalizer_at_exit_does_not_wait_for_good_for_a_frozen_threads_lock(folder):
    program = """
import keyrange, os, sys, threading

class Owner:
    def __del__(self, write=os.write, unavailable=keyrange.UnavailableError):
        try:
            self.store.flush()
        except unavailable:
            write(1, b"gave up")

holder = {"threading": threading, "held": threading.Event()}
exec("def hold(publisher):\\n with publisher.locked(): held.set(); threading.Event().wait()", holder)
owner = Owner()
owner.store = keyrange.open(sys.argv[1], sync=False)
owner.store.tenant("a").table("t").put(b"k", b"")
threading.Thread(target=holder["hold"], args=[owner.store._engine.publisher], daemon=True).start()
holder["held"].wait()
"""
    # The thread has globals of its own, or it would keep the owner alive.
    done = subprocess.run([sys.executable, "-c", program, folder], capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout, done.stderr) == (0, "gave up", "")


def test_the_service_answers_behind_a_stopped_process_and_names_no_file(store, tmp_path):
    store.tenant("acme").create_collection("c", [Column("n", "int")])
    headers = {"Authorization": f"Bearer {store.create_access_key('acme')}"}
    with (
        serving(store.path, tmp_path / "log", "--workers", 1, "--timeout", 0.2) as address,
        httpx.Client(base_url=address, headers=headers, trust_env=False, timeout=30) as client,
    ):
        assert client.put("/v1/collections/c/records/x", json={"n": 1}).is_success
        with behind_a_stopped_writer(store.path):
            refused = client.put("/v1/collections/c/records/x", json={"n": 2})
    assert refused.status_code == 503 and store.path not in refused.text
    assert "waited 0.2 s for the write lock" in (tmp_path / "log").read_text()
