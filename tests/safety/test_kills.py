import itertools
import mmap
import os
import random
import signal
import time

import pytest
from children import Child, in_child
from scale import rounds
from stores import rows, settle

import keyrange
from keyrange.keyfile import syscalls

OPTIONS = {"log_size": 16384, "block_size": 512}
SURVIVOR, READER, STOP = 0, 1, 2


def shared_counters(count):
    return memoryview(mmap.mmap(-1, 8 * count)).cast("q")


def write(folder, slot, counters, sync, bulk=False):
    """Each write is two rows, so that half a batch would show."""
    with keyrange.open(folder, sync=sync, **OPTIONS) as store:
        table = store.tenant(f"writer{slot}").table("t", keys="tuple")
        usual = store._engine.journal.large_frame
        for number in itertools.count(counters[slot]):
            # Now and then a batch counts as large, and starts a log of its own.
            store._engine.journal.large_frame = usual if number % 100 else 0
            (table.load if bulk else table.put_many)([((number, half), bytes(40)) for half in (0, 1)])
            counters[slot] = number + 1
            if number % 100 == 0 and slot != SURVIVOR:
                settle(store)  # Logs this small fill far faster than they are flushed.
            if slot == SURVIVOR:
                time.sleep(0.001)
                if counters[STOP]:
                    return


def compact(folder):
    with keyrange.open(folder, **OPTIONS) as store:
        while True:
            store.compact()


def check(store, slot, acknowledged):
    table = store.tenant(f"writer{slot}").table("t", keys="tuple")
    with store.tenant(f"writer{slot}").snapshot() as view:
        count = len(view.table("t"))
    assert count % 2 == 0
    assert table.count(None, (acknowledged,)) == 2 * acknowledged


def read(folder, counters):
    with keyrange.open(folder, **OPTIONS) as store:
        while not counters[STOP]:
            for slot in SURVIVOR, 3, 4, 5:
                check(store, slot, counters[slot])
            counters[READER] += 1
            time.sleep(0.002)


def wait_for_progress(counters, slots):
    marks, deadline = {slot: counters[slot] for slot in slots}, time.monotonic() + 30
    while any(counters[slot] == mark for slot, mark in marks.items()):
        assert time.monotonic() < deadline, "a survivor is blocked"
        time.sleep(0.001)


@pytest.mark.parametrize("seed", range(rounds(1, 10)))
def test_killed_writers_and_compactors_lose_nothing_and_block_nobody(folder, seed):
    chance, counters = random.Random(seed), shared_counters(6)
    survivors = [Child(write, folder, SURVIVOR, counters, True), Child(read, folder, counters)]
    starters = [
        lambda: Child(write, folder, 3, counters, True),
        lambda: Child(write, folder, 4, counters, False),
        lambda: Child(write, folder, 5, counters, True, True),
        lambda: Child(compact, folder),
    ]
    victims = [start() for start in starters]
    try:
        for _ in range(100):
            time.sleep(chance.random() * 0.03)
            chosen = chance.randrange(len(victims))
            victims[chosen].kill()
            victims[chosen] = starters[chosen]()
            wait_for_progress(counters, [SURVIVOR, READER])
    finally:
        counters[STOP] = True
        for victim in victims:
            victim.kill()
        for survivor in survivors:
            survivor.result()
    with keyrange.open(folder) as store:
        for slot in SURVIVOR, 3, 4, 5:
            assert counters[slot] > 0
            check(store, slot, counters[slot])
        assert store.verify().problems == []


@pytest.mark.parametrize("action", ["put", "flush", "load", "compact"])
def test_a_kill_at_each_step_leaves_a_live_process_working(store, table, folder, action):
    def die_at(nth):
        events = itertools.count()
        with keyrange.open(folder, auto_compact=False) as victim:
            mine = victim.tenant("acme").table("events")
            syscalls.observe(lambda *_: os.kill(os.getpid(), signal.SIGKILL) if next(events) == nth else None)
            pairs = [(b"%s%d" % (half, nth), b"") for half in (b"x", b"y")]
            {"put": mine.put_many, "load": mine.load}.get(action, lambda _: getattr(victim, action)())(pairs)
            syscalls.observe(None)

    for nth in itertools.count():
        table.put(*rows(1, start=nth)[0])
        try:
            in_child(die_at, nth)
            break
        except AssertionError as death:
            assert "SIGKILL" in str(death)
        table.put(b"after", b"%d" % nth)
        assert list(table.scan(prefix=b"key")) == rows(nth + 1)
        assert table.count(prefix=b"x") == table.count(prefix=b"y")
    assert nth >= 2


def test_exiting_without_closing_loses_nothing(folder):
    def write_and_vanish():
        table = keyrange.open(folder, sync=False, log_size=4096).tenant("a").table("t")
        for key, value in rows(1000):
            table.put(key, value)

    in_child(write_and_vanish)
    with keyrange.open(folder) as store:
        assert list(store.tenant("a").table("t").scan()) == rows(1000)


def test_killed_readers_do_not_use_up_anything(store, table, folder):
    table.put(b"k", b"v")
    store.flush()
    ready = shared_counters(1)

    def read_until_killed():
        opened = keyrange.open(folder, readonly=True)

        def stop(_):
            ready[0] += 1
            signal.pause()

        # Dies in the middle of reading Table.meta, as an unlucky reader would.
        opened._engine.catalog._pages.read(stop)

    for started in range(300):
        reader = Child(read_until_killed)
        deadline = time.monotonic() + 30
        while ready[0] == started and time.monotonic() < deadline:
            time.sleep(0.0005)
        reader.kill()
    assert in_child(lambda: keyrange.open(folder).tenant("acme").table("events").get(b"k")) == b"v"
