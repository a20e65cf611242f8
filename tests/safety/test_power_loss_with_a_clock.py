"""The power goes at every step of a life with expiry, atomic calls, compression and a history."""

import copy
import random
import shutil
import time
from datetime import timedelta
from functools import cache
from math import inf
from typing import Any, NamedTuple
from uuid import UUID

import pytest
from modelcalls import Clock, Invoice, Shape, mirrored, rows_of, told
from powerloss import Disk
from scale import SOAK, rounds
from stores import lay_out, skip_syncs
from workload import chores_of, run_background_work_inline, training_of

import keyrange
from keyrange import ABSENT
from keyrange.keyfile import syscalls
from keyrange.tending import recompressing, sweeping
from keyrange.testing import ModelStore

PAGES = Shape("a", "pages", "str", "bytes", ttl=inf, compress=True)
EVENTS = Shape("a", "events", "int", "msgpack", ttl=60)
COUNTS = Shape("a", "counts", "tuple", "msgpack", ttl=5)
INVOICES = Shape("a", "invoices", UUID, Invoice, compress=True)
SMALL = {"log_size": 32 << 10, "block_size": 512, "volume_size": 16 << 10, "run_jobs": False}


@pytest.fixture
def clock(monkeypatch):
    run_background_work_inline(monkeypatch)
    # With these, sweeping and recompressing take several commits.
    monkeypatch.setattr(sweeping, "DELETES_PER_STEP", 4)
    monkeypatch.setattr(recompressing, "ROWS_PER_STEP", 40)
    monkeypatch.setattr(time, "time", clock := Clock())
    return clock


def steps(seed, clock):
    """(name, function of a store or of the model). Each is one commit, or changes no row that can be read."""
    chance = random.Random(seed)

    def on(shape, method, *arguments):
        return method, lambda store: getattr(shape.open(store.tenant("a")), method)(*arguments)

    def upkeep(method, *arguments):
        return method, lambda store: getattr(store, method, lambda: None)(*arguments)

    def tend(store):
        for _, chore in [] if isinstance(store, ModelStore) else chores_of(store, "a"):
            list(chore)

    def wait(store):
        clock.now += timedelta(seconds=0 if isinstance(store, ModelStore) else 7)

    def transaction(store):
        with store.tenant("a").transaction() as inside:
            key = EVENTS.open(inside).append("inside")
            COUNTS.open(inside).increment(COUNTS.key(0), key)
            INVOICES.open(inside).compare_and_set(UUID(int=key), ABSENT, INVOICES.value(key, 1))
            # Only the stored last key then keeps this one from being given again.
            EVENTS.open(inside).delete_many([key - 1, key])

    # The old values never expire, so any that the short-lived ones uncovered would show.
    life = [
        on(PAGES, "put_many", PAGES.rows(range(70), 0)),
        ("training", on(PAGES, "put_many", PAGES.rows(range(70, 110), 0))[1]),
        upkeep("flush"),
        on(PAGES, "put_many", PAGES.rows([*range(10, 50), *range(60, 80, 3)], 1), 5),
        ("wait", wait),
        ("tending", tend),
        upkeep("reclaim"),
    ]
    others = [
        *[on(EVENTS, "append", number) for number in range(3)],
        *[on(COUNTS, "increment", COUNTS.key(chance.randrange(2))) for _ in range(2)],
        on(EVENTS, "clear"),
        on(PAGES, "touch", PAGES.key(chance.randrange(110)), 3),
        on(INVOICES, "update", dict(INVOICES.rows(range(20, 23), 0))),
        on(INVOICES, "load", INVOICES.rows(range(100, 125), 2)),
        ("transaction", transaction),
        ("transaction", transaction),
        *[upkeep("compact")] * (seed % 2),
    ]
    for step in others:
        life.insert(chance.randrange(len(life) + 1), step)
    return [*life, ("erasing", lambda store: store.reclaim("a")), on(EVENTS, "append", "last")]


class Crash(NamedTuple):
    image: dict[str, bytes]
    step: str
    now: Any
    # The model after each step that the store may go back to, and after the one under way.
    allowed: list[ModelStore]
    # The store's cursor and the model's, as they were when this step began.
    cursors: tuple[str, str]


def crashes_of_a_life(folder, clock, seed, sync):
    model, crashes = ModelStore(), []
    with keyrange.open(folder, **SMALL) as store:
        for each in store, model:
            each.set_history("a", inf)
            for shape in PAGES, EVENTS, COUNTS, INVOICES:
                shape.open(each.tenant("a"))
    disk, allowed = Disk(folder, chance := random.Random(seed)), [copy.deepcopy(model)]

    def observe(operation, *arguments):
        images = disk.images() if SOAK else [chance.choice(disk.images())]
        crashes.extend(Crash(image, name, clock.now, list(allowed), cursors) for image in images)
        return disk.note(operation, *arguments)

    with keyrange.open(folder, sync=sync, **SMALL) as store:
        syscalls.observe(observe)
        for name, step in steps(seed, clock):
            cursors = store.tenant("a").cursor(), model.tenant("a").cursor()
            expected = step(model)
            allowed.append(copy.deepcopy(model))
            assert step(store) == expected or name in ("reclaim", "erasing", "compact")
            if sync or name in ("flush", "compact", "reclaim", "erasing", "load"):
                del allowed[:-1]
            observe("acknowledged", None)
    skip_syncs()
    disk.close()
    return crashes


def changes_after(tenant, cursor):
    try:
        return list(map(told, tenant.changes(cursor)))
    except keyrange.NotFoundError:
        return None


def check(folder, clock, crash, state_of):
    """Returns the dictionaries of PAGES as the power cut left them."""
    shutil.rmtree(folder)
    lay_out(folder, crash.image)
    clock.now = crash.now
    with keyrange.open(folder, **SMALL) as store:
        tenant, training = store.tenant("a"), training_of(store, PAGES)
        rows, changes = rows_of(tenant), list(tenant.changes())
        found = rows, list(map(told, changes))
        matching = [each for each in crash.allowed if state_of(each, crash.now) == found]
        assert matching, f"after a cut in {crash.step}"
        model = copy.deepcopy(matching[-1]).tenant("a")
        assert tenant.usage().records == sum(map(len, rows.values()))
        if not matching[-1]._data("a").history.trimmed:
            assert mirrored({}, changes, rows, clock.now) == rows
        is_taken_back = changes_after(model, crash.cursors[1]) is None
        clock.now += timedelta(seconds=1)
        assert EVENTS.open(tenant).append("after") == EVENTS.open(model).append("after")
        # A cursor of changes that the cut took back must fail, even now that others have taken their place.
        assert changes_after(tenant, crash.cursors[0]) == (
            None if is_taken_back else changes_after(model, crash.cursors[1])
        )
        if not training.is_settled:
            for _, chore in chores_of(store, "a"):
                list(chore)
            assert training_of(store, PAGES).is_settled
            assert rows_of(tenant) == rows_of(model)
        assert store.verify().problems == []
    return training


def check_all(folder, clock, crashes):
    # Many crashes allow the same models.
    state_of = cache(lambda model, _now: (rows_of(model.tenant("a")), changes_after(model.tenant("a"), None)))
    return [check(folder, clock, crash, state_of) for crash in crashes]


@pytest.mark.parametrize("sync", [True, False])
@pytest.mark.parametrize("seed", range(rounds(1, 20)))
def test_rows_dictionaries_appended_keys_and_the_feed_recover_together(folder, clock, seed, sync):
    crashes = crashes_of_a_life(folder, clock, seed, sync)
    trainings = check_all(folder, clock, crashes if sync or SOAK else crashes[::5])
    if sync:
        # Cuts fell before the first dictionary, before its rows were rewritten, after that, and between two.
        seen = {(len(each.by_number), each.is_settled) for each in trainings}
        assert seen >= {(0, True), (1, False), (1, True), (2, False)}
