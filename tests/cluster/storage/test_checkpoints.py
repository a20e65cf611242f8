"""Checkpoints against real NATS servers with a small max_payload, and without nodes."""

import io
import os
import tarfile
import threading
from types import SimpleNamespace

import pytest
from nats.js.api import ObjectMeta, ObjectMetaOptions

import keyrange
from keyrange.cluster.appending import Appender
from keyrange.cluster.node.duties import taking
from keyrange.cluster.node.duties.duty import Post
from keyrange.cluster.node.founding import enter
from keyrange.cluster.node.papers import occupy
from keyrange.cluster.node.state import State
from keyrange.cluster.node.storage import leases, sweeping
from keyrange.cluster.node.storage.archives import ShardArchive, archived
from keyrange.cluster.node.storage.checkpoints import Checkpoints, Wish
from keyrange.cluster.node.storage.gauge import Level
from keyrange.cluster.node.storage.objects import Objects, objects_stream
from keyrange.cluster.node.storage.streams import ask, info_of, trim_stream
from keyrange.cluster.nodemap import NodeMap

VALUE = os.urandom(400_000)


class Shard:
    """Shard 0 of a new cluster, with one store that the test advances."""

    def __init__(self, link, folder):
        self.link, self.folder, self.objects = link, folder, Objects(link, threading.Event())
        with occupy(folder / "node") as papers:
            self.registry = enter(link, papers, 1)[0]
        self.state = State(str(folder / "store"), "salt")
        self.state.store.tenant("acme").table("t").put(b"k", VALUE)
        self.writer, self.reader = self.checkpoints("writer"), self.checkpoints("reader")
        (folder / "copy").mkdir()
        (folder / "copy" / "kept").touch()

    def checkpoints(self, node):
        return Checkpoints(self.link, self.registry, 0, str(self.folder), node)

    def take(self, **options):
        """Returns the checkpoint's entry."""
        self.state.applied = Appender(self.link, 0, lambda: 0).mark(b"")
        with archived(self.state.engine, self.state.pin(), str(self.folder)) as archive:
            self.writer.publish(archive, **options)
        return self.writer.newest()

    def restore(self):
        self.reader.restore(str(self.folder / "copy"))
        with keyrange.open(self.folder / "copy", readonly=True) as copy:
            assert copy.tenant("acme").table("t")[b"k"] == VALUE

    def refuses_to_restore(self, error, message):
        with pytest.raises(error, match=message):
            self.restore()
        assert (self.folder / "copy" / "kept").exists()

    def stored(self):
        return {each.name or "unnamed" for each in self.objects.listing()}

    def first(self):
        return info_of(self.link, self.link.names.stream(0))["state"]["first_seq"]

    def as_released(self, step):
        """Nodes of the release use nats-py's own object store."""

        async def work():
            return await step(await self.link.jetstream.object_store(self.link.names.checkpoints))

        return self.link.run(work, "")


@pytest.fixture
def shard(link, tmp_path):
    shard = Shard(link, tmp_path)
    yield shard
    shard.state.store.close()


def small_chunks():
    return ObjectMeta(options=ObjectMetaOptions(max_chunk_size=30_000))


def during_download(shard, monkeypatch, action):
    """Has the reader's next download stop halfway for `action`."""
    get, pending = Objects.get, [action]

    def interrupted(objects, name, write, progress):
        get(objects, name, write, lambda size: (size and pending and pending.pop()(), progress(size)))

    monkeypatch.setattr(Objects, "get", interrupted)


def test_objects_keep_the_format_of_nats(shard):
    shard.objects.put("ours", io.BytesIO(VALUE), lambda _: None)
    assert shard.as_released(lambda objects: objects.get("ours")).data == VALUE
    shard.as_released(lambda objects: objects.put("theirs", VALUE, small_chunks()))
    shard.objects.get("theirs", (file := io.BytesIO()).write, lambda _: None)
    assert file.getvalue() == VALUE


def test_transfers_outlast_reconnects_repeats_and_other_uploads(shard, monkeypatch):
    link, append, calls = shard.link, Objects._append, iter(range(10_000))

    def reconnect(_=0):
        if next(calls) % 6 == 3:
            link.run(link.client.force_reconnect, "")

    def append_twice(objects, subject, data, after):
        append(objects, f"$O.{link.names.checkpoints}.C.{os.urandom(4).hex()}", b"of another object", 0)
        sequence = append(objects, subject, data, after)
        assert append(objects, subject, data, after) == sequence
        return sequence

    monkeypatch.setattr(Objects, "_append", append_twice)
    shard.objects.put("name", io.BytesIO(VALUE), reconnect)
    shard.objects.get("name", (file := io.BytesIO()).write, reconnect)
    assert file.getvalue() == VALUE and link.client.stats["reconnects"] >= 2


def test_stop_ends_a_transfer(shard, monkeypatch):
    shard.take()
    during_download(shard, monkeypatch, shard.reader.stop)
    shard.refuses_to_restore(keyrange.UnavailableError, "stopping")


def test_a_restoring_node_keeps_its_checkpoint_and_the_messages_after_it(shard, monkeypatch):
    def move_on():
        shard.take()
        shard.writer.trim(shard.take()["sequence"])
        sweeping.sweep(shard.link, {0: shard.writer})

    old = shard.take()
    during_download(shard, monkeypatch, move_on)
    shard.restore()
    newest = shard.writer.newest()
    assert shard.stored() == {old["object"], newest["object"]} and shard.first() == old["sequence"] + 1

    monkeypatch.setattr(leases, "RENEWAL_SECONDS", 0)
    shard.reader.note_following(old["sequence"] + 1, is_level=False)
    shard.writer.trim(newest["sequence"])
    sweeping.sweep(shard.link, {0: shard.writer})
    assert shard.stored() == {newest["object"]} and shard.first() == old["sequence"] + 2
    shard.reader.note_following(newest["sequence"], is_level=True)
    shard.writer.trim(newest["sequence"])
    assert shard.first() == newest["sequence"] + 1


def test_the_lease_of_a_node_that_stands_still_lapses(shard, monkeypatch):
    old = shard.take()
    with monkeypatch.context() as patch:
        patch.setattr(leases, "LEASE_SECONDS", 0)
        shard.restore()
    shard.writer.trim((newest := shard.take())["sequence"])
    assert shard.stored() == {newest["object"]} and shard.first() > old["sequence"] + 1


def test_a_sweep_takes_what_killed_nodes_left_and_no_upload_under_way(shard, monkeypatch):
    class Killed(BaseException):
        pass

    def sweep(_=0):
        sweeping.sweep(shard.link, {0: shard.reader})

    def kill(size):
        if size:
            patch.setattr(leases.Leases, "give_back", lambda *_: None)
            raise Killed

    monkeypatch.setattr(leases, "EXCLUSIVE_SECONDS", leases.LEASE_SECONDS)
    monkeypatch.setattr(sweeping, "QUIET_SECONDS", 3600)
    newest = shard.take(progress=sweep)["object"]
    shard.restore()
    with monkeypatch.context() as patch, pytest.raises(Killed):
        shard.take(progress=kill)
    assert shard.reader.leases.is_written_elsewhere() and not shard.reader.leases.take(leases.WRITING)
    monkeypatch.setattr(leases, "EXCLUSIVE_SECONDS", 0)
    assert not shard.reader.leases.is_written_elsewhere()
    sweep()
    assert len(shard.stored()) == 2
    sweeping.sweep(shard.link, {0: shard.checkpoints("writer")})
    assert shard.stored() == {newest}

    # The release leaves chunks without a name, objects that it never announced, and marks of deleted ones.
    shard.objects._append(f"$O.{shard.link.names.checkpoints}.C.JX5tQ", b"chunk", 0)
    for name in "shard-000-aa", "shard-000-bb":
        shard.as_released(lambda objects: objects.put(name, b"data", small_chunks()))  # noqa: B023
    shard.as_released(lambda objects: objects.delete("shard-000-bb"))
    sweep()
    assert shard.stored() == {newest, "unnamed", "shard-000-aa"}
    monkeypatch.setattr(sweeping, "QUIET_SECONDS", -1)
    sweep()
    assert shard.stored() == {newest}


def test_no_folder_is_replaced_by_a_checkpoint_that_the_stream_has_left_behind(shard):
    trim_stream(shard.link, 0, 1)
    shard.refuses_to_restore(keyrange.UnavailableError, "starts at 2, but there is no checkpoint")
    old = shard.take()
    trim_stream(shard.link, 0, last := Appender(shard.link, 0, lambda: 0).mark(b""))
    shard.refuses_to_restore(keyrange.UnavailableError, f"the newest checkpoint ends at {old['sequence']}")
    assert shard.reader.wish == Wish(last) and shard.reader.wish.is_met_by(shard.take())
    shard.restore()


@pytest.mark.parametrize("harm", ["a chunk is lost", "all is lost", "it is no archive"])
def test_a_damaged_checkpoint_is_asked_for_anew(shard, harm):
    entry, stream = shard.take(), objects_stream(shard.link)
    if harm == "it is no archive":
        shard.writer.publish(ShardArchive(io.BytesIO(b"junk"), 4, entry["sequence"]))
        entry = shard.writer.newest()
    else:
        ask(shard.link, "PURGE", stream, **{"seq": 2} if harm == "a chunk is lost" else {})
        shard.writer.trim(entry["sequence"])
        assert shard.first() == 1
    for _ in range(2):
        shard.refuses_to_restore(keyrange.UnavailableError, "asked for a new one")
    assert not shard.reader.wish.is_met_by(entry) and shard.reader.wish.is_met_by(shard.take())
    shard.restore()


def test_a_replica_that_differs_has_its_own_checkpoint_replaced(shard):
    entry = shard.take()
    shard.writer.ask_for(entry["sequence"])
    assert shard.writer.wish.is_met_by(entry)
    shard.writer.disown()
    assert not shard.writer.wish.is_met_by(entry) and shard.writer.wish.is_met_by(shard.take())


@pytest.mark.parametrize(("fields", "member"), [({"compression": "zstd"}, "Table.meta"), ({}, "volumes/1")])
def test_a_later_releases_checkpoint_does_not_replace_the_replica(shard, fields, member):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        archive.addfile(tarfile.TarInfo(member), io.BytesIO())
    shard.writer.publish(ShardArchive(file, file.tell(), 1))
    shard.registry.change("snapshot.0", lambda entry: entry | fields)
    shard.refuses_to_restore(keyrange.StorageError, "later release|newer")


def test_who_takes_a_checkpoint_that_is_wished_for(shard, monkeypatch):
    failures, are_new = [], [False]
    feed = SimpleNamespace(first=1, last=1, size=0)
    replica = SimpleNamespace(shard=0, state=shard.state, feed=feed, checkpoints=shard.writer, report=failures.append)
    room = SimpleNamespace(
        level=Level(), is_short=False, is_tight=False, is_cramped=False, is_uncovered=lambda _: False
    )
    peers = SimpleNamespace(take_wish=lambda _: Wish(0), are_all_new=lambda _: are_new[0])

    def takes(objection=None, turns=1):
        replica.status, replica.objection = objection or "serving", objection
        post = Post(shard.link, shard.registry, "writer", shard.folder)
        taker = taking.CheckpointTaker(post, replica, room, peers, 1 << 30)
        for _ in range(turns):
            taker.turn(NodeMap("id", ["writer"], [["writer"]]))
        return shard.writer.newest()["object"] is not None

    assert not takes(), "nodes of the release may follow the shard"
    are_new[0] = True
    assert not takes("differs from the others")
    with monkeypatch.context() as patch:
        patch.setattr(taking, "FIRST_PAUSE", 3600)
        patch.setattr(taking, "archived", lambda *_: 1 / 0)
        assert not takes(turns=5) and len(failures) == 1
    with shard.state._attempting, monkeypatch.context() as patch:
        patch.setattr(taking, "PINNING_SECONDS", 0.01)
        assert not takes(), "a message that waits for room must not hold up the making of it"
    assert takes()


@pytest.mark.parametrize(("free", "is_uncovered"), [(5_000_000, False), (700_000, False), (700_000, True)])
def test_a_shard_that_has_shrunk_makes_room_for_one_that_is_full(shard, monkeypatch, free, is_uncovered):
    """With the lesser room, the new checkpoint fits only in place of the old one, which may be useless already."""
    monkeypatch.setattr(taking, "MEASURING_PAUSE", 0)
    shard.state.store.tenant("large").table("t").put(b"k", os.urandom(1_000_000))
    old = shard.take()
    shard.state.store.drop_tenant("large")
    shard.state.applied = last = Appender(shard.link, 0, lambda: 0).mark(b"")
    feed = SimpleNamespace(first=1, last=last, size=0)
    replica = SimpleNamespace(shard=0, state=shard.state, feed=feed, checkpoints=shard.writer, report=pytest.fail)
    replica.status, replica.objection = "serving", None

    def measure():
        left = free + (0 if old["object"] in shard.stored() else old["bytes"])
        room.level = Level(5_000_000, left)
        return room.level

    room = SimpleNamespace(is_short=False, is_tight=False, is_cramped=False, measure=measure)
    room.is_uncovered = room.has_been_short_for = lambda _: False
    measure()
    peers = SimpleNamespace(take_wish=lambda _: None, are_all_new=lambda _: True, safe_on_disks=lambda *_: last)
    post = Post(shard.link, shard.registry, "writer", shard.folder)
    taker = taking.CheckpointTaker(post, replica, room, peers, 1 << 30)

    def newest_after_a_turn():
        taker.turn(NodeMap("id", ["writer"], [["writer"]]))
        return shard.writer.newest()

    assert newest_after_a_turn() == old
    room.is_cramped = room.is_tight = True
    if is_uncovered:
        feed.first, room.is_uncovered = last + 1, lambda _: shard.writer.newest() == old
    assert (new := newest_after_a_turn())["bytes"] < old["bytes"] / 2
    assert newest_after_a_turn() == new and shard.stored() == {new["object"]}
    shard.restore()
