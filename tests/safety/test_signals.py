"""Real signals, at moments that no test chooses. test_hostile_host.py sends them at each line in turn."""

import ctypes
import gc
import itertools
import os
import random
import signal
import sys
import time
from contextlib import suppress

import pytest
from children import Child, in_child, paused_in
from hostile import Interruption, at_line, descriptors, interrupt, require_others_can_write
from scale import rounds
from stores import rows, settle, skip_syncs

import keyrange
from keyrange import Column

OPENERS = {"plain": keyrange.open, "sharded": lambda folder, **options: keyrange.open_sharded(folder, 2, **options)}


@pytest.mark.parametrize("kind", OPENERS)
def test_a_timer_that_raises_leaves_no_lock_and_no_descriptor(folder, tmp_path, kind):
    def suffer():
        sys.unraisablehook = lambda _: None
        signal.signal(signal.SIGPROF, lambda *_: interrupt())
        keyrange.Quota(), Column("n", "int")
        before, chance, struck = descriptors(), random.Random(0), 0
        with OPENERS[kind](folder, sync=False, log_size=4096, auto_compact=False) as store:
            store.set_quota("a", keyrange.Quota(writes_per_second=10**9))
            table = store.tenant("a").table("t")
            things = store.tenant("b").create_collection("c", [Column("n", "int", index=True)], spread=True)
            calls = [
                lambda: table.put(b"k", bytes(500)),
                lambda: table.load(rows(5)),
                lambda: things.put("x", {"n": 1}),
                lambda: things.load([("y", {"n": 2})]),
                lambda: store.export_tenant("a", tmp_path / "export"),
                lambda: OPENERS[kind](folder, readonly=True).close(),
                store.compact,
                store.verify,
            ]
            for call in calls:
                call()
            while struck < rounds(150, 5000):
                try:
                    signal.setitimer(signal.ITIMER_PROF, 0.0001)
                    for call in chance.choices(calls, k=1000):
                        call()
                except Interruption:
                    struck += 1
            assert store.verify().problems == []
            if kind == "plain":
                store._engine.upkeep.wait()
                require_others_can_write(folder)
            in_child(store.compact, seconds=20)
        assert descriptors() == before

    in_child(suffer)


@pytest.mark.parametrize("kind", OPENERS)
@pytest.mark.parametrize("leave", [os._exit, sys.exit, lambda _: None], ids=["_exit", "exit", "return"])
def test_a_sigterm_handler_writes_a_checkpoint_and_closes(folder, kind, leave):
    def serve(turn):
        store = OPENERS[kind](folder, sync=False, log_size=1 << 16)
        table = store.tenant("a").table("t")

        def shut_down(*_):
            table.put(b"checkpoint", b"%d" % turn)
            store.close()
            leave(0)

        signal.signal(signal.SIGTERM, shut_down)
        # On a busy machine the signal arrives before the write to the pipe has returned.
        with suppress(SystemExit, keyrange.ClosedError):
            os.write(writable, b".")
            while True:
                table.load(rows(100)) if turn % 2 else table.put(b"k", bytes(20_000))
        os._exit(0)

    readable, writable = os.pipe()
    for turn in range(rounds(6, 300)):
        child = Child(serve, turn, seconds=30)
        os.read(readable, 1)
        time.sleep(random.random() / 30)
        child.kill(signal.SIGTERM, status=0)
        with OPENERS[kind](folder, readonly=True) as store:
            assert store.tenant("a").table("t")[b"checkpoint"] == b"%d" % turn
            assert store.verify().problems == []


@pytest.mark.parametrize("call", ["put", "flush", "load"])
def test_ctrl_c_ends_a_wait_for_a_stopped_writer(store, table, call):
    def hold(pause):
        with store._engine.writer.locked():
            pause()

    def wait():
        signal.signal(signal.SIGALRM, lambda *_: interrupt())
        with pytest.raises(Interruption):
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            {"put": lambda: table.put(b"k", b""), "flush": store.flush, "load": lambda: table.load(rows(1))}[call]()

    with paused_in(hold):
        in_child(wait)
    table.put(b"after", b"")
    assert list(table) == [b"after"]


def test_the_hosts_handlers_and_their_flags_are_as_it_set_them(store, table):
    def action_of(number):
        action = ctypes.create_string_buffer(256)
        ctypes.CDLL(None).sigaction(number, None, action)
        # The handler and the first 64 bits of the mask; then, on Linux, the flags.
        return action.raw[:16], action.raw[136:140]

    def check():
        signal.signal(signal.SIGUSR1, print)
        signal.siginterrupt(signal.SIGUSR1, False)
        # As a server written in C does, behind Python's back.
        signal.signal(signal.SIGUSR2, print)
        ctypes.CDLL(None).signal(signal.SIGUSR2, ctypes.c_void_p(signal.SIG_IGN))
        numbers = signal.SIGUSR1, signal.SIGUSR2
        before = [(signal.getsignal(number), action_of(number)) for number in numbers]
        table.load(rows(3))
        assert [(signal.getsignal(number), action_of(number)) for number in numbers] == before

    in_child(check)


def test_a_callback_may_write_but_not_wait_for_its_own_caller(folder):
    with keyrange.open(folder, sync=False, log_size=256) as store:
        table = store.tenant("a").table("t")
        table.load(rows(10))

        def write_many_segments(*_):
            for row in rows(45):
                table.load([row])

        store.compact(progress=write_many_segments)
        # Background merges may have left one keyfile, which is compacted without a call of `progress`.
        settle(store)
        table.put(*rows(1)[0])
        with pytest.raises(keyrange.UnavailableError, match=r"merge\.lock is held by a call that this one has"):
            store.compact(progress=lambda *_: store.compact())
        assert list(table.scan()) == rows(45)


def load_rows(store, _):
    store.tenant("limited").table("t").load(rows(3))


def load_records(store, _):
    store.tenant("limited").collection("c").load([("x", {"n": 1})])


def reshard(store, turn):
    store.reshard(1 + turn % 2)


@pytest.mark.parametrize(("call", "stride"), [(load_rows, 101), (load_records, 211), (reshard, 1201)])
def test_a_handler_may_write_while_its_own_thread_has_the_tenant_barred(folder, call, stride):
    def suffer():
        skip_syncs()
        store, written = keyrange.open_sharded(folder, 2, sync=False, auto_compact=False), []
        store.set_quota("limited", keyrange.Quota(max_records=10**6))
        store.tenant("limited").create_collection("c", [Column("n", "int", index=True)])

        def write(*_):
            for name in "limited", "a", "b":
                store.tenant(name).table(f"new {len(written)}").put(b"k", b"v")
                written.append(name)

        signal.signal(signal.SIGUSR1, write)
        for turn, number in enumerate(itertools.count(0, rounds(stride, stride // 10))):
            with at_line(number, lambda: signal.raise_signal(signal.SIGUSR1)) as struck:
                call(store, turn)
            if not struck or turn == rounds(25, 250):
                break
        assert len(written) > 30
        assert all(store.tenant(name).table(f"new {index}")[b"k"] == b"v" for index, name in enumerate(written))

    in_child(suffer)


def test_threads_that_write_while_the_store_closes_are_told_that_it_is_closed(folder):
    store = keyrange.open(folder)
    table = store.tenant("a").table("t")
    # As another thread finds it halfway through closing.
    store._engine.follower.close()
    with pytest.raises(keyrange.ClosedError), store._engine.writer.locked():
        table.put(b"k", b"v")
    store.close()


def test_counting_against_a_rate_leaves_the_collector_alone(store):
    things, enabled = store.tenant("a").create_collection("c", [Column("n", "int")]), set()
    store.set_quota("a", keyrange.Quota(searches_per_second=10**9))
    for number in itertools.count():
        with at_line(number, lambda: enabled.add(gc.isenabled())) as struck:
            things.search()
        if not struck:
            break
    assert enabled == {True}
