"""What replicas do for an import and for a save, without NATS."""

import os
import random
from contextlib import ExitStack
from itertools import cycle, islice
from types import SimpleNamespace

import pytest
from children import eventually
from stores import flip
from streams import ACME, Stream

import keyrange
from keyrange import Column, InvalidInputError
from keyrange.backups.nodes import StoreOnNodes
from keyrange.cluster.client.address import Address
from keyrange.cluster.client.backups import ClusterNodes, ShardSave
from keyrange.cluster.client.moving import export_from, import_at
from keyrange.cluster.client.tenant import RemoteTenant, address_of
from keyrange.cluster.node.notes import StreamNotes
from keyrange.cluster.node.shardreads import SHARD_READS
from keyrange.cluster.node.state import State
from keyrange.cluster.transfers.tables import as_items, uncompressed_tables
from keyrange.encoding.codec import pack_value, unpack_value
from keyrange.jobs.ledger import entries
from keyrange.layers.scan import scan_rows
from keyrange.meta.names import APPLIED, DEFINITION
from keyrange.records import wire
from keyrange.tables.loads.loading import Load
from keyrange.tenancy.transfer import Export, write_tables


@pytest.fixture
def replica(tmp_path):
    """Opens the replica with a name."""
    with ExitStack() as opened:

        def open_replica(name):
            state = State(os.fspath(tmp_path / name), "salt")
            opened.callback(state.store.close)
            return state

        yield open_replica


@pytest.fixture
def stream(replica):
    return Stream(replica("first"))


@pytest.fixture
def export(store, tmp_path):
    acme = store.tenant("acme")
    acme.table("log", keys="int").append(b"first")
    acme.create_collection("shops", [Column("name", "text", search=True)]).put("a", {"name": "tea room"})
    store.export_tenant("acme", tmp_path / "export")
    return Export(os.fspath(tmp_path / "export"))


def stored(state):
    """The tenant's tables with their ids and rows."""
    now = state.scope(ACME).snapshot()
    tables = {key: now.identity(key) for key in now.table_keys() if key != ACME + APPLIED}
    return {key: (each, list(scan_rows(now.layer(key, each.id)))) for key, each in tables.items()}


@pytest.mark.parametrize("step", [(StreamNotes, "finish"), (Load, "_commit")], ids=["after the commit", "before it"])
def test_imports_leave_replicas_equal_wherever_a_crash_falls(stream, replica, export, monkeypatch, step):
    import_at(stream.address, export, replace=False)
    for _ in range(2):
        stream.acme.table("log").append(b"later")
        import_at(stream.address, export, replace=True)
    assert stream.acme.table("log").append(b"last") == 4 and len(stream.acme.table("log")) == 2

    def crash(*_):
        raise OSError("the process ends here")

    second, crashes = replica("second"), 0
    for message in stream.messages:
        try:
            with monkeypatch.context() as patch:
                patch.setattr(*step, crash)
                second.apply(*message)
        except OSError:
            second.store.close()
            (second := replica("second")).apply(*message)
            crashes += 1
        second.store.compact()
    assert crashes >= 3 and stored(second) == stored(stream.state) and second.store.verify().problems == []


def test_a_compressed_table_comes_in_uncompressed(store, stream, tmp_path):
    rows = {b"%d" % n: b"a row that is much like the others, number %d" % n for n in range(3000)}
    (table := store.tenant("acme").table("t", compress=True, ttl=1e9)).load(rows.items())
    store.export_tenant("acme", tmp_path / "export")
    export = Export(os.fspath(tmp_path / "export"))
    assert len(export.tables) == 2
    import_at(stream.address, export, replace=False)
    assert dict(stream.acme.table("t").scan()) == rows and stream.acme.table("t").expires(b"1") == table.expires(b"1")
    assert [each.compress for each, _ in stored(stream.state).values()] == [False]


def test_an_export_leaves_out_what_has_expired_by_the_streams_time(store, stream, tmp_path):
    table = stream.acme.table("t", ttl=100)
    table.put(b"gone", b"secret")
    table.put(b"kept", b"", ttl=1000)
    stream.seconds += 500
    export_from(stream.address, os.fspath(tmp_path / "export"))
    assert b"secret" not in (tmp_path / "export").read_bytes()
    assert list(store.import_tenant(tmp_path / "export").table("t")) == [b"kept"]


def test_an_export_without_tables_replaces_all(store, stream, tmp_path):
    store.set_quota("acme", keyrange.Quota(max_records=1))
    store.export_tenant("acme", tmp_path / "export")
    stream.acme.table("t").put(b"k", b"v")
    import_at(stream.address, Export(os.fspath(tmp_path / "export")), replace=True)
    assert stream.state.store.tenants() == []


LATER_DEFINITIONS = {
    "a setting": lambda each: each.update(novelty=1),
    "a format": lambda each: each.update(format=9),
    "a column option": lambda each: each["current"]["columns"][0][1].update(novelty=1),
    "a kind of index": lambda each: each["current"]["indexes"][0].__setitem__(1, "novel"),
}


@pytest.mark.parametrize("change", LATER_DEFINITIONS.values(), ids=LATER_DEFINITIONS)
def test_a_file_from_a_later_release_is_refused_and_stops_no_replica(store, stream, export, tmp_path, change):
    def changed(key, value):
        if key == DEFINITION:
            change(definition := unpack_value(value))
            return key, pack_value(definition)
        return key, value

    tables = (each._replace(rows=[changed(*row) for row in each.rows]) for each in uncompressed_tables(export))
    write_tables(tables, "later", path := os.fspath(tmp_path / "later"))
    with pytest.raises(keyrange.StorageError, match="later release"):
        store.import_tenant(path)
    with pytest.raises(keyrange.StorageError, match="later release"):
        import_at(stream.address, Export(path), replace=False)
    assert stream.messages == []
    with pytest.raises(InvalidInputError, match="later release"):
        stream.address.load("import_tenant", False, items=as_items(uncompressed_tables(Export(path))))
    with pytest.raises(InvalidInputError, match="options"):
        stream.address.load("import_tenant", False, items=[[b"t", bytes(8) + b"\x20\0"]])
    assert stream.state.applied == len(stream.messages) and stream.state.store.tenants() == []


class Cluster(StoreOnNodes):
    """Shards whose replicas take requests in turn. One that is in `dying` falls silent after its first object."""

    def __init__(self, streams, replicas):
        self.streams, self.dying = streams, []
        self.turns = {stream: cycle(states) for stream, states in zip(streams, replicas, strict=True)}

    def _nodes(self):
        return ClusterNodes(self, self.streams, "id")

    def ask(self, stream, request):
        packed = wire.pack(list(request))
        assert len(packed) < stream.link.client.max_payload
        answer = SHARD_READS["save_shard"].run(state := next(self.turns[stream]), wire.unpack(packed))
        yield from islice(answer, 2)
        if state in self.dying:
            raise keyrange.UnavailableError("it has gone")
        yield from answer


Cluster.__abstractmethods__ = frozenset()


@pytest.fixture
def shard(stream, replica, monkeypatch):
    """A cluster of one shard, with ROWS in a file on each of three replicas."""
    states = [stream.state, replica("second"), replica("third")]
    monkeypatch.setattr(ShardSave, "_ask", lambda save, request: cluster.ask(save._shard, request))
    cluster, stream.link.piece_size = Cluster([stream], [states]), 100_000

    def level():
        for state in states:
            for message in stream.messages[state.applied :]:
                state.apply(*message)

    (table := stream.acme.table("t")).load(ROWS.items())
    level()
    for state in states:
        state.store.compact()
    return SimpleNamespace(cluster=cluster, states=states, table=table, level=level)


ROWS = {b"%04d" % n: random.Random(n).randbytes(100) for n in range(2000)}
WHOLE = 200_000


def restored_rows(backups, path):
    backups.restore(path)
    with keyrange.open_sharded(path) as restored:
        assert restored.verify().problems == []
        return dict(restored.tenant("acme").table("t").scan())


def test_a_save_is_incremental_until_its_replica_dies(shard, backups, tmp_path):
    def sent_after_a_put(key):
        shard.table.put(key, b"")
        shard.level()
        return backups.save(shard.cluster).bytes_sent

    assert backups.save(shard.cluster).bytes_sent > WHOLE
    assert sent_after_a_put(b"a") < 5000 and sent_after_a_put(b"b") < 5000
    shard.cluster.dying.append(shard.states[0])
    assert sent_after_a_put(b"c") > WHOLE and sent_after_a_put(b"d") < 5000
    assert backups.prune(0).freed > WHOLE and backups.verify().problems == []
    assert restored_rows(backups, tmp_path / "restored") == ROWS | dict.fromkeys([b"a", b"b", b"c", b"d"], b"")
    shard.cluster.dying += shard.states
    with pytest.raises(keyrange.UnavailableError, match="shard 0 could not be saved"):
        sent_after_a_put(b"e")
    assert len(backups.points()) == 1


@pytest.mark.parametrize("damaged", [2, 3])
def test_a_damaged_replica_gives_way_to_a_sound_one(shard, backups, tmp_path, damaged):
    for state in shard.states[:damaged]:
        name, offset, length = state.store.tenant("acme").table("t").extents()[0]
        flip(os.path.join(state.store.path, name), offset + length // 2)
    assert bool(backups.save(shard.cluster).problems) == (damaged == 3)
    assert damaged == 3 or restored_rows(backups, tmp_path / "restored") == ROWS


def test_a_lost_object_is_sent_again(shard, backups, location, tmp_path):
    shard.table.put(b"a", b"")
    shard.level()
    backups.save(shard.cluster)
    for lost in [*location.rglob("*.0"), *location.rglob("*.frames")]:
        lost.unlink()
    assert backups.save(shard.cluster).bytes_sent > WHOLE
    assert restored_rows(backups, tmp_path / "restored") == ROWS | {b"a": b""}


def test_a_list_of_pieces_that_outgrows_a_request_costs_only_the_log(shard, stream, backups, tmp_path):
    stream.link.client.max_payload = 600
    for number in range(20):
        shard.table.put(b"a", b"%d" % number)
        shard.level()
        assert (backups.save(shard.cluster).bytes_sent > WHOLE) == (number == 0)
    assert restored_rows(backups, tmp_path / "restored") == ROWS | {b"a": b"19"}


def test_a_spread_collection_that_lacks_a_part_is_left_out(replica, backups, tmp_path, monkeypatch):
    streams = [Stream(replica(name)) for name in "ab"]
    cluster = Cluster(streams, [[each.state] for each in streams])
    monkeypatch.setattr(ShardSave, "_ask", lambda save, request: cluster.ask(save._shard, request))
    acme = RemoteTenant(streams, address_of(streams, ACME))
    for name in "whole", "going":
        acme.create_collection(name, [], spread=True).put_many((str(n), {}) for n in range(20))
    # As if this shard had been saved after the drop, and the others before.
    Address(streams[1], acme._spread.marker_of("going")["prefix"]).write("drop_tenant")
    backups.save(cluster)
    backups.restore(tmp_path / "restored")
    with keyrange.open_sharded(tmp_path / "restored") as restored:
        assert restored.tenant("acme").collections() == ["whole"] and restored.tenant("acme").usage().records == 20
        assert restored.verify().problems == []


def test_an_unfinished_job_runs_in_a_restored_store(shard, stream, backups, tmp_path):
    stream.acme.create_collection("shops", [Column("size", "int")]).put_many((str(n), {"size": n}) for n in range(9))
    job = stream.acme.jobs.delete_where("shops", {"size": {"gte": 3}})
    shard.level()
    backups.save(shard.cluster)
    backups.restore(tmp_path / "restored")
    with keyrange.open_sharded(tmp_path / "restored") as restored:
        acme = restored.tenant("acme")
        eventually(lambda: len(acme.collection("shops")) == 3)
        assert acme.jobs.get(job.id).wait(60).applied == 6


def test_replacing_cancels_a_job_alike_on_every_replica(shard, stream, export):
    stream.acme.create_collection("shops", [])
    job = stream.acme.jobs.upload("shops", [("late", {})])
    import_at(stream.address, export, replace=True)
    shard.level()
    assert job.status == "cancelled"
    ledgers = [entries(state.scope(ACME).snapshot()) for state in shard.states]
    assert ledgers[0] == ledgers[1] == ledgers[2] != []
