"""Random operations on the engine and on the model must agree, whatever is in the log and what in files."""

import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from modelcalls import mapping_calls, outcome
from scale import rounds
from stores import contents, format_1_files, skip_syncs

import keyrange
from keyrange.testing import ModelStore, strategies

TABLES = [
    ("a", "bytes", "bytes"),
    ("a", "tuple", "msgpack"),
    ("ab", "bytes", "bytes"),
    ("ab", "str", "bytes"),
]


def calls(keys, values):
    """(method, arguments, keyword arguments) for a table of these types."""
    key, value = strategies.keys(keys), strategies.values(values)
    return st.one_of(mapping_calls(key, value, strategies.pairs(keys, values), strategies.bounds(keys)))


def on_any_table(strategy_for):
    return st.one_of(st.tuples(st.just(table), strategy_for(*table[1:])) for table in TABLES)


def open_table(owner, table):
    _, keys, values = table
    return owner.table(keys, keys=keys, values=values)


class Machine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        skip_syncs()
        self.folder, self.model = tempfile.mkdtemp(), ModelStore()
        self.stores, self.scans, self.snapshots = [], [], []
        self.numbers = {}

    @initialize(
        log_size=st.sampled_from([256, 2048, 1 << 16]),
        block_size=st.sampled_from([32, 128, 4096]),
        merge=st.booleans(),
        volume_size=st.sampled_from([256, 1024, 1 << 20]),
        upgraded=st.booleans(),
    )
    def start(self, log_size, block_size, merge, volume_size, upgraded):
        if upgraded:
            self.start_from_format_1()
        self.options = {"log_size": log_size, "block_size": block_size, "auto_compact": merge, "sync": False}
        self.options |= {"volume_size": volume_size, "run_jobs": False}
        self.stores = [keyrange.open(self.folder, **self.options) for _ in range(2)]

    def start_from_format_1(self):
        for name, data in format_1_files().items():
            Path(self.folder, name).write_bytes(data)
        with keyrange.open(self.folder, readonly=True) as old:
            for (tenant, name), pairs in contents(old).items():
                table = old.tenant(tenant).table(name)
                self.model.tenant(tenant).table(name, keys=table.key_type, values=table.value_type).put_many(pairs)

    @rule(
        numbers=st.dictionaries(st.integers(0, 40).map(str), st.integers(0, 3), max_size=30),
        method=st.sampled_from(["load", "put_many"]),
        deleted=st.integers(0, 7),
    )
    def change_the_collection(self, numbers, method, deleted):
        tenant = self.stores[0].tenant("records")
        if not tenant.collections():
            tenant.create_collection("c", [keyrange.Column("n", "int", index=True)])
        getattr(tenant.collection("c"), method)((id, {"n": n}) for id, n in numbers.items())
        tenant.collection("c").delete_where({"n": deleted})
        self.numbers = {id: n for id, n in (self.numbers | numbers).items() if n != deleted}
        found = self.stores[1].tenant("records").collection("c").search(where={"n": {"gte": 0}}, limit=None)
        assert {hit.id: hit.record["n"] for hit in found} == self.numbers

    def both(self, table):
        # Two openings take turns, as two processes would.
        self.stores.reverse()
        return [open_table(store.tenant(table[0]), table) for store in (self.stores[0], self.model)]

    @rule(steps=st.lists(on_any_table(calls), min_size=1, max_size=5))
    def call(self, steps):
        for table, call in steps:
            real, model = self.both(table)
            assert outcome(real, call) == outcome(model, call)

    @rule(step=on_any_table(strategies.pairs), method=st.sampled_from(["load", "put_many"]))
    def fill(self, step, method):
        for table in self.both(step[0]):
            getattr(table, method)(step[1])

    @rule(table=st.sampled_from(TABLES), first=st.integers(0, 10), count=st.integers(1, 20), ranged=st.booleans())
    def delete_existing(self, table, first, count, ranged):
        real, model = self.both(table)
        keys = list(model)[first : first + count]
        for each in real, model:
            if ranged and keys:
                each.delete_range(keys[0], keys[-1])
            for key in [] if ranged else keys:
                each.delete(key)

    @rule(table=st.sampled_from(TABLES))
    def clear(self, table):
        for each in self.both(table):
            each.clear()

    @rule(steps=st.lists(on_any_table(calls), max_size=8), commit=st.booleans())
    def transaction(self, steps, commit):
        model = self.model.tenant("a") if commit else self.model.tenant("a").snapshot()
        try:
            with self.stores[0].tenant("a").transaction() as transaction:
                for table, call in steps:
                    if table[0] == "a":
                        real, expected = open_table(transaction, table), open_table(model, table)
                        assert outcome(real, call) == outcome(expected, call)
                        assert (len(real), list(real.scan())) == (len(expected), list(expected.scan()))
                assert transaction.tables() == model.tables()
                if not commit:
                    raise InterruptedError
        except InterruptedError:
            pass

    @rule(table=st.sampled_from(TABLES), whole_tenant=st.booleans())
    def drop(self, table, whole_tenant):
        handle, _ = self.both(table)
        for store in self.stores[1], self.model:
            store.drop_tenant(table[0]) if whole_tenant else store.tenant(table[0]).drop_table(table[1])
        with pytest.raises(keyrange.NotFoundError):
            len(handle)

    @rule(table=st.sampled_from(TABLES), reverse=st.booleans())
    def hold_a_scan(self, table, reverse):
        self.scans.append([each.scan(reverse=reverse) for each in self.both(table)])

    @rule(tenant=st.sampled_from(["a", "ab"]))
    def hold_a_snapshot(self, tenant):
        self.snapshots.append([store.tenant(tenant).snapshot() for store in (self.stores[0], self.model)])

    @precondition(lambda self: self.snapshots)
    @rule()
    def read_the_oldest_snapshot(self):
        real, model = self.snapshots.pop(0)
        with real:
            assert real.tables() == model.tables()
            for name in model.tables():
                assert list(real.table(name).scan()) == list(model.table(name).scan())
                assert len(real.table(name)) == len(model.table(name))

    @rule()
    def flush(self):
        self.stores[0].flush()

    @rule()
    def compact(self):
        self.stores[0].compact()
        assert all(len(table.extents) == 1 and not table.dead_bytes for table in self.stores[1].layout())

    @rule(tenant=st.sampled_from([None, "a", "ab"]))
    def reclaim(self, tenant):
        assert self.stores[0].reclaim(tenant).problems == []
        assert not any(table.dead_bytes for table in self.stores[1].layout(tenant))

    @rule()
    def reopen(self):
        self.close()
        self.stores = [keyrange.open(self.folder, **self.options) for _ in range(2)]

    @invariant()
    def agrees_with_the_model(self):
        expected = contents(self.model)
        assert contents(self.stores[1]) == expected
        for (tenant, name), pairs in expected.items():
            table = self.stores[1].tenant(tenant).table(name)
            assert list(table.scan(reverse=True)) == pairs[::-1]
            assert table.get_many(key for key, _ in pairs) == [value for _, value in pairs]
            assert len(table) == len(pairs)
        if rows := expected.get(("ab", "bytes")):
            assert self.stores[0].layout("ab")[0].live_bytes == sum(len(key + value) for key, value in rows)
        for real, model in self.scans:
            assert next(real, None) == next(model, None)

    def close(self):
        while self.snapshots:
            self.read_the_oldest_snapshot()
        for store in self.stores:
            assert store.verify().problems == []
            store.close()

    def teardown(self):
        self.close()
        shutil.rmtree(self.folder)


TestMachine = Machine.TestCase
TestMachine.settings = settings(max_examples=rounds(120, 3000), stateful_step_count=40)
