"""Expiry, the atomic calls and the kinds of keys and values, on a running cluster."""

import pickle
import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from math import inf, nan
from uuid import UUID

import pytest
from children import in_children

import keyrange
from keyrange import ABSENT
from keyrange.cluster.node.feed import Feed


@dataclass
class Item:
    name: str
    count: int = 0


def transcript(acme):
    numbers, ids = acme.table("numbers", keys=int, values="msgpack"), acme.table("ids", keys=UUID)
    items, sums = acme.table("items", keys=int, values=Item, ttl=inf), acme.table("sums", keys=str, values=Decimal)
    moment = datetime(2999, 1, 1, 0, 0, 0, 1, UTC)
    for call in (
        lambda: numbers.update({-(2**63): "low", 5: None, 6: nan}),
        lambda: (numbers.append([1]), numbers.pop(7), numbers.append(2**64 - 1)),
        lambda: (numbers.increment(1), numbers.increment(1, 0.5)),
        lambda: numbers.increment(5),
        lambda: numbers.increment(8),
        lambda: numbers.increment(1, "1"),
        lambda: numbers.increment(1, ttl=5),
        lambda: (numbers.compare_and_set(5, ABSENT, 1), numbers.compare_and_set(5, None, ABSENT)),
        lambda: numbers.compare_and_set(6, nan, {"at": moment}),
        lambda: numbers.compare_and_set(6, (), 1),
        lambda: numbers.delete_many([1, "one"]),
        lambda: numbers.delete_many("12"),
        lambda: (numbers.delete_many(iter([8, 9])), list(numbers.scan(-(2**63), 9)), numbers.expires(1)),
        lambda: numbers.count(prefix=1),
        lambda: numbers.put(True, 1),
        lambda: numbers.touch(1),
        lambda: (ids.load({UUID(int=2): b"b", UUID(int=1): b"a"}), ids.popitem(), list(ids.items())),
        lambda: ids.append(b""),
        lambda: ids.increment(UUID(int=1)),
        lambda: (items.append(Item("a"), moment), items.expires(1), items.touch(1), items.expires(1)),
        lambda: (items.update({2: Item("b")}), items.compare_and_set(2, Item("b"), Item("b", 1)), items.pop(2)),
        lambda: items.put(3, Item("c"), 0),
        lambda: items.put(3, Item("c"), datetime(2999, 1, 1)),
        lambda: items.put(3, "no item"),
        lambda: (sums.increment("a", Decimal("0.1")), sums.increment("a", Decimal("0.2"))),
        lambda: (acme.table("items").ttl, acme.table("items", create=False).key_type, acme.tables(), acme.usage()),
        lambda: acme.table("items", ttl=5),
        lambda: acme.table("sums", keys=int),
        lambda: acme.table("missing", ttl=5, create=False),
        lambda: pickle.loads(pickle.dumps(items)).popitem(),
        lambda: (acme.drop_table("numbers"), acme.table("numbers", keys=int).append(b"")),
        lambda: numbers.expires(1),
        lambda: numbers.increment(1),
    ):
        try:
            yield call()
        except (keyrange.Error, TypeError) as error:
            yield type(error), str(error)


def test_results_and_errors_are_those_of_a_local_store(connected, store):
    assert list(transcript(connected.tenant("acme"))) == list(transcript(store.tenant("acme")))


def test_racing_clients_lose_no_step_and_repeat_none(connected):
    acme = connected.tenant("acme")
    counts, log = acme.table("counts", keys=str, values="msgpack", ttl=3600), acme.table("log", keys=int)

    def race(child):
        for turn in range(10):
            counts.increment("steps")
            log.append(b"")
            if counts.compare_and_set(f"turn {turn}", ABSENT, child):
                counts.increment("wins")

    in_children(3, race)
    connected.catch_up()
    assert (counts["steps"], counts["wins"], list(log)) == (30, 10, list(range(1, 31)))


def test_rows_expire_while_nobody_writes_whatever_the_client_s_clock_says(connected, monkeypatch):
    table, started = connected.tenant("acme").table("t", ttl=3600), datetime.now(UTC)
    monkeypatch.setattr(time, "time", lambda: started.timestamp() + 7200)
    table.put(b"long", b"")
    table.load({b"short": b""}, ttl=0.2)
    deadline = time.monotonic() + 30
    while b"short" in table:
        assert time.monotonic() < deadline
    assert not table.touch(b"short") and (list(table), len(table)) == ([b"long"], 1)
    assert started <= table.expires(b"long") - timedelta(hours=1) <= datetime.now(UTC)


def test_a_message_has_one_time_whether_it_is_republished_or_fetched(connected, monkeypatch):
    def taken(feed, sequence):
        deadline = time.monotonic() + 30
        while (message := feed.take(sequence)) is None:
            assert time.monotonic() < deadline
        return message

    async def no_fetching(_):
        pass

    table = connected.tenant("acme").table("t", ttl=1000)
    shard = table._address.shard
    with monkeypatch.context() as patch:
        patch.setattr(Feed, "_fill", no_fetching)
        listening = Feed(connected._link, shard.number)
    # The subscription has reached every server once a write has been through them.
    table.delete(b"k")
    sequences = [table.put(b"k", b"") or shard.seen for _ in range(20)]
    fetching = Feed(connected._link, shard.number)
    try:
        republished, fetched = ([taken(feed, each) for each in sequences] for feed in (listening, fetching))
    finally:
        listening.close()
        fetching.close()
    assert republished == fetched and fetching.now() >= fetched[0].timestamp
    expiry = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=1000, microseconds=fetched[-1].timestamp)
    assert table.expires(b"k") == expiry


def test_compression_and_the_change_feed_are_left_out(connected):
    acme = connected.tenant("acme")
    for call in (
        lambda: acme.table("t", compress=True),
        lambda: connected.set_history("acme", 60),
        acme.cursor,
        acme.changes,
    ):
        with pytest.raises(keyrange.InvalidInputError, match="does not offer"):
            call()
    assert acme.tables() == []
