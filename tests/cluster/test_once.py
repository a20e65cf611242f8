"""Replicas apply a write once and in time, keep its outcome, and never show a part of it. None of this needs NATS."""

import os

import pytest
from streams import ACME, MILLION, START, Stream

import keyrange
from keyrange import Column
from keyrange.cluster.node import notes
from keyrange.cluster.node import state as state_module
from keyrange.cluster.node.operations import listing
from keyrange.cluster.node.state import DivergedError, State
from keyrange.cluster.protocol import END, LATE, OK, REFUSED, Message
from keyrange.maintenance.backup import backup
from keyrange.records import wire


@pytest.fixture
def stream(tmp_path):
    stream = Stream(State(os.fspath(tmp_path / "first"), "salt"))
    stream.mark()
    yield stream
    stream.state.store.close()


@pytest.fixture
def queue(stream):
    queue = stream.acme.table("queue")
    queue.update({b"%d" % number: b"job" for number in range(5)})
    return queue


def start_from_a_checkpoint(stream, folder):
    backup(stream.state.engine, os.fspath(folder), pinned=stream.state.pin().files)
    stream.state.store.close()
    stream.state = State(os.fspath(folder), "salt")


def test_a_second_copy_has_no_effect_and_the_first_one_s_outcome(stream, queue, tmp_path):
    assert queue.popitem() == (b"4", b"job")
    copy, first = stream.messages[-1][0], stream.outcomes[-1]
    start_from_a_checkpoint(stream, tmp_path / "second")
    stream.seconds += 10
    again = stream._outcome_of(stream.store(copy))
    assert (again.status, again.data, len(queue)) == (OK, first.data, 4)


@pytest.mark.parametrize("was_stored_before", [True, False])
def test_a_write_whose_call_has_ended_takes_no_effect(stream, queue, was_stored_before):
    queue.put(b"k", b"old")
    old = Message.decode(stream.messages[-1][0])
    stream.seconds += 21
    queue.put(b"k", b"new")
    stream.store(old._replace(write=old.write if was_stored_before else os.urandom(16)).encode())
    assert (stream.outcomes[-1].status, queue[b"k"]) == (LATE, b"new")


@pytest.mark.parametrize("copies", [1, 2])
def test_a_client_that_has_slept_sends_its_write_again_unless_a_copy_may_have_passed(stream, queue, copies):
    times = iter([START * MILLION] * 2)
    stream.seconds += 3600
    stream._appender._now = lambda: next(times, None) or stream.now()
    stream._appender._publish = lambda message, version, _: (stream.store(message.encode(version)), copies)
    if copies == 1:
        queue.put(b"k", b"in pieces" * 100)
    else:
        with pytest.raises(keyrange.UnavailableError, match="may or may not"):
            queue.put(b"k", b"in pieces" * 100)
    assert [each.status for each in stream.outcomes].count(LATE) == 1
    assert (b"k" in queue, len(stream.state._pieces)) == (copies == 1, 0)


def test_a_released_client_s_write_is_remembered_for_an_hour_and_never_late(stream, queue):
    def pop(began):
        header = wire.pack(["pop_last", ACME, *queue._address.leading])
        stream.store(Message(END, began.to_bytes(5) + bytes(11), 0, header).encode())
        return len(queue)

    assert pop(START) == 4
    stream.seconds += 3599
    assert pop(START) == 4
    # Its machine's clock may be wrong by any amount.
    assert pop(START - 86400) == 3


def test_duplicates_are_applied_while_released_nodes_may_apply_them_too(tmp_path):
    stream = Stream(State(os.fspath(tmp_path), "salt"))
    with stream.state.store:
        queue = stream.acme.table("queue")
        queue.update({b"a": b"", b"b": b""})
        queue.popitem()
        stream.store(stream.messages[-1][0])
        assert len(queue) == 0


def test_a_large_outcome_outlives_other_writes_and_a_restart_and_then_goes(stream, queue, tmp_path, monkeypatch):
    stream.link.piece_size, value = 1 << 20, os.urandom(9 << 20)
    queue.put(b"large", value)
    assert queue.pop(b"large") == value
    sequence = len(stream.messages)
    queue.put(b"other", b"")
    stream.state.store.close()
    stream.state = state = State(os.fspath(tmp_path / "first"), "salt")
    monkeypatch.setattr(notes, "TIDYING_SECONDS", 0)
    state.notes.tidy(state.applied, state.clock)
    assert wire.unpack(stream._outcome_of(sequence).data) == value
    monkeypatch.setattr(notes, "OUTCOME_SECONDS", 0)
    state.notes.tidy(state.applied, state.clock + 21 * MILLION)
    assert list(state.notes._table) == [notes.PROGRESS]


def test_nobody_reads_a_message_before_its_sequence_is_given_out(stream, queue, monkeypatch):
    """Otherwise a client could see it here, and then miss it on a replica that has that sequence too."""
    people = stream.acme.create_collection("people", [Column("name", "text")])
    people.put("ada", {"name": "Ada"})
    state, seen = stream.state, []

    def look():
        return state.applied, list(queue), people.columns, state.tenant_prefixes()[1]

    def store(stored):
        stream.messages.append((stored, START * MILLION))
        before = look()
        state.apply(stored, START * MILLION, lambda _: seen.append(look() == before))
        return len(stream.messages)

    monkeypatch.setattr(state_module, "COSTLY_SECONDS", -1)
    monkeypatch.setattr(stream, "store", store)
    queue.popitem()
    queue.load({b"loaded": b""})
    people.add_column(Column("age", "int", default=1, index=True))
    stream.address._replace(prefix=b"\3new").write("create_table", b"t", 0, 0)
    assert len(seen) >= 4 and all(seen)
    with pytest.raises(keyrange.NotFoundError):
        stream.address.write("drop_tenant")
        look()


@pytest.mark.parametrize("has_committed", [False, True])
def test_a_write_is_given_up_only_on_a_store_that_has_nothing_of_it(stream, queue, monkeypatch, has_committed):
    def fail(*_):
        raise MemoryError

    state, operation = stream.state, listing.WRITES["pop_last"]
    monkeypatch.setattr(state_module, "HEAVY_SECONDS", 60)
    if has_committed:
        monkeypatch.setattr(state.notes, "finish", fail)
    else:
        monkeypatch.setitem(listing.WRITES, "pop_last", operation._replace(run=fail))
    with pytest.raises(MemoryError):
        queue.popitem()
    assert (state.attempts, state.is_heavy, len(queue)) == (1, False, 5)
    monkeypatch.undo()
    reason = keyrange.InvalidInputError("too large")
    if has_committed:
        for call in state.pin, lambda: state.give_up(*stream.messages[-1], reason):
            with pytest.raises((DivergedError, keyrange.UnavailableError), match="in part"):
                call()
    else:
        state.give_up(*stream.messages[-1], reason)
        assert (stream._outcome_of(state.applied).status, len(queue), state.attempts) == (REFUSED, 5, 0)


def test_attempts_count_across_crashes_but_not_for_a_cause_that_is_known(stream, queue, tmp_path, monkeypatch):
    def attempt(error):
        def fail(*_):
            raise error

        monkeypatch.setitem(listing.WRITES, "pop_last", listing.WRITES["pop_last"]._replace(run=fail))
        with pytest.raises(type(error)):
            queue.popitem()
        stream.state.store.close()
        stream.state = State(os.fspath(tmp_path / "first"), "salt")
        return stream.state.attempts

    monkeypatch.setattr(state_module, "HEAVY_SECONDS", -1)
    assert [attempt(each) for each in (SystemExit(), MemoryError(), keyrange.StorageError("disk full"))] == [1, 2, 0]
    # One that fails at once may be cheap, and have been acknowledged by a replica that has more memory.
    monkeypatch.setattr(state_module, "HEAVY_SECONDS", 60)
    assert attempt(MemoryError()) == 0
