"""Under a clock that the test moves, tables that expire, compress and keep a history must agree with the model.

test_state_machine.py has the tables that do none of this. Here each example works on a few tables only, so that its
steps meet.
"""

import os
import pickle
import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from datetime import datetime, timedelta
from decimal import Decimal
from functools import cache
from itertools import islice
from math import inf
from uuid import UUID

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from modelcalls import START, Clock, Invoice, Shape, call, mapping_calls, mirrored, outcome, rows_of, told
from scale import rounds
from stores import skip_syncs
from workload import chores_of, training_of

import keyrange
from keyrange import ABSENT, references
from keyrange.tending import recompressing, sweeping
from keyrange.testing import ModelStore, strategies

SHAPES = [
    Shape("a", "pages", "str", "bytes", ttl=30, compress=True),
    Shape("a", "events", "int", "msgpack", ttl=inf),
    Shape("a", "counts", "tuple", "msgpack", ttl=12),
    Shape("a", "invoices", UUID, Invoice, compress=True),
    Shape("a", "tokens", "bytes", "bytes", ttl=3),
    Shape("b", "log", "int", "msgpack", ttl=60, compress=True),
    Shape("b", "totals", "str", Decimal, ttl=5),
    Shape("b", "plain", "str", "msgpack"),
]
NUMBERS = st.integers(0, 5) | st.integers(0, 160)
TTLS = strategies.ttls(around=START)
# A count of expired rows serves from 1 s before it was made until 10 s after. These fall on both sides, and on ttls.
TICKS = st.sampled_from([3, 0.000001, 0.5, 1, 2, 5, 9.999999, 10, 10.000001, 12, 30, 61, 4000])
# Commits within one microsecond are told apart by later times, and so are kept that much longer than in the model.
# These lengths are therefore some milliseconds away from any sum of ticks.
HISTORIES = st.sampled_from([inf, inf, 3600.06, 20.06, None])
# Which of an example's tables a rule takes.
TABLES = st.integers(0, 3)
# How many more records a quota allows than the tenant has.
ROOMS = st.sampled_from([None, 0, 2, 35, -5])
# As what `compare_and_set` expects, it stands for whatever the row has.
PRESENT = "the present value"


class OnlyKeysAndItems:
    """The least that `dict.update` takes for a mapping."""

    def __init__(self, pairs):
        self._pairs = pairs

    def keys(self):
        return [key for key, _ in self._pairs]

    def __getitem__(self, key):
        return next(value for each, value in self._pairs if each is key)


@cache
def calls(shape):
    kind = "uuid" if shape.keys is UUID else shape.keys
    key, value = NUMBERS.map(shape.key) | strategies.keys(kind), st.builds(shape.value, NUMBERS, st.integers(0, 3))
    if isinstance(shape.values, str):
        value |= strategies.values(shape.values)
    pairs = st.lists(st.tuples(key, value), max_size=6)
    bounds = strategies.bounds(kind) | st.fixed_dictionaries({}, optional={"start": key, "stop": key})
    ttl = st.fixed_dictionaries({"ttl": TTLS if shape.ttl else st.sampled_from([None, None, None, 1])})
    named = st.dictionaries(st.sampled_from(["k001", "other", "self"]), value) if kind == "str" else None
    forms = pairs | pairs.map(dict) | pairs.map(OnlyKeysAndItems) | pairs.map(lambda each: tuple(map(list, each)))
    chosen = [
        call("put", key, value, keywords=ttl),
        call("put_many", pairs, keywords=ttl),
        call("touch", key, keywords=ttl),
        call("compare_and_set", key, st.just(PRESENT), value | st.just(ABSENT), keywords=ttl),
        call("compare_and_set", key, value | st.just(ABSENT), value | st.just(ABSENT), keywords=ttl),
        call("delete_many", st.lists(key, max_size=6)),
        call("update", forms, keywords=named),
        call("expires", key),
        call("clear"),
    ]
    if shape.values in ("msgpack", Decimal):
        by = st.sampled_from([1, -3, 0.5, 2**63] if shape.values == "msgpack" else [Decimal("0.25"), Decimal(-2)])
        chosen = [call("increment", key, by, keywords=ttl) for _ in range(3)] + chosen
    if kind == "int":
        chosen = [call("append", value, keywords=ttl) for _ in range(3)] + chosen
    return st.one_of(*chosen, *mapping_calls(key, value, pairs, bounds))


def crowded_call(shape, chance):
    """One on a few keys. Drawing many of these costs far less than it would with Hypothesis."""
    key, value = shape.key(chance.randrange(200, 204)), shape.value(chance.randrange(3), 0)
    ttl = {"ttl": shape.ttl and chance.choice([None, 0.5, 2, 11, inf])}
    chosen = [
        ("put", (key, value), ttl),
        ("touch", (key,), ttl),
        ("compare_and_set", (key, chance.choice([PRESENT, ABSENT]), chance.choice([value, ABSENT])), ttl),
        ("delete_many", ([key, shape.key(chance.randrange(110))],), {}),
        ("popitem", (), {}),
    ]
    if shape.values in ("msgpack", Decimal):
        chosen += [("increment", (key, by if shape.values == "msgpack" else Decimal(by)), ttl) for by in (1, 0.5)]
    if shape.keys == "int":
        chosen += [("append", (value,), ttl)] * 2
    return chance.choice(chosen)


def or_lost(function, *arguments):
    try:
        return function(*arguments)
    except keyrange.NotFoundError:
        return None


class ClockedMachine(RuleBasedStateMachine):
    def __init__(self, clock, sharded, reached):
        super().__init__()
        skip_syncs()
        clock.now, self.clock, self.sharded, self.reached = START, clock, sharded, reached
        self.root, self.model = tempfile.mkdtemp(), ModelStore(clock=clock)
        self.folder, self.version = os.path.join(self.root, "store"), 0
        self.stores, self.shapes, self.snapshots, self.scans = [], [], [], []
        # The chores under way, by table; every (tenant, cursor, model's cursor) so far; each tenant's mirror.
        self.chores, self.cursors, self.mirrors = {}, [], {}

    @initialize(
        compressed=st.sampled_from([each for each in SHAPES if each.compress]),
        others=st.lists(st.sampled_from(SHAPES), min_size=2, max_size=3),
        log_size=st.sampled_from([8192, 2048, 1 << 16]),
        block_size=st.sampled_from([128, 32, 4096]),
        volume_size=st.sampled_from([4096, 1024, 1 << 20]),
        auto_compact=st.booleans(),
        history=HISTORIES,
        room=ROOMS,
        seed=st.integers(0, 10_000),
    )
    def start(self, compressed, others, history, room, seed, **options):
        shapes = list(dict.fromkeys([*others, compressed]))
        self.shapes, self.tenants = shapes, sorted({each.tenant for each in shapes})
        self.options = options | {"sync": False, "run_jobs": False}
        self.open(2) if self.sharded else self.open()
        for shape in shapes:
            # Rows that last lie under rows that do not, and would show if expiry uncovered them.
            self.write_run(shape, range(110), "put_many", inf)
            self.write_run(shape, range(20, 70), "put_many", None)
        for index in range(len(self.tenants)):
            self.set_history(index, history)
            self.set_quota(index, room)
        self.crowd(seed)

    def open(self, *shards):
        opener = keyrange.open_sharded if self.sharded else keyrange.open
        self.stores = [opener(self.folder, *shards, **self.options) for _ in range(2)]

    def pick(self, index):
        return self.shapes[index % len(self.shapes)]

    def both_tenants(self, name):
        # Two openings take turns, as two processes would.
        self.stores.reverse()
        return self.stores[0].tenant(name), self.model.tenant(name)

    def both(self, shape):
        return [shape.open(tenant) for tenant in self.both_tenants(shape.tenant)]

    def agree_on(self, real, model, call):
        method, arguments, keywords = call
        if isinstance(keywords.get("ttl"), datetime):
            keywords = {"ttl": keywords["ttl"] + (self.clock.now - START)}
        if method == "compare_and_set" and arguments[1] is PRESENT:
            arguments = arguments[0], model.get(arguments[0], ABSENT), arguments[2]
        expected = outcome(model, (method, arguments, keywords))
        assert outcome(real, (method, arguments, keywords)) == expected
        self.reached["a refusal by the quota"] += expected is keyrange.QuotaExceededError

    def write_run(self, shape, numbers, method, ttl):
        self.version += 1
        self.agree_on(*self.both(shape), (method, [shape.rows(numbers, self.version)], {"ttl": shape.ttl and ttl}))

    @rule(data=st.data(), index=TABLES, pickled=st.booleans(), pause=st.none() | TICKS)
    def call(self, data, index, pickled, pause):
        real, model = self.both(shape := self.pick(index))
        if pickled:
            real = pickle.loads(pickle.dumps(real))
        for each in data.draw(st.lists(calls(shape), min_size=3, max_size=10)):
            self.agree_on(real, model, each)
            assert len(real) == len(model)
            self.tick((pause or 0) / 4)

    @rule(
        index=TABLES,
        first=st.integers(0, 120),
        count=st.sampled_from([40, 1, 31, 32, 33, 110]),
        stride=st.sampled_from([1, 1, 2, 7]),
        method=st.sampled_from(["put_many", "load"]),
        ttl=strategies.ttls(),
        pause=st.none() | TICKS,
    )
    def fill(self, index, first, count, stride, method, ttl, pause):
        self.write_run(self.pick(index), range(first, first + count, stride), method, ttl)
        self.tick(pause or 0)

    @rule(seed=st.integers(0, 10_000))
    def crowd(self, seed):
        chance = random.Random(seed)
        for _ in range(80):
            real, model = self.both(shape := chance.choice(self.shapes))
            self.agree_on(real, model, call := crowded_call(shape, chance))
            key = shape.key(0) if call[0] in ("delete_many", "popitem", "append") else call[1][0]
            assert (real.get(key), real.expires(key)) == (model.get(key), model.expires(key))
            self.tick(chance.choice([0, 0, 0, 0.000001, 0.5, 2]))

    @rule(seconds=TICKS)
    def tick(self, seconds):
        self.clock.now += timedelta(seconds=seconds)

    @rule(index=TABLES, seconds=st.sampled_from([0.000001, 1, 1.000001, 4, 100]))
    def look_with_the_clock_put_back(self, index, seconds):
        """Expired rows come back unless they have been swept. Nothing else does, and the counts follow."""
        real, model = self.both(shape := self.pick(index))
        live = list(model.scan())
        self.tick(-seconds)
        with self.stores[0].tenant(shape.tenant).snapshot() as snapshot:
            found, most = list((real := shape.open(snapshot)).scan()), list(model.scan())
            assert len(real) == len(found)
        assert [row for row in found if row in live] == live
        assert [row for row in most if row in found] == found
        self.tick(seconds)

    @rule(data=st.data(), index=TABLES, commit=st.sampled_from([True, True, False]))
    def transaction(self, data, index, commit):
        name = self.pick(index).tenant
        shapes = st.sampled_from([each for each in self.shapes if each.tenant == name])
        kinds = st.sampled_from(["call"] * 6 + ["tick", "tend", "drop"])
        ends, first_log = [ExitStack(), ExitStack()], self.log_number(name)
        real, model = (
            end.enter_context(each.transaction()) for end, each in zip(ends, self.both_tenants(name), strict=True)
        )
        for shape, kind in data.draw(st.lists(st.tuples(shapes, kinds), min_size=1, max_size=6)):
            tables = shape.open(real), shape.open(model)
            if kind == "call":
                self.agree_on(*tables, data.draw(calls(shape)))
            elif kind == "tick":
                self.tick(data.draw(TICKS))
            elif kind == "tend":
                # This sweeps rows that the transaction still sees.
                self.tick(data.draw(TICKS))
                self.tend_tenant(name, None)
            assert (len(tables[0]), list(tables[0].scan())) == (len(tables[1]), list(tables[1].scan()))
            for each in (real, model) if kind == "drop" else ():
                each.drop_table(shape.name)
        if (ended := self.ending(ends[0], commit)) is keyrange.ConflictError:
            # Only once a whole log has gone by are the reads compared with the store, where tending shows.
            assert self.log_number(name) > first_log + 1
            self.ending(ends[1], commit=False)
        else:
            assert ended == self.ending(ends[1], commit)

    def log_number(self, name):
        return self.stores[0]._scope(name).snapshot().position >> 32

    @staticmethod
    def ending(end, commit):
        try:
            with end:
                if not commit:
                    raise InterruptedError
        except (InterruptedError, keyrange.ConflictError, keyrange.QuotaExceededError) as error:
            return type(error)
        return None

    @rule(index=TABLES)
    def drop_table(self, index):
        handle, _ = self.both(shape := self.pick(index))
        for tenant in self.both_tenants(shape.tenant):
            tenant.drop_table(shape.name)
        assert or_lost(len, handle) is None

    @rule(index=st.integers(0, 1), room=ROOMS)
    def set_quota(self, index, room):
        name = self.tenants[index % len(self.tenants)]
        quota = (
            None if room is None else keyrange.Quota(max_records=max(1, self.records(self.model.tenant(name)) + room))
        )
        for store in self.stores[0], self.model:
            store.set_quota(name, quota)

    @rule(index=st.integers(0, 1), seconds=HISTORIES)
    def set_history(self, index, seconds):
        name = self.tenants[index % len(self.tenants)]
        # Otherwise it would be open whether a longer history still has the changes that were outdated.
        self.tend_tenant(name, None)
        for store in self.stores[0], self.model:
            store.set_history(name, seconds)

    @rule(index=TABLES, steps=st.sampled_from([None, 1, 2]))
    def tend(self, index, steps):
        """As the background does. A chore that is left unfinished goes on after other rules have run."""
        self.tend_tenant(self.pick(index).tenant, steps)

    def tend_tenant(self, name, steps):
        for key, fresh in chores_of(self.stores[0], name):
            chore = self.chores.pop(key, fresh)
            if len(list(islice(chore, steps))) == steps:
                self.chores[key] = chore

    @rule()
    def flush(self):
        self.stores[0].flush()

    @rule(index=TABLES, how=st.sampled_from(["one tenant", "all", "compact"]))
    def reclaim(self, index, how):
        name = self.pick(index).tenant if how == "one tenant" else None
        before = self.dictionaries()
        assert (self.stores[0].compact() if how == "compact" else self.stores[0].reclaim(name).problems) == []
        self.model.reclaim(name)
        after = self.dictionaries()
        self.reached["a retraining"] += any(before[each] and after[each] not in (0, before[each]) for each in before)
        for tenant in self.tenants if name is None else [name]:
            # With the clock put back, any expired row that is still stored would be counted.
            self.tick(-1e6)
            left = self.stores[1].tenant(tenant).usage().records, self.records(self.model.tenant(tenant))
            self.tick(1e6)
            assert left[0] == left[1]

    def dictionaries(self):
        return {shape: training_of(self.stores[0], shape).current for shape in self.shapes}

    @rule(from_backup=st.booleans())
    def reopen(self, from_backup):
        if from_backup:
            self.stores[0].backup(folder := tempfile.mkdtemp(dir=self.root))
            self.folder = folder
        self.close()
        self.open()

    @rule(index=TABLES)
    def export_and_import(self, index):
        self.both(shape := self.pick(index))
        self.stores[0].export_tenant(shape.tenant, path := os.path.join(self.root, "export"))
        self.stores[0].drop_tenant(shape.tenant)
        self.stores[1].import_tenant(path)
        self.model.set_history(shape.tenant, None)
        self.model.set_quota(shape.tenant, None)
        self.set_history(self.tenants.index(shape.tenant), inf)

    @precondition(lambda self: self.sharded)
    @rule(shards=st.integers(1, 4))
    def reshard(self, shards):
        before = [self.stores[0].shard_of(name) for name in self.tenants]
        self.stores[0].reshard(shards)
        self.reached["a tenant's move"] += before != [self.stores[0].shard_of(name) for name in self.tenants]

    @rule(index=TABLES, reverse=st.booleans())
    def hold_a_snapshot_and_a_scan(self, index, reverse):
        shape = self.pick(index)
        self.scans.append([table.scan(reverse=reverse) for table in self.both(shape)])
        self.snapshots.append([shape.tenant, *(each.snapshot() for each in self.both_tenants(shape.tenant))])

    @precondition(lambda self: self.snapshots)
    @rule()
    def read_the_oldest_snapshot(self):
        name, real, model = self.snapshots.pop(0)
        with real:
            self.agree(name, real, model)
            mirror = self.mirror_of(name, real, model)
        if mirror is not None:
            self.caught_up(name, mirror)

    def mirror_of(self, name, real, model):
        """The rows of a snapshot, its cursor and the model's. None if the tenant has no history."""
        cursors = or_lost(real.cursor), or_lost(model.cursor)
        assert (cursors[0] is None) == (cursors[1] is None)
        if cursors[0] is None:
            return None
        self.cursors.append((name, *cursors))
        return rows_of(real), *cursors

    def caught_up(self, name, mirror):
        """The mirror after the changes since, or None if its cursor has been lost."""
        rows, *cursors = mirror
        if (changes := self.agree_on_changes(name, *cursors)) is None:
            return None
        present = rows_of(self.stores[1].tenant(name))
        assert mirrored(rows, changes, present, self.clock.now) == present
        self.reached["a mirror"] += bool(changes)
        return present, *self.cursors[-1][1:]

    def follow(self, name):
        """As a consumer does, which starts again from a snapshot whenever it must."""
        if (mirror := self.mirrors.get(name)) is None or (mirror := self.caught_up(name, mirror)) is None:
            with self.stores[1].tenant(name).snapshot() as snapshot:
                mirror = self.mirror_of(name, snapshot, self.model.tenant(name))
        self.mirrors[name] = mirror

    @precondition(lambda self: self.cursors)
    @rule(index=st.integers(0, 10_000))
    def read_old_changes(self, index):
        name, *cursors = self.cursors[index % len(self.cursors)]
        self.agree_on_changes(name, *cursors)
        self.agree_on_changes(name, None, None, most=3)

    def agree_on_changes(self, name, real_cursor, model_cursor, most=None):
        """Returns the store's changes, or None if both have lost the cursor."""
        real = or_lost(self.stores[1].tenant(name).changes, real_cursor)
        model = or_lost(self.model.tenant(name).changes, model_cursor)
        assert (real is None) == (model is None)
        if real is None:
            self.reached["a lost cursor"] += real_cursor is not None
            return None
        found, expected = list(islice(real, most)), list(islice(model, most))
        assert list(map(told, found)) == list(map(told, expected))
        for change, twin in zip(found, expected, strict=True):
            # Commits within one microsecond are told apart by later times.
            assert timedelta(0) <= change.time - twin.time < timedelta(milliseconds=10)
            self.cursors.append((name, change.cursor, twin.cursor))
        self.cursors.append((name, real.cursor, model.cursor))
        return found

    @staticmethod
    def records(model):
        return sum(len(model.table(name)) for name in model.tables())

    def agree(self, name, real, model):
        assert real.tables() == model.tables()
        assert real.usage().records == self.records(model)
        for shape in (each for each in self.shapes if each.tenant == name and each.name in model.tables()):
            table, expected = shape.open(real), shape.open(model)
            rows = list(expected.scan())
            assert list(table.scan()) == rows
            assert list(table.scan(reverse=True)) == rows[::-1]
            assert len(table) == len(rows)
            keys = [shape.key(number) for number in range(self.version % 5, 230, 5)]
            assert table.get_many(keys) == list(map(table.get, keys)) == expected.get_many(keys)
            assert list(map(table.expires, keys)) == list(map(expected.expires, keys))
            for bounds in (keys[2], keys[15]), (keys[9], None):
                assert table.count(*bounds) == expected.count(*bounds)

    @invariant()
    def agrees_with_the_model(self):
        assert self.stores[1].tenants() == self.model.tenants()
        for name in self.tenants:
            real, model = self.stores[1].tenant(name), self.model.tenant(name)
            self.agree(name, real, model)
            self.follow(name)
        for real, model in self.scans:
            assert next(real, None) == next(model, None)

    def close(self):
        while self.snapshots:
            self.read_the_oldest_snapshot()
        for name, *cursors in self.cursors[:: 1 + len(self.cursors) // 20]:
            self.agree_on_changes(name, *cursors, most=2)
        self.reached["a table in several regions"] += any(
            len({extent.file for extent in table.extents if extent.file.endswith("keyfile")}) > 1
            for table in self.stores[0].layout()
        )
        assert self.stores[0].verify().problems == []
        self.close_every_opening()

    def close_every_opening(self):
        self.chores.clear()
        # Unpickled handles have an opening of their own, which would go on tending the store until it is freed.
        for origin, opening in list(references._openings.items()):
            if self.root in repr(origin):
                references.let_go(origin)
                opening.close()
        while self.stores:
            self.stores.pop().close()

    def finish(self):
        """Whichever rules an example has drawn, what it leaves is moved, swept and compressed anew."""
        if self.sharded:
            self.reshard(3)
        else:
            self.export_and_import(0)
        self.tick(61)
        self.agrees_with_the_model()
        self.reclaim(0, "all")
        self.agrees_with_the_model()
        self.close()

    def teardown(self):
        try:
            # After a failure, checking again would only hide the first difference behind another.
            if self.stores and sys.exception() is None:
                self.finish()
        finally:
            self.close_every_opening()
            shutil.rmtree(self.root)


@pytest.mark.parametrize("sharded", [False, True], ids=["plain", "sharded"])
def test_random_operations_agree_with_the_model(monkeypatch, sharded):
    clock, reached, deletes_batch = Clock(), Counter(), sweeping.deletes_batch

    def counted_deletes(tag, key, table_id, found):
        reached["a run swept as a range"] += any(stop is not None for _, stop in found)
        return deletes_batch(tag, key, table_id, found)

    monkeypatch.setattr(time, "time", clock)
    monkeypatch.setattr(sweeping, "deletes_batch", counted_deletes)
    # With these, a chore of a hundred rows takes several steps.
    monkeypatch.setattr(sweeping, "DELETES_PER_STEP", 4)
    monkeypatch.setattr(recompressing, "ROWS_PER_STEP", 40)
    # After ten examples Hypothesis goes on mostly with near copies of them, which a short run has no time for.
    how_long = settings(max_examples=rounds(10, 1000), stateful_step_count=30)
    run_state_machine_as_test(lambda: ClockedMachine(clock, sharded, reached), settings=how_long)
    assert set(+reached) == {
        "a lost cursor",
        "a mirror",
        "a refusal by the quota",
        "a retraining",
        "a run swept as a range",
        "a table in several regions",
        *["a tenant's move"] * sharded,
    }
