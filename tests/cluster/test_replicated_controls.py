"""What replicas must agree on about keys and rates, without NATS."""

import os
import random
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from streams import ACME, START, Stream

from keyrange import Column, InvalidInputError, NotFoundError, RateLimitedError, ReadOnlyError, Rights, TimedOutError
from keyrange.cluster.client.tenant import RemoteTenant
from keyrange.cluster.formats import format_of_write
from keyrange.cluster.node.state import State
from keyrange.cluster.node.writerates import SWEEP_SECONDS
from keyrange.cluster.protocol import FIRST_FORMAT, FORMAT
from keyrange.collections import local
from keyrange.collections.front import backend_of
from keyrange.search.arguments import Conditions, PageRequest, listed
from keyrange.tenancy import access, analytics


@pytest.fixture
def stream(tmp_path):
    stream = Stream(State(os.fspath(tmp_path / "first"), "salt"))
    yield stream
    stream.state.store.close()


def keyed(stream, **rights):
    """A handle that leaves every check to the replica."""
    _, name, row = access.new_key(ACME, Rights(**rights), None)
    stream.address.write("create_key", name, row)
    return RemoteTenant([stream], stream.address._replace(permit=name))


def fail_once(monkeypatch, owner, name, error, *, after):
    """The next call of the method raises, before it has done anything or `after` it has done all."""
    original = getattr(owner, name)

    def failing(*arguments, **named):
        monkeypatch.setattr(owner, name, original)
        if after:
            original(*arguments, **named)
        raise error

    monkeypatch.setattr(owner, name, failing)


def test_a_replica_holds_a_key_to_its_rights_and_to_the_shards_time(stream):
    stream.acme.table("t")[b"k"] = b"v"
    reader = keyed(stream, readonly=True).table("t")
    expiring = keyed(stream, expires=datetime.fromtimestamp(START + 60, UTC)).table("t")
    for write in lambda: reader.put(b"k", b""), lambda: reader.load([(b"k", b"")]), reader.popitem:
        with pytest.raises(ReadOnlyError):
            write()
    stream.seconds += 59
    expiring[b"later"] = expiring[b"k"]
    stream.seconds += 1
    for call in expiring.__len__, lambda: expiring.put(b"k", b""):
        with pytest.raises(NotFoundError, match="revoked"):
            call()
    assert dict(reader) == {b"k": b"v", b"later": b"v"}


def test_a_key_is_checked_as_of_the_state_that_is_read(stream, monkeypatch):
    stream.acme.table("t")[b"k"] = b"v"
    table = keyed(stream).table("t")
    fail_once(monkeypatch, stream.state.notes, "finish", OSError(), after=False)
    with pytest.raises(OSError):
        stream.address.write("drop_tenant")
    assert table[b"k"] == b"v"
    stream.state.apply(*stream.messages[-1])
    with pytest.raises(NotFoundError, match="revoked"):
        table.get(b"k")


def test_no_part_of_a_hidden_column_leaves_the_replica(stream):
    shops = stream.acme.create_collection("shops", [Column("name", "text")])
    shops.put("a", {"name": "shown"})
    shops.add_column(Column("SECRET", "text", default="SECRET", search=True))
    narrow = backend_of(shops).showing(frozenset(["name"]))._address
    assert narrow.addressee != ACME, "a node of the release would answer it"
    for operation, *arguments in ["layout"], ["get_records", ["a"]], ["scan_records", None]:
        whole, shown = (
            b"".join(stream.state.read(operation, each.addressee, [*each.leading, *arguments]))
            for each in (backend_of(shops)._address, narrow)
        )
        assert b"SECRET" in whole and b"SECRET" not in shown


def test_writes_are_charged_by_the_streams_time_and_deletes_are_not(stream):
    table = stream.acme.table("t", keys=int)
    assert [format_of_write("set_quota", [{name: 4}]) for name in ("max_records", "writes_per_second")] == [
        FIRST_FORMAT,
        FORMAT,
    ]
    stream.address.write("set_quota", {"writes_per_second": 4})
    table.put_many((number, b"") for number in range(4))
    with pytest.raises(RateLimitedError) as refusal:
        table.load([(4, b"")])
    assert refusal.value.retry_after == 0.25
    del table[0]
    # The replica's own writes, such as those of its upkeep, are neither refused nor charged.
    upkeep = threading.Thread(target=stream.state.store.tenant("acme").table("own").put, args=(b"k", b""))
    with stream.state._write_rates.charging(stream.state.applied + 1, stream.state.clock):
        upkeep.start(), upkeep.join()
    stream.seconds += 0.25
    table[5] = b""
    assert (list(table), len(stream.acme.table("own"))) == ([1, 2, 3, 5], 1)
    stream.seconds += 2 * SWEEP_SECONDS
    stream.address.write("drop_tenant")
    assert stream.state._write_rates._charges() == []


@pytest.mark.parametrize("seed", range(2))
def test_replicas_refuse_the_same_writes_whatever_befalls_them(stream, tmp_path, monkeypatch, seed):
    chance, table = random.Random(seed), stream.acme.table("t", keys=int)
    stream.address.write("set_quota", {"writes_per_second": 7})
    for number in range(80):
        stream.seconds += chance.random() / 4
        with suppress(RateLimitedError):
            chance.choice([table.put_many, table.load])([(10 * number + n, b"") for n in range(chance.randint(1, 3))])
    assert 15 < sum(b"RateLimitedError" in outcome.data for outcome in stream.outcomes) < 65
    expected = list(table)

    stream.state.store.close()
    stream.state = State(folder := os.fspath(tmp_path / "second"), "salt")
    for number, (message, outcome) in enumerate(zip(stream.messages, stream.outcomes, strict=True)):
        state = stream.state
        if number > 1 and (mishap := chance.choice([None, "charged", "committed", "checkpoint"])):
            if mishap == "charged":
                fail_once(monkeypatch, state._write_rates, "take", OSError(), after=True)
            elif mishap == "committed":
                fail_once(monkeypatch, state.notes, "finish", OSError(), after=False)
            if mishap == "checkpoint":
                state.store.backup(folder := os.fspath(tmp_path / str(number)))
            else:
                with pytest.raises(OSError):
                    state.apply(*message)
            state.store.close()
            stream.state = State(folder, "salt")
        assert stream.state.apply(*message) in (outcome, None)
    assert list(table) == expected


def test_a_write_that_is_given_up_is_not_charged_where_it_was_tried(stream, monkeypatch):
    table = stream.acme.table("t")
    stream.address.write("set_quota", {"writes_per_second": 1})
    fail_once(monkeypatch, stream.state._write_rates, "take", MemoryError(), after=True)
    with pytest.raises(MemoryError):
        table[b"large"] = b""
    stream.state.give_up(*stream.messages[-1], InvalidInputError("too large"))
    table[b"small"] = b""
    assert list(table) == [b"small"]


@pytest.mark.parametrize("ends", [True, False], ids=["late", "stopped"])
def test_a_trial_search_that_times_out_is_not_charged(stream, monkeypatch, ends):
    def slow(*_):
        time.sleep(0.02)
        if not ends:
            raise TimedOutError
        return [], None, False, None

    shops = stream.acme.create_collection("shops", [])
    stream.address.write("set_quota", {"searches_per_second": 0.001})
    with monkeypatch.context() as patched:
        patched.setattr(local, "find", slow)
        for _ in range(3):
            with pytest.raises(TimedOutError):
                shops.search(timeout=0.01)
    shops.search()
    with pytest.raises(RateLimitedError):
        shops.search()


def test_a_released_client_can_read_what_is_said_of_a_tenant_with_analytics_and_rates(stream):
    address = backend_of(stream.acme.create_collection("shops", []))._address
    stream.address.write("set_analytics", True)
    stream.address.write("set_quota", {"max_records": 5, "requests_per_second": 5})
    assert address.read("search", listed(Conditions()), *listed(PageRequest(None, 10))) == [[], None, False]
    assert stream.address.read("quota") == {"max_records": 5}


def test_a_late_tally_goes_to_no_later_tenant_and_brings_none_back(stream):
    stream.address.write("set_analytics", True)
    table, tally = stream.address.read("analytics_table"), analytics.Tally()
    tally.note("secret", None, 0, 0.001)
    stream.address.write("drop_tenant")
    stream.address.write("add_tally", table, tally.stored())
    assert not stream.address.read("exists")
    stream.address.write("set_analytics", True)
    stream.address.write("add_tally", table, tally.stored())
    assert stream.acme.search_report()[:2] == (True, 0)
