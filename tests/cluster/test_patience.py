"""What is slow is not sent or worked on again, and does not hold up other tenants."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import nats.protocol.command
import pytest

import keyrange
from keyrange import Column
from keyrange.cluster import attempts
from keyrange.cluster.client import remote
from keyrange.cluster.node import answers
from keyrange.cluster.node.feed import Feed, LostWritesError
from keyrange.cluster.node.operations import listing
from keyrange.cluster.node.operations.operation import Operation
from keyrange.cluster.node.replica import Premises, Replica
from keyrange.cluster.protocol import BUSY, Names, Reply
from keyrange.cluster.registry import Registry
from keyrange.cluster.streaminfo import leaders_info


class SlowLink:
    """A client whose requests and pings all wait in one queue until `arrives` is set."""

    is_connected = True

    def __init__(self):
        self.stats, self.arrives, self.sent = {"reconnects": 0}, asyncio.Event(), 0

    async def flush(self, _):
        await self.arrives.wait()


@pytest.mark.parametrize(("trouble", "copies"), [("slow", 1), ("lost", 2), ("reconnected", 2)])
def test_a_request_is_sent_again_only_once_it_is_lost(monkeypatch, trouble, copies):
    monkeypatch.setattr(attempts, "FIRST_WAIT", 0.01)

    async def run():
        link, doubts = SlowLink(), []

        async def attempt(_):
            link.sent += 1
            if link.sent == 1:
                await (link.arrives if trouble == "slow" else asyncio.Event()).wait()

        def doubt():
            doubts.append(link.sent)
            if len(doubts) == 20:
                link.stats["reconnects"] += trouble == "reconnected"
                if trouble != "reconnected":
                    link.arrives.set()

        await attempts.insist(link, attempt, 60, 1, doubt)
        return link.sent, doubts[19]

    assert asyncio.run(run()) == (copies, 1)


@pytest.mark.parametrize(
    ("cluster", "is_trusted"),
    [
        ({"leader": "a", "replicas": [{"active": 10**8}, {"active": 10**12}]}, True),
        ({"leader": "a", "replicas": [{"active": 5 * 10**9}, {"active": 0}]}, False),
        ({"replicas": [{"active": 10**8}, {"active": 10**8}]}, False),
        ({}, False),
    ],
)
def test_only_a_leader_that_hears_from_a_follower_is_believed(cluster, is_trusted):
    async def request(*_):
        return SimpleNamespace(data=repr({"config": {"num_replicas": 3}, "cluster": cluster}).replace("'", '"'))

    assert asyncio.run(attempts.succeeds(60, leaders_info(SimpleNamespace(request=request), "", 1))) == is_trusted


@pytest.fixture
def own_replica(shared_cluster, connected, tmp_path):
    """A store whose questions about shard 0 go only to a replica in this process, so that a test can give it reads."""

    class OwnNames(Names):
        def subject(self, purpose, which):
            return super().subject("own-ask" if purpose == "ask" else purpose, which)

    with shared_cluster.connect() as node, shared_cluster.connect(timeout=60) as store:
        link = node._link
        link.names = store._link.names = OwnNames(link.names.cluster)
        held = answers.Answers(link)
        replica = Replica(
            Premises(link, Registry(link), held, "own", str(tmp_path), node._map().id, lambda *_: None), 0
        )
        names = [name for name in map(str, range(50)) if store.shard_of(name) == 0]
        try:
            yield SimpleNamespace(store=store, answers=held, desk=replica.desk, loud=names[0], quiet=names[1])
        finally:
            replica.close()
            held.close()


def test_slow_reads_run_once_each_and_leave_room_for_others(own_replica, monkeypatch):
    store, begun, may_end = own_replica.store, [], threading.Event()

    def slow(scope, number):
        begun.append(number)
        assert may_end.wait(120)
        return number

    monkeypatch.setitem(listing.READS, "slow", Operation(slow, 1, is_long=True))
    loud, own = store._address(own_replica.loud), store.tenant(own_replica.loud).table("t")
    quiet = store.tenant(own_replica.quiet).create_collection("notes", [Column("text", "text", search=True)])
    with ThreadPoolExecutor(12) as threads:
        reads = [threads.submit(loud.read, "slow", number) for number in range(12)]
        try:
            while len(begun) < answers.LONG_AT_ONCE:
                time.sleep(0.01)
            with pytest.raises(keyrange.TimedOutError):
                loud.read("slow", "given up", timeout=2)
            quiet.put("a", {"text": "still served"})
            assert (quiet.count("served"), own.get(b"k"), len(begun)) == (1, None, answers.LONG_AT_ONCE)
        finally:
            may_end.set()
        assert [each.result() for each in reads] == list(range(12))
    assert sorted(begun) == list(range(12))


def test_a_search_is_given_no_longer_than_its_client_waits(own_replica, monkeypatch):
    notes = own_replica.store.tenant(own_replica.loud).create_collection("notes", [Column("size", "int")])
    timeouts, count = [], keyrange.search.execution.count
    monkeypatch.setattr(keyrange.search.execution, "count", lambda *given: timeouts.append(given[1]) or count(*given))
    assert notes.count(where={"size": 1}) == notes.count(where={"size": 1}, timeout=30) == 0
    assert 30 < timeouts[0] <= 60 and 0 < timeouts[-1] <= 30


def test_a_tenant_s_unread_scans_do_not_push_out_a_neighbour_s(own_replica, monkeypatch):
    pairs = [(b"%03d" % number, bytes(1000)) for number in range(100)]
    quiet, loud = (own_replica.store.tenant(name).table("t") for name in (own_replica.quiet, own_replica.loud))
    for table in quiet, loud:
        table.update(pairs)
    oldest, others = quiet.scan(), [loud.scan() for _ in range(5)]
    monkeypatch.setattr(answers, "MOST_HELD", 3)
    own_replica.answers.expire()
    assert list(oldest) == pairs
    with pytest.raises(keyrange.UnavailableError, match="unread answer"):
        list(others[0])


@pytest.mark.parametrize("failed", ["socket", "flusher"])
def test_a_connection_that_has_run_out_of_memory_is_made_again(connected, failed):
    table, client = connected.tenant("acme").table("t"), connected._link.client
    run_out = partial(client._transport._io_writer.transport._force_close, MemoryError())
    connected._link.soon(run_out if failed == "socket" else client._flusher_task.cancel)
    table.put(b"k", b"v")
    assert table[b"k"] == b"v"


def test_a_connection_is_made_again_when_its_reader_and_its_flusher_have_both_failed(connected):
    table, link = connected.tenant("acme").table("t"), connected._link

    async def run_out():
        client = link.client
        client._transport._io_writer.transport._force_close(MemoryError())
        await asyncio.wait([client._reading_task])
        await client.publish("nowhere")
        await asyncio.wait([client._flusher_task])
        assert isinstance(client._flusher_task.exception(), MemoryError)

    link.run(run_out, "cannot break the connection")
    table.put(b"k", b"v")
    link.run(run_out, "cannot break the connection")
    assert table[b"k"] == b"v"
    link.run(run_out, "cannot break the connection")
    assert connected.status()


@pytest.mark.parametrize("step", ["_connect_to_server", "_process_info"])
def test_a_connection_is_made_again_when_it_runs_out_of_memory_while_it_reconnects(connected, step):
    table, link = connected.tenant("acme").table("t"), connected._link
    client = link.client

    async def fail(*_, **__):
        client._transport._io_writer.transport.abort()
        raise MemoryError

    async def reconnect():
        setattr(client, step, fail)
        await client.force_reconnect()
        await asyncio.wait([client._reconnection_task])
        delattr(client, step)
        assert isinstance(client._reconnection_task.exception(), MemoryError)

    link.run(reconnect, "cannot break the connection")
    table.put(b"k", b"v")
    assert table[b"k"] == b"v"


def test_a_subscription_that_there_was_no_memory_to_renew_comes_back(connected, monkeypatch):
    table, link = connected.tenant("acme").table("t"), connected._link
    client, subject, command = link.client, link.client.new_inbox(), nats.protocol.command.sub_cmd

    def failing(renewed, *rest):
        if renewed == subject:
            raise MemoryError
        return command(renewed, *rest)

    async def reconnect():
        subscription = await client.subscribe(subject)
        with monkeypatch.context() as patch:
            patch.setattr(nats.protocol.command, "sub_cmd", failing)
            await client.force_reconnect()
            await asyncio.wait([client._reconnection_task])
        assert isinstance(client._reconnection_task.exception(), MemoryError)
        return subscription

    async def echo():
        await client.publish(subject, b"heard")
        return (await subscription.next_msg(10)).data

    table.put(b"k", b"v")
    subscription = link.run(reconnect, "cannot break the connection")
    assert table[b"k"] == b"v"
    assert link.run(echo, "the subscription is lost") == b"heard"


def test_catching_up_does_not_wait_for_a_write_that_no_replica_has_finished(connected, shared_cluster, monkeypatch):
    table = connected.tenant("acme").table("t")
    table.put(b"k", b"finished")
    finished = table._address.shard.seen

    async def with_a_long_write(*asked):
        info = await leaders_info(*asked)
        return {"state": {"last_seq": info["state"]["last_seq"] + 1000}}

    async def busy(request, accepted, deadline):
        return Reply(BUSY)

    with shared_cluster.connect() as other:
        shard = other._address("acme").shard
        with monkeypatch.context() as patch:
            patch.setattr(remote, "leaders_info", with_a_long_write)
            patch.setattr(shard._asker, "_ask", busy)
            shard.catch_up()
            assert finished <= shard.seen < finished + 1000
            # A replica that does not answer may have finished it.
            patch.setattr(remote, "ask_nodes", lambda *_: {})
            with pytest.raises(keyrange.UnavailableError, match="long write"):
                shard.catch_up(0.5)
        assert other.tenant("acme").table("t")[b"k"] == b"finished"


def test_a_replica_notices_a_stream_that_lacks_what_it_has_applied(connected):
    table = connected.tenant("acme").table("t")
    table.put(b"k", b"v")
    shard = table._address.shard
    feed, sequence = Feed(connected._link, shard.number), shard.seen
    try:
        while (message := feed.take(sequence)) is None:
            pass
        for applied in (sequence + 10**6, 0), (sequence, message.timestamp - 1):
            with pytest.raises(LostWritesError):
                feed.check(*applied)
            assert not feed.is_checked
        # Once that has been found, a message that cannot be compared no longer passes, unless the stream is newer.
        with pytest.raises(LostWritesError, match="gone on without"):
            feed.check(sequence, 0, lost_at=message.timestamp)
        feed.check(sequence, 0, lost_at=1)
        feed.check(sequence, message.timestamp, lost_at=message.timestamp)
        assert feed.is_checked
        connected._link.client.stats["reconnects"] += 1
        assert not feed.is_checked
    finally:
        feed.close()


def test_damage_late_in_an_answer_is_reported_to_the_replica(own_replica, monkeypatch):
    def rows(scope):
        yield from [bytes(1000)] * 200
        raise keyrange.CorruptionError("a block is damaged")

    reported = []
    monkeypatch.setitem(listing.READS, "rows", Operation(rows, 0))
    monkeypatch.setattr(own_replica.desk, "_report", reported.append)
    with pytest.raises(keyrange.UnavailableError, match="damaged"):
        list(own_replica.store._address(own_replica.loud).iterate("rows"))
    assert list(map(type, reported)) == [keyrange.CorruptionError]
