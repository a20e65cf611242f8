"""A short seeded life of a store, in steps that apply to the engine and to the model alike."""

import random

from keyrange.instance.background import Worker
from keyrange.tables.training import training_in
from keyrange.tending.chores import chore_for
from keyrange.tending.rounds import is_tended

TINY = {"log_size": 1024, "block_size": 128, "volume_size": 512}
# About half of the batches are larger, and so start a log of their own.
LARGE_FRAME = 380
TABLES = [("a", "t"), ("a", "u"), ("b", "t")]


def run_background_work_inline(monkeypatch):
    """Makes the order of file operations repeatable."""
    monkeypatch.setattr(Worker, "wake", lambda worker, work: worker._stopped or work())
    monkeypatch.setattr("keyrange.instance.rounds.ROUND_SECONDS", 3600)
    monkeypatch.setattr("keyrange.tending.rounds.ROUND_SECONDS", 3600)


def chores_of(store, tenant):
    """(key, chore) for each table that the background would tend. A chore does nothing until it is iterated."""
    scope = store._scope(tenant)
    tables = [(key, scope.snapshot().identity(key)) for key in sorted(scope.table_keys())]
    return [(key, chore_for(scope, key, identity)) for key, identity in tables if is_tended(key, identity)]


def training_of(store, shape):
    now = store._scope(shape.tenant).snapshot()
    return training_in(now, now.prefix + shape.name.encode())


def steps(seed, count=24):
    """(name, function of a store). Each is one atomic change, or none."""
    chance = random.Random(seed)

    def pairs(most):
        return [(b"k%02d" % chance.randrange(30), chance.randbytes(chance.randrange(90))) for _ in range(most)]

    def on_table(method, *arguments):
        tenant, table = chance.choice(TABLES)
        return method, lambda store: getattr(store.tenant(tenant).table(table, create=False), method)(*arguments)

    def upkeep(method):
        return method, lambda store: getattr(store, method, lambda: None)()

    def create(tenant, table):
        return "create", lambda store: store.tenant(tenant).table(table)

    kinds = [
        lambda: [on_table("put", *pairs(1)[0])],
        lambda: [on_table("put_many", pairs(6))],
        lambda: [on_table("put_many", pairs(6))],
        lambda: [on_table("delete_range", b"k05", b"k12")],
        lambda: [on_table("load", pairs(12))],
        lambda: [("drop", lambda store: store.drop_tenant("b")), create("b", "t")],
        lambda: [upkeep("flush")],
        lambda: [upkeep("compact")],
        lambda: [upkeep("reclaim")],
    ]
    chosen = kinds + chance.choices(kinds, weights=[4, 4, 4, 1, 1, 1, 1, 1, 1], k=count - len(kinds))
    chance.shuffle(chosen)
    return [create(*names) for names in TABLES] + [step for kind in chosen for step in kind()]
