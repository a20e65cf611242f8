"""A NATS that is too small for what is written."""

import errno
import os
import time
from contextlib import closing, suppress
from itertools import count
from types import SimpleNamespace

import pytest
from commandline import engine

import keyrange
from keyrange.cluster.link import Link
from keyrange.cluster.node.duties import discarding
from keyrange.cluster.node.duties.room import RoomWatch
from keyrange.cluster.node.founding import enter
from keyrange.cluster.node.papers import occupy
from keyrange.cluster.node.storage import ballast
from keyrange.cluster.node.storage.gauge import Gauge, Level
from keyrange.cluster.node.storage.peers import StoragePeers
from keyrange.cluster.node.storage.streams import ask
from keyrange.cluster.registry import Registry
from keyrange.tools.localcluster import LocalCluster

LIMIT, VALUE_BYTES = 12_000_000, 200_000
SMALL_SERVERS = {"jetstream": {"max_file_store": LIMIT}}
SMALL_ACCOUNT = {
    "accounts": {"A": {"jetstream": {"max_file": 3 * LIMIT}, "users": [{"user": "a", "password": "a"}]}},
    "no_auth_user": "a",
}


def is_taken(table, key, value):
    try:
        table.put(key, value)
    except keyrange.StorageError as error:
        assert error.errno == errno.ENOSPC and "NATS's store is full" in str(error)
        return False
    return True


def publish(link):
    """Stores a value past all back-pressure."""
    link.run(lambda: link.jetstream.publish(link.names.subject("log", 0), bytes(VALUE_BYTES)), "")


def fill(link):
    """Returns NATS's first refusal."""
    with pytest.raises(keyrange.UnavailableError) as refusal:
        while True:
            publish(link)
    return str(refusal.value)


@pytest.mark.timeout(600)
def test_nodes_make_room_and_then_take_only_deletes(nats_server, tmp_path):
    with LocalCluster(tmp_path, 2, settings=SMALL_SERVERS) as cluster, cluster.connect(timeout=60) as store:
        names = {store.shard_of(name): name for name in map(str, range(20))}
        table, other = (store.tenant(names[shard]).table("t") for shard in range(2))
        other.put(b"k", b"v")
        for _ in range(int(1.5 * LIMIT / VALUE_BYTES)):
            value = os.urandom(VALUE_BYTES)
            # A machine that is very slow may not make room within the time for which writes wait.
            while not is_taken(table, b"overwritten", value):
                time.sleep(0.1)
        rows = {b"overwritten": value}
        for number in count():
            if not is_taken(table, key := b"%d" % number, value := os.urandom(VALUE_BYTES)):
                if len(rows) * VALUE_BYTES > LIMIT / 2:
                    break
                time.sleep(0.1)
            else:
                rows[key] = value
        assert dict(table.scan()) == rows
        for key in list(rows)[5:]:
            table.delete(key)
            del rows[key]
        while not is_taken(table, b"overwritten", rows[b"overwritten"]):
            time.sleep(0.1)

        # The checkpoints have all that was trimmed.
        cluster.nodes["node-0"].kill()
        (tmp_path / "node-0").rename(tmp_path / "old disk")
        cluster.nodes["node-0"].start()
        cluster.settle()
        for shard, expected in enumerate([rows, {b"k": b"v"}]):
            with keyrange.open(tmp_path / "node-0" / f"shard-{shard:03}", readonly=True) as copy:
                assert dict(copy.tenant(names[shard]).table("t").scan()) == expected
        while engine("shard", "status", cluster.address).status:
            time.sleep(0.1)


def test_the_ballast_frees_a_nats_that_has_stopped(nats_server, tmp_path, monkeypatch):
    monkeypatch.setattr(ballast, "LASTS_SECONDS", 10)
    monkeypatch.setattr("keyrange.cluster.node.storage.streams.REFUSING_SECONDS", 20)
    with LocalCluster(tmp_path, 1, 0, settings=SMALL_SERVERS) as nats, closing(Link(nats.address, "c", 20, {})) as link:
        with occupy(tmp_path / "node") as papers:
            enter(link, papers, 1)
        (gauge := Gauge(link)).find_servers_limit()
        assert 0.97 * LIMIT < gauge.read().free < gauge.servers_limit <= LIMIT
        # Nothing renews the ballast here, so little must be left to fill once it is there.
        for _ in range(int(0.85 * LIMIT / VALUE_BYTES)):
            publish(link)
        ballast.keep_ballast(link, LIMIT // 10, LIMIT)
        link.timeout = 3
        fill(link)
        # Without the ballast, this would never pass.
        while True:
            with suppress(keyrange.UnavailableError):
                assert ask(link, "PURGE", link.names.stream(0))["success"]
                break


def test_a_full_account_is_no_lost_quorum(nats_server, tmp_path):
    with LocalCluster(tmp_path, 1, 0, settings=SMALL_ACCOUNT) as nats, closing(Link(nats.address, "c", 20, {})) as link:
        with occupy(tmp_path / "node") as papers:
            enter(link, papers, 1)
        peers, gauge = StoragePeers(link, "node", lambda _: 0), Gauge(link)
        assert gauge.read().limit == LIMIT and not gauge.read().is_tight
        assert "resource limits exceeded" in fill(link) and gauge.read().is_short
        with closing(Link(nats.address, "c", 3, {})) as hasty, pytest.raises(keyrange.StorageError, match="is full"):
            # The bucket's server hears of the others' usage only after a while, and takes writes until then.
            for number in count():
                Registry(hasty).change(f"key{number}", lambda _: {"filler": "x" * VALUE_BYTES})
        while peers.refused_at < 0:
            time.sleep(0.01)


def test_only_what_two_disks_have_is_safe(link):
    sequences = {"a": 9, "b": 7, "c": 0}
    peers = [StoragePeers(link, node, lambda _, node=node: sequences[node]) for node in sequences].pop()
    for holders, safe in ("abc", 7), ("ac", 0), ("a", 9), (["a", "gone"], 0):
        assert peers.safe_on_disks(0, list(holders)) == safe
    assert peers.are_all_new(list("abc")) and not peers.are_all_new(["a", "released"])


def test_nodes_hear_of_a_full_shard_that_they_do_not_hold(link):
    holder, other = (RoomWatch(link, StoragePeers(link, node, lambda _: 0)) for node in "ab")
    holder.level, holder._uncovered_since = Level(100, 90), {0: time.monotonic() - 3600}
    assert not other.is_tight
    deadline = time.monotonic() + 60
    while not (other.is_cramped and other.is_tight):
        assert time.monotonic() < deadline
        holder._hold_back({0: SimpleNamespace(desk=SimpleNamespace(is_full=False))})
        time.sleep(0.01)


def test_a_write_that_stands_still_is_discarded_once_its_room_is_needed(monkeypatch):
    monkeypatch.setattr(discarding, "time", SimpleNamespace(monotonic=count().__next__))
    pieces, discarded = {}, set()
    room = SimpleNamespace(level=Level(100, 90), is_cramped=False, is_tight=False)
    replica = SimpleNamespace(status="serving", feed=SimpleNamespace(last=1), desk=SimpleNamespace(is_pausing=False))
    replica.state = SimpleNamespace(applied=1, unfinished_writes=pieces.copy)
    replica.appender = SimpleNamespace(discard=lambda write, _: discarded.add(write) or pieces.pop(write))
    discarder = discarding.Discarder(room)

    def after_a_while(*going_on):
        for second in range(2 * discarding.SILENT_SECONDS):
            pieces.update(dict.fromkeys(going_on, second + 1))
            discarder.look({0: replica})
        return discarded

    pieces[b"dead"] = 3
    assert not after_a_while(b"paused")
    replica.desk.is_pausing = True
    assert after_a_while() == {b"dead"}, "a client that waits for room is not silent of its own accord"
    replica.desk.is_pausing, room.is_cramped, replica.feed.last = False, True, 2
    assert after_a_while() == {b"dead"}, "the replica may not have seen the last piece"
    replica.feed.last = 1
    assert after_a_while(b"living") == {b"dead", b"paused"}
