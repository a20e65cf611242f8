"""No transaction conflicts because of another tenant, and an internal operation ends whatever its own tenant does."""

import threading
from contextlib import nullcontext

import pytest
from children import eventually, paused_in
from stores import rows

import keyrange
from keyrange.instance import leases, validation
from keyrange.tables import contention
from keyrange.tables.rules import NO_RULES


@pytest.fixture
def lose_history(store, folder):
    """Has a neighbour fill and flush logs that `store` never sees."""
    with keyrange.open(folder, sync=False, auto_compact=False) as other:

        def lose():
            for _ in range(3):
                other.tenant("neighbour").table("t").put(b"k", b"")
                other.flush()

        yield lose


@pytest.fixture
def lease_at_once(monkeypatch):
    monkeypatch.setattr(contention, "SECONDS_BEFORE_LEASE", 0)
    monkeypatch.setattr(contention, "SHORTEST_LEASE", 1000)


@pytest.mark.parametrize("writes", [True, False])
def test_a_tenant_that_was_not_written_to_needs_no_logs(store, table, lose_history, monkeypatch, writes):
    monkeypatch.delattr(validation.Validation, "_compare")
    with store.tenant("acme").transaction() as transaction:
        len(transaction.table("events"))
        if writes:
            transaction.table("events").put(b"k", b"")
        lose_history()
        store.tenant("neighbour").table("t").load(rows(1))
        store.drop_tenant("neighbour")
    assert len(table) == writes


# What the tenant does meanwhile, and whether that conflicts.
CHANGES = {
    "another key": (lambda acme: acme.table("events").put(b"key000009", b"changed"), False),
    "another table": (lambda acme: acme.table("unread").put(b"key000001", b""), False),
    "another new table": (lambda acme: acme.table("new"), False),
    "the key": (lambda acme: acme.table("events").put(b"key000001", b"changed"), True),
    "the missing key": (lambda acme: acme.table("events").put(b"missing", b""), True),
    "a phantom": (lambda acme: acme.table("events").put(b"key000005+", b""), True),
    "the scan's last row": (lambda acme: acme.table("events").delete(b"key000006"), True),
    "a load": (lambda acme: acme.table("events").load([(b"key000004", b"changed")]), True),
    "the table anew": (lambda acme: (acme.drop_table("events"), acme.table("events").put_many(rows(10))), True),
    "the table being made": (lambda acme: acme.table("made"), True),
}


@pytest.mark.parametrize("listing", [False, True])
@pytest.mark.parametrize("name", CHANGES)
def test_without_the_logs_what_was_read_is_compared(store, table, lose_history, name, listing):
    acme, (change, conflicts) = store.tenant("acme"), CHANGES[name]
    conflicts |= listing and name == "another new table"
    table.put_many(rows(10))
    acme.table("unread")
    with pytest.raises(keyrange.ConflictError) if conflicts else nullcontext(), acme.transaction() as transaction:
        events = transaction.table("events")
        events.get_many([b"key000001", b"missing"])
        list(events.scan(b"key000004", b"key000007"))
        if listing:
            transaction.tables()
        transaction.table("made").put(b"k", b"")
        lose_history()
        change(acme)
        lose_history()


@pytest.mark.parametrize("key", [b"unread", b"key000000"])
def test_a_comparison_keeps_up_with_the_log_and_is_made_once(store, table, folder, lose_history, monkeypatch, key):
    def compare_in_a_storm(*arguments):
        comparisons.append(True)
        for same in compare(*arguments):
            other.tenant("acme").table("events").put(key if len(seen) == 5 else b"unread", b"changed")
            other.flush() if len(seen) % 2 else None
            seen.append(same)
            yield same

    compare, comparisons, seen = validation.compare_reads, [], []
    monkeypatch.setattr(validation, "compare_reads", compare_in_a_storm)
    monkeypatch.setattr(validation, "ROWS_BETWEEN_LOOKS", 1)
    table.put_many(rows(10))
    with (
        keyrange.open(folder, sync=False, auto_compact=False) as other,
        nullcontext() if key == b"unread" else pytest.raises(keyrange.ConflictError),
        store.tenant("acme").transaction() as transaction,
    ):
        list(transaction.table("events").scan(prefix=b"key"))
        transaction.table("events").put(b"outcome", b"")
        table.put(b"unread", b"")
        lose_history()
    assert len(comparisons) == 1


def is_leased(table):
    return table._scope.snapshot().rules().barrier is not None


def lose_until_leased(table, then):
    """Runs an internal operation that loses to a put in each attempt, until it has a lease and calls `then`."""

    def operation(inside):
        inside.put(b"seen", inside.get(b"k", b""))
        then() if is_leased(table) else table.put(b"k", b"rival")

    table._scope.atomically(table, operation)


def test_an_operation_that_keeps_losing_makes_its_own_tenant_wait(store, table, lease_at_once, monkeypatch):
    waiting, wait = [], leases.Wait
    monkeypatch.setattr(leases, "Wait", lambda *given: waiting.append(True) or wait(*given))
    rival = threading.Thread(target=table.put, args=(b"k", b"late"))

    def with_the_lease():
        store.tenant("neighbour").table("t").put(b"k", b"")
        rival.start()
        eventually(lambda: waiting)

    lose_until_leased(table, with_the_lease)
    rival.join()
    assert dict(table) == {b"seen": b"rival", b"k": b"late"}
    assert table._scope.snapshot().rules() is NO_RULES


def test_the_holders_own_thread_takes_a_lease_down(table, lease_at_once):
    lose_until_leased(table, lambda: table.put(b"handler", b""))
    assert b"handler" in table and b"seen" in table


@pytest.mark.parametrize("ended_by", ["lease", "timeout"])
def test_a_stopped_holder_blocks_nobody_for_good(table, folder, lease_at_once, monkeypatch, ended_by):
    if ended_by == "lease":
        monkeypatch.setattr(contention, "SHORTEST_LEASE", 0.01)
    with (
        paused_in(lambda pause: lose_until_leased(table, pause)),
        keyrange.open(folder, timeout=None if ended_by == "lease" else 0.01) as other,
    ):
        assert is_leased(table)
        other.tenant("acme").table("events").put(b"passed", b"")
        assert not is_leased(table)


def test_a_users_transaction_takes_no_lease(store, table, lease_at_once):
    def lose(transaction):
        assert not is_leased(table)
        transaction.table("events").get(b"k")
        table.put(b"k", b"")

    with pytest.raises(keyrange.ConflictError):
        store.tenant("acme").transact(lose, attempts=5)
