"""A host process at its worst, and the checks that a store must pass afterwards."""

import faulthandler
import fcntl
import gc
import itertools
import os
import random
import signal
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from children import Child, fork_in_c
from stores import rows, settle, skip_syncs

import keyrange
from keyrange import Column
from keyrange.testing import ModelStore

SUPPORT = os.path.dirname(__file__)
SMALL = {"sync": False, "log_size": 4096, "block_size": 128}


class Interruption(BaseException):
    """Like KeyboardInterrupt, nothing may catch it for good."""


def interrupt():
    raise Interruption


@contextmanager
def at_line(number, action):
    """Calls `action` before the nth line of Python that this thread runs. Gives a list that then holds that line."""
    left, struck = itertools.count(number, -1), []

    def trace(frame, event, _):
        if event == "line" and not frame.f_code.co_filename.startswith(SUPPORT) and next(left) == 0:
            struck.append(f"{frame.f_code.co_filename}:{frame.f_lineno}")
            action()
        return trace

    sys.settrace(trace)
    try:
        yield struck
    finally:
        sys.settrace(None)


def call_apart(function):
    """A tracer that raises at the end of an `except` block makes CPython keep that exception as the one being handled,
    for good. Inside a generator that state is the generator's own.
    """

    def run():
        yield function()

    return next(run())


@contextmanager
def restless_interpreter(finalize):
    """Threads switch at every chance, and every allocation of a container runs a collection with a finalizer."""
    threshold, interval, running = gc.get_threshold(), sys.getswitchinterval(), [True]

    class Garbage:
        def __init__(self):
            self.cycle = self

        def __del__(self):
            if running:
                Garbage()
                finalize()

    gc.collect()
    gc.freeze()
    Garbage()
    gc.set_threshold(1, 1, 1)
    sys.setswitchinterval(1e-6)
    try:
        yield
    finally:
        running.clear()
        sys.setswitchinterval(interval)
        gc.set_threshold(*threshold)
        gc.unfreeze()


def descriptors():
    gc.collect()
    return sorted(os.path.realpath(path) for path in list(Path("/dev/fd").iterdir()) if path.exists())


def held_locks(folder):
    """Of the files that are locked only while a call is under way."""
    held = []
    for path in Path(folder).rglob("*"):
        if path.is_file() and path.name != "Table.meta":
            with suppress(FileNotFoundError), path.open("rb") as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    held.append(path.name)
    return held


def require_others_can_write(folder):
    """A second opening has a write lock of its own, as another process would."""
    # A round of upkeep may start at any time and hold a lock for a moment. One that has leaked is held for good.
    deadline = time.monotonic() + 3
    while (held := held_locks(folder)) and time.monotonic() < deadline:
        time.sleep(0.01)
    assert held == [], f"locks are still held: {held}"
    with keyrange.open(folder, sync=False, timeout=5, auto_compact=False, run_jobs=False) as other:
        other.tenant("neighbour").table("t").put(b"k", b"v")


class Subject:
    """An open store, and calls on it that each set what `read` gives to a new number, or leave it as it was."""

    def __init__(self, folder):
        self.folder = folder
        self.open()
        self.tenant.create_collection("c", [Column("n", "int", index=True), Column("t", "text", search=True)])
        self.store.set_quota("limited", keyrange.Quota(writes_per_second=10**9, max_records=10**9))
        self.open_handles()

    def open(self):
        self.store = keyrange.open(self.folder, auto_compact=False, timeout=20, **SMALL)
        self.tenant = self.store.tenant("acme")
        self.table = self.tenant.table("t")

    def open_handles(self):
        self.limited, self.collection = self.store.tenant("limited").table("t"), self.tenant.collection("c")

    def reopen(self):
        self.store.close()
        self.open()
        self.open_handles()

    def prepared(self, kind, number):
        """(the call, what reads the numbers that it writes)."""
        value = b"%d" % number
        pairs = [(b"a", value), (b"b", value)]
        records = [(id, {"n": number, "t": f"word{number}"}) for id in "ab"]

        def reader(table, *keys):
            return lambda: {int(table().get(key, b"-1")) for key in keys}

        def read_records():
            return {(self.collection.get(id) or {"n": -1})["n"] for id in "ab"}

        both = reader(lambda: self.table, b"a", b"b")
        if kind in ("flush", "close", "compact"):
            self.table.put_many(pairs)
            return getattr(self.store, kind), both
        if kind == "put that rotates":
            self.store.flush()
            self.table.put(b"filler", bytes(3000))
            return lambda: self.table.put_many([*pairs, (b"filler", bytes(1500))]), both
        if kind == "large batch":
            self.store.flush()
            self.store._engine.journal.large_frame = 3000
            return lambda: self.table.put_many([*pairs, (b"filler", bytes(3000))]), both
        if kind == "first put":
            self.reopen()
        if kind == "load":
            self.table.put(b"logged", b"")
        return {
            "first put": (lambda: self.table.put(b"a", value), reader(lambda: self.table, b"a")),
            "put under a quota": (lambda: self.limited.put(b"a", value), reader(lambda: self.limited, b"a")),
            "load": (lambda: self.table.load(pairs), both),
            "collection put": (lambda: self.collection.put_many(records), read_records),
            "collection load": (lambda: self.collection.load(records), read_records),
        }[kind]


def strike_each_line(folder, kind, strike, stride=1, handler=None):
    """Makes a call again and again, with `strike(subject)` at each of its lines in turn. Returns the lines struck.

    `handler(subject)` is what SIGUSR1 does meanwhile.
    """
    skip_syncs()
    sys.unraisablehook = lambda _: None  # A weak reference's callback can only drop what is raised in it.
    before = descriptors()
    subject, lines, unstruck = Subject(folder), set(), 0
    signal.signal(signal.SIGUSR1, lambda *_: handler(subject))
    # The first call imports modules and checks Table.meta, which would put off all that matters for thousands of lines.
    for number in itertools.chain([-1], itertools.count(0, stride)):
        call, read = subject.prepared(kind, number + 2)
        old, kept = read(), None
        try:
            with at_line(number, lambda: strike(subject)) as struck:
                call_apart(call)
        except (Interruption, keyrange.ClosedError) as error:
            kept = error  # Its traceback keeps every frame alive, as the host's error reporting may.
        if kind == "close" or subject.store._engine.closed:
            subject.reopen()
        settle(subject.store)
        try:
            require_others_can_write(folder)
            assert read() in ([old, {number + 2}] if kept else [{number + 2}])
        except BaseException as failure:
            failure.add_note(f"struck at {struck}")
            raise
        lines.update(struck)
        # One call may be short, because a background thread has done some of its work.
        if (unstruck := 0 if struck else unstruck + 1) == 3:
            break
        # Files that pile up make a call longer, which shifts its lines, so that some would never be struck.
        if stride == 1 or number % (20 * stride) == 0:
            subject.store.compact()
    assert subject.store.verify().problems == []
    subject.store.compact()
    subject.store.close()
    assert not list(Path(folder).glob("*.tmp"))
    assert descriptors() == before
    return lines


def overtake_each_line_of_a_read(folder):
    """At each line of a read that binds its handle, another thread reads through that handle, writes and flushes."""
    skip_syncs()
    with keyrange.open(folder, **SMALL) as store, ThreadPoolExecutor(1) as other:
        table, lines = store.tenant("acme").table("t"), set()

        def overtake():
            table.get(b"k")
            table.put(b"other", b"")
            store.flush()

        for read in lambda: table.get(b"k"), lambda: table.get_many([b"k"])[0], lambda: next(table.scan())[1]:
            for number in itertools.count():
                table.put(b"k", b"%d" % number)
                store.compact()
                with at_line(number, lambda: other.submit(overtake).result()) as struck:
                    found = read()
                assert found == b"%d" % number, f"a wrong read, overtaken at {struck}"
                lines.update(struck)
                if not struck:
                    break
        return lines


class Client:
    """One thread's calls. It shares the handles with the others, but has keys of its own and a model of them."""

    def __init__(self, store, number, seed):
        self.store, self.number, self.chance = store, number, random.Random(seed * 100 + number)
        self.tenant = store.tenant("acme")
        self.table, self.places = self.tenant.table("t", keys="tuple"), self.tenant.collection("places")
        self.model, self.records = ModelStore().tenant("acme").table("t", keys="tuple"), {}

    def key(self):
        return self.number, self.chance.randrange(12)

    def pairs(self):
        return [(self.key(), self.chance.randbytes(self.chance.randrange(200))) for _ in range(3)]

    def on_table(self, table):
        key, pairs, own = self.key(), self.pairs(), (self.number,)
        method, *arguments = self.chance.choice(
            [
                *[("put", *pairs[0])] * 4,
                ("put_many", pairs),
                ("delete", key),
                ("pop", key, None),
                ("delete_range", key, (*own, key[1] + 2)),
                ("load", pairs),
            ]
        )
        old = list(self.model.scan())
        expected = getattr(self.model, method)(*arguments)
        try:
            with at_line(self.chance.randrange(600) if self.chance.random() < 0.2 else -1, interrupt):
                assert call_apart(lambda: getattr(table, method)(*arguments)) == expected
        except Interruption:
            # Whole or absent. A write of its own settles which, as a load may be stored but not yet announced.
            table.put(("settle",), b"")
            if list(table.scan(prefix=own)) == old:
                self.model.clear()
                self.model.put_many(old)
        for key in [key for key, _ in pairs] + [self.key()]:
            assert table.get(key) == self.model.get(key)
        assert table.get_many([key, own]) == self.model.get_many([key, own])
        assert table.count(prefix=own) == len(self.model)
        reverse = self.chance.random() < 0.5
        assert list(table.scan(prefix=own, reverse=reverse)) == list(self.model.scan(reverse=reverse))

    def on_collection(self):
        id = f"{self.number}-{self.chance.randrange(6)}"
        record = {"owner": self.number, "name": f"w{self.number} {self.chance.choice(['tea', 'cake'])}"}
        if self.chance.random() < 0.2:
            self.places.delete(id)
            self.records.pop(id, None)
        else:
            self.places.put(id, record) if self.chance.random() < 0.9 else self.places.load([(id, record)])
            self.records[id] = record
        assert self.places.get(id) == self.records.get(id)
        assert self.places.count(where={"owner": self.number}) == len(self.records)
        found = self.places.search(f"w{self.number} tea", limit=None)
        assert {hit.id for hit in found} == {id for id, each in self.records.items() if "tea" in each["name"]}

    def in_transaction(self):
        pairs = self.pairs()
        self.tenant.transact(lambda transaction: transaction.table("t").put_many(pairs), attempts=10_000)
        self.model.put_many(pairs)
        with self.tenant.snapshot() as view:
            assert list(view.table("t").scan(prefix=(self.number,))) == list(self.model.scan())

    def work(self, steps):
        kinds = [lambda: self.on_table(self.table), self.on_collection, self.in_transaction, self.store.compact]
        for step in self.chance.choices(kinds, [30, 6, 3, 1], k=steps):
            step()


def threads_against_the_model(folder, seed, *, phases, steps):
    """Call it in a child process, which a fault may crash. It syncs for real: an observer would keep appends from their
    usual way, and run finalizers inside the write lock.
    """
    sys.unraisablehook = lambda unraisable: isinstance(unraisable.exc_value, Interruption) or lost.append(unraisable)
    before, lost, children = descriptors(), [], itertools.count()
    store = keyrange.open(folder, **SMALL)
    columns = [Column("owner", "int", index=True), Column("name", "text", search=True)]
    store.tenant("acme").create_collection("places", columns)
    clients = [Client(store, number, seed) for number in range(3)]
    notes, finalized, noted = store.tenant("host").table("notes"), itertools.count(), []
    process, flushing = os.getpid(), threading.Event()

    def finalize():
        if os.getpid() == process and (number := next(finalized)) % 4 == 0:
            os.stat(".")  # As any I/O does, it lets the other threads run.
            if number % 512 == 0:
                notes.put(b"%d" % number, b"")
                noted.append(b"%d" % number)

    def keep_flushing():
        while flushing.is_set():
            store.flush()
            time.sleep(0.002)

    def in_forked_child():
        gc.set_threshold(700)
        faulthandler.register(signal.SIGALRM, sys.__stderr__, chain=True)  # Shows where a child that hangs is.
        table = store.tenant(f"child {next(children)}").table("t")
        table.put_many(rows(40, bytes(100)))
        store.flush()
        assert list(table.scan()) == rows(40, bytes(100))

    def fork(how):
        Child(in_forked_child, seconds=60, fork=how).result()
        next(children)

    for _ in range(phases):
        flushing.set()
        with restless_interpreter(finalize), ThreadPoolExecutor(len(clients) + 1) as pool:
            flusher = pool.submit(keep_flushing)
            try:
                working = [pool.submit(client.work, steps) for client in clients]
                fork(os.fork)
                for each in working:
                    each.result()
            finally:
                flushing.clear()
            flusher.result()
        # No program survives a fork in C while its own threads want the GIL. The store's threads are still at work.
        notes.put_many(rows(100, bytes(100)))
        notes.delete_range(prefix=b"key")
        fork(fork_in_c)

    settle(store)
    assert not lost, "".join(traceback.format_exception(lost[0].exc_value))
    assert noted and set(noted) <= set(notes)
    assert gc.isenabled() and signal.getsignal(signal.SIGINT) in (signal.default_int_handler, signal.SIG_IGN)
    require_others_can_write(folder)
    assert store.verify().problems == []
    store.close()
    assert descriptors() == before
