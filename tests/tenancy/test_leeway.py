"""Writes that pass a quota without a count of the tenant's holdings must never take it beyond its limits."""

import random
import threading
from contextlib import suppress

import pytest
from children import in_children
from scale import rounds

import keyrange
from keyrange import Column, Quota, QuotaExceededError
from keyrange.keyfile import syscalls
from keyrange.tenancy.enforcer import TenantEnforcer


@pytest.fixture
def asked(monkeypatch):
    """Gets an item each time that a write is checked against exact holdings."""
    asked, admit = [], TenantEnforcer.admit_write
    monkeypatch.setattr(TenantEnforcer, "admit_write", lambda *given: asked.append(1) or admit(*given))
    return asked


@pytest.mark.parametrize(
    "quota",
    [Quota(max_bytes=1 << 62), Quota(max_records=5000), Quota(max_batch_records=2), Quota(searches_per_second=1)],
)
def test_writes_far_from_a_limit_are_not_counted_one_by_one(local, asked, quota):
    local.set_quota("acme", quota)
    local.set_analytics("acme", True)
    acme, neighbour = local.tenant("acme"), local.tenant("neighbour").table("t")
    things = acme.create_collection("c", [Column("size", "int", index=True)])
    acme.table("t").put(b"first", b"")
    asked.clear()
    for number in range(200):
        acme.table("t").put(b"%d" % number, bytes(100))
        acme.transact(lambda inside: inside.table("t").put(b"first", b"again"))
        things.put(str(number), {"size": number})
        neighbour.put(b"", bytes(1000))
        if number % 50 == 0:
            local._home.engine_for(acme._scope.prefix).writer.rotate()
    assert len(asked) <= 4 and acme.usage().records == 401


def test_a_batch_limit_holds_for_a_handle_that_appends_by_itself(store):
    store.set_quota("acme", Quota(max_batch_records=2))
    table = store.tenant("acme").table("t")
    table.put_many({b"a": b"", b"b": b""})
    with pytest.raises(QuotaExceededError, match="max_batch_records"):
        table.put_many({b"c": b"", b"d": b"", b"e": b""})
    assert list(table) == [b"a", b"b"]


@pytest.mark.parametrize("how", ["put", "transaction"])
def test_a_put_that_lands_after_the_check_is_counted_under_the_lock(folder, how):
    with keyrange.open(folder, sync=False) as store, keyrange.open(folder) as other:
        store.set_quota("acme", Quota(max_records=3))
        mine, theirs = store.tenant("acme").table("t"), other.tenant("acme").table("t")
        mine.put(b"1", b"")
        theirs.put(b"2", b"")
        # Refusing this counts the holdings, and leaves the opening sure of room for one more record.
        with pytest.raises(QuotaExceededError):
            mine.put_many({b"3": b"", b"4": b""})
        syncing, go_on = threading.Event(), threading.Event()

        def hold_the_first_sync(operation, *_):
            if operation == "sync" and not syncing.is_set():
                syncing.set()
                go_on.wait(30)

        # Their third record is in the log, where no reader can see it before its sync has ended.
        syscalls.observe(hold_the_first_sync)
        writer = threading.Thread(target=theirs.put, args=(b"3", b""))
        writer.start()
        syncing.wait(30)
        try:
            with pytest.raises(QuotaExceededError):
                if how == "put":
                    mine.put(b"4", b"")
                else:
                    store.tenant("acme").transact(lambda inside: inside.table("t").put(b"4", b""))
        finally:
            go_on.set()
            writer.join()
        assert list(mine) == [b"1", b"2", b"3"]


@pytest.mark.parametrize("sync", [False, True])
def test_processes_fill_a_quota_exactly(folder, sync):
    with keyrange.open(folder, sync=sync, log_size=4096) as store:
        store.set_quota("acme", Quota(max_records=400))

        def fill(number):
            table = store.tenant("acme").table(f"t{number % 2}")
            with suppress(QuotaExceededError):
                for row in range(1000):
                    table.put(b"%d %d" % (number, row), b"")

        in_children(4, fill)
        assert store.tenant("acme").usage().records == 400


@pytest.mark.parametrize("seed", range(rounds(4, 100)))
def test_exactly_the_writes_that_do_not_fit_are_refused(folder, seed):
    chance, model, most_records, most_bytes = random.Random(seed), {}, 150, 9000
    with keyrange.open(folder, sync=False, log_size=8192) as one, keyrange.open(folder, sync=False) as other:
        one.set_quota("acme", Quota(max_records=most_records, max_bytes=most_bytes))
        for _ in range(700):
            store, name, action = chance.choice([one, one, other]), chance.choice("ab"), chance.random()
            acme = store.tenant("acme")
            table, longest = acme.table(name), 150 if seed % 2 else 60
            pairs = {b"%03d" % chance.randrange(300): bytes(chance.randrange(longest)) for _ in range(3)}
            if action < 0.02:
                store.flush()
            elif action < 0.04:
                table.clear()
                model = {place: value for place, value in model.items() if place[0] != name}
            else:
                after = model | {(name, key): value for key, value in pairs.items()}
                fits = len(after) <= most_records and sum(3 + len(each) for each in after.values()) <= most_bytes
                try:
                    if action < 0.07:
                        table.load(pairs)
                    elif action < 0.3:
                        with acme.transaction() as inside:
                            inside.table(name).put_many(pairs)
                    else:
                        table.put_many(pairs)
                except QuotaExceededError:
                    assert not fits
                else:
                    assert fits
                    model = after
        assert one.tenant("acme").usage().records == len(model)
