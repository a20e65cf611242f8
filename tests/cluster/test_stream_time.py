"""Replicas without NATS, behind a real client, on a stream whose time the test sets."""

import os
import random
import time
from datetime import UTC, datetime
from math import inf

import pytest
from streams import ACME, START, Stream

import keyrange
from keyrange import ABSENT, Quota
from keyrange.cluster.node.notes import StreamProgress
from keyrange.cluster.node.state import State
from keyrange.cluster.protocol import END, Message, format_of_message
from keyrange.records import wire
from keyrange.tables.snapshot import SnapshotScope
from keyrange.tending import rounds

HOUR = 3600


@pytest.fixture
def stream(tmp_path):
    stream = Stream(State(os.fspath(tmp_path / "first"), "salt"))
    yield stream
    stream.state.store.close()


@pytest.fixture(autouse=True)
def tending_takes_no_rest(monkeypatch):
    monkeypatch.setattr(rounds, "REST_FACTOR", 0)


def tend(state):
    # A round that was already under way has an earlier time.
    for _ in range(2):
        state.engine.tending._wake()
        state.engine.upkeep.wait()


def stored_rows(state, name):
    """Their number, with those that have expired."""
    now = SnapshotScope(state.engine, ACME, state.scope(ACME).tag)
    return now.layer(ACME + name, now.identity(ACME + name).id).totals()[0]


def outcome_of(call, table):
    try:
        return call(table)
    except (keyrange.Error, KeyError, TypeError) as error:
        return type(error), str(error)


def random_call(chance, seconds):
    key, value = chance.randrange(8), chance.choice([0, 1, 1, "text"])
    ttl = chance.choice([None, 1, 4, inf, datetime.fromtimestamp(seconds + chance.randrange(-1, 5), UTC)])
    pairs = [(chance.randrange(8), "x" * chance.choice([1, 300])) for _ in range(3)]
    return chance.choice(
        [
            lambda table: table.put(key, value, ttl),
            lambda table: table.put_many(pairs, ttl),
            lambda table: table.load(pairs, ttl),
            lambda table: table.touch(key, ttl),
            lambda table: table.increment(key, 1, ttl),
            lambda table: table.compare_and_set(key, value, 1, ttl),
            lambda table: table.compare_and_set(key, ABSENT, value, ttl),
            lambda table: table.compare_and_set(key, value, ABSENT),
            lambda table: table.append(value, ttl),
            lambda table: table.setdefault(key, value),
            lambda table: table.pop(key),
            lambda table: table.popitem(),
            lambda table: table.delete_many([key, key + 1]),
        ]
    )


def readings(table):
    return [(key, value, table.expires(key)) for key, value in table.scan()], len(table), table.count(2, 6)


@pytest.mark.parametrize("skew", [-HOUR, HOUR])
def test_replicas_with_any_clock_do_what_a_local_store_does_at_the_stream_s_time(
    stream, store, tmp_path, monkeypatch, skew
):
    chance = random.Random(skew)
    local, remote = (each.table("t", keys=int, values="msgpack", ttl=3) for each in (store.tenant("acme"), stream.acme))
    store.set_quota("acme", Quota(max_records=5))
    stream.address.write("set_quota", {"max_records": 5})
    for _ in range(250):
        stream.seconds += chance.random() < 0.4
        call = random_call(chance, stream.seconds)
        monkeypatch.setattr(time, "time", lambda: stream.seconds)
        expected = outcome_of(call, local), readings(local), store.tenant("acme").usage()
        monkeypatch.setattr(time, "time", lambda: stream.seconds + skew)
        assert (outcome_of(call, remote), readings(remote), stream.acme.usage()) == expected
    assert any(b"QuotaExceededError" in outcome.data for outcome in stream.outcomes)

    # This one is wrong the other way, deletes what it may, and keeps starting anew from a checkpoint.
    monkeypatch.setattr(time, "time", lambda: stream.seconds - skew)
    first, stream.state = stream.state, State(os.fspath(tmp_path / "second"), "salt")
    first.store.close()
    for number, (message, outcome) in enumerate(zip(stream.messages, stream.outcomes, strict=True)):
        assert stream.state.apply(*message) == outcome
        if number % 3 == 0:
            tend(stream.state)
        if number % 100 == 50:
            stream.state.store.backup(checkpoint := os.fspath(tmp_path / str(number)))
            stream.state.store.close()
            stream.state = State(checkpoint, "salt")
    assert readings(remote) == expected[1] and stream.state.store.verify().problems == []


def test_tending_deletes_only_what_has_expired_by_the_stream_s_time(stream, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: START + HOUR)
    table = stream.acme.table("t", ttl=10)
    table.update({b"touched": b"", b"left": b""})
    stream.seconds += 20
    assert len(table) == 0
    tend(stream.state)
    assert stored_rows(stream.state, b"t") == 2
    # The stream had this message all along, and the replica was behind.
    stream.seconds = START + 9
    assert table.touch(b"touched")
    stream.seconds = START + 10
    table.delete(b"other")
    tend(stream.state)
    assert list(table) == [b"touched"] and stored_rows(stream.state, b"t") == 1


def test_time_never_goes_back_even_after_a_restart(stream, tmp_path):
    table = stream.acme.table("t", ttl=10)
    table.put(b"old", b"")
    stream.seconds += 10
    table.delete(b"other")
    stream.state.store.close()
    stream.state, stream.seconds = State(os.fspath(tmp_path / "first"), "salt"), START - HOUR
    assert b"old" not in table and not table.touch(b"old")
    table.put(b"new", b"")
    assert table.expires(b"new").timestamp() == START + 20


def test_messages_that_an_old_node_may_have_applied_do_not_set_the_clock(stream):
    stream.seconds = START + HOUR
    stream.acme.table("plain").put(b"k", b"")
    stream.seconds = START
    table = stream.acme.table("t", ttl=10)
    table.put(b"k", b"")
    assert table.expires(b"k").timestamp() == START + 10


def test_a_new_write_takes_effect_once_when_a_crash_leaves_it_in_doubt(stream, tmp_path):
    table = stream.acme.table("t", keys=int, values="msgpack", ttl=10)
    for write in lambda: table.increment(1), lambda: table.append(7), lambda: table.load({3: 3}, 5):
        write()
        before, state = readings(table), stream.state
        state.notes._table.delete_range(prefix=b"w")
        state.notes.note(StreamProgress(state.applied, False, state.clock))
        state.store.close()
        stream.state = State(os.fspath(tmp_path / "first"), "salt")
        assert stream.state.apply(*stream.messages[-1]) is None and readings(table) == before


def test_only_what_the_first_release_lacks_is_sent_in_a_higher_format(stream):
    def formats(*writes):
        start = len(stream.messages)
        for write in writes:
            write()
        return {format_of_message(message) for message, _ in stream.messages[start:]}

    # Nodes of that release would have stopped at the first of these, after which every write has a deadline.
    acme, stream.gives_deadlines = stream.acme, False
    old, expiring = acme.table("old", keys=tuple, values="msgpack"), acme.table("expiring", ttl=5)
    assert formats(
        lambda: acme.table("other", keys=str, compress=False),
        lambda: old.update({(1,): 1, (2,): "in pieces" * 100}),
        lambda: old.load({(3,): 3}),
        lambda: old.setdefault((4,), 4),
        lambda: old.pop((4,)),
        old.popitem,
        old.clear,
        lambda: acme.create_collection("people", []).put("ada", {}),
    ) == {1}
    for write in (
        lambda: acme.table("numbers", keys=int),
        lambda: acme.table("ids", keys="uuid"),
        lambda: acme.table("sessions", ttl=inf),
        lambda: old.increment((1,)),
        lambda: old.compare_and_set((2,), ABSENT, "in pieces" * 100),
        lambda: old.delete_many([(1,)]),
        lambda: expiring.put(b"k", b"", 1),
        lambda: expiring.load({b"k": b""}, 1),
    ):
        assert formats(write) == {2}


@pytest.mark.parametrize("options", [{"keys": int}, {"keys": "uuid"}, {"ttl": 5}])
def test_a_client_of_the_first_release_cannot_open_a_new_kind_of_table(stream, options):
    made = stream.acme.table("t", **options)
    assert (stream.acme.table("t").key_type, stream.acme.table("t").ttl) == (made.key_type, made.ttl)
    with pytest.raises(keyrange.InvalidInputError, match="upgrade keyrange"):
        stream.address.read("find_table", b"t")
    unchecked = Message(END, bytes(16), 0, wire.pack(["create_table", ACME, b"t", 0, 0]))
    assert b"upgrade keyrange" in stream.state.apply(unchecked.encode()).data
