import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count

import pytest
from commandline import engine
from scale import rounds
from stores import contents, overwrite

import keyrange
from keyrange import Column
from keyrange.tools.localcluster import LocalCluster

COLUMNS = [Column("name", "text", search=True), Column("filler", "bytes")]
TENANTS = [f"tenant {number}" for number in range(8)]
OFTEN = "--snapshot-mib", 0.05


def until(condition):
    while not condition():
        time.sleep(0.05)


@contextmanager
def traffic(cluster):
    """Writes and searches without a pause, and none may fail. Yields what waits for some more of them."""
    stopping, acknowledged = threading.Event(), dict.fromkeys(TENANTS, 0)

    def write(tenants):
        with cluster.connect(timeout=60) as store:
            notes = {name: store.tenant(name).create_collection("notes", COLUMNS) for name in tenants}
            for number in count():
                for name, collection in notes.items():
                    # Applied twice, it would return False; lost, the count would be short.
                    assert collection.put(str(number), {"name": "note", "filler": bytes(500)}, source_version=1)
                    acknowledged[name] += 1
                    assert collection.count("note") == number + 1
                if stopping.wait(0.005):
                    return

    def go_on(writes=5):
        goal = max(acknowledged.values()) + writes
        until(lambda: min(acknowledged.values()) >= goal or any(writer.done() for writer in writers))
        for writer in writers:
            assert not writer.done(), writer.result()

    with ThreadPoolExecutor(2) as threads:
        writers = [threads.submit(write, TENANTS[half::2]) for half in range(2)]
        try:
            go_on()
            yield go_on
        finally:
            stopping.set()
    assert [writer.result() for writer in writers] == [None, None]
    cluster.settle()
    with cluster.connect() as store:
        assert {name: len(store.tenant(name).collection("notes")) for name in TENANTS} == acknowledged
        replicas = store.status()
    copies = {}
    for replica in replicas:
        with keyrange.open(cluster.folder / replica.node / f"shard-{replica.shard:03}", readonly=True) as copy:
            assert copy.verify().problems == []
            records = {name: list(copy.tenant(name).collection("notes").scan()) for name in copy.tenants()}
            copies.setdefault(replica.shard, []).append((records, contents(copy)))
    assert all(len(each) == 3 and each[0] == each[1] == each[2] for each in copies.values())


def first_sequences(cluster):
    with cluster.connect() as store:
        link = store._link
        streams = map(link.names.stream, range(store.shards))
        return [link.insist(lambda _: link.jetstream.stream_info(each), "").state.first_seq for each in streams]  # noqa: B023


@pytest.mark.timeout(rounds(240, 3600))
def test_no_one_failure_loses_a_write(nats_server, tmp_path):
    with LocalCluster(tmp_path, 2, node_options=OFTEN) as cluster, traffic(cluster) as go_on:
        for turn in range(rounds(1, 9)):
            node = f"node-{turn % 3}"
            for victim in cluster.nodes[node], cluster.leader_of(turn % 2):
                victim.kill()
                go_on()
                victim.start()
                go_on(20)
            until(lambda: go_on() or min(first_sequences(cluster)) > 1)
            cluster.nodes[node].kill()
            shutil.rmtree(tmp_path / node)
            cluster.nodes[node].start()
            until(lambda: engine("shard", "status", cluster.address).status == 0)
            assert "restores" in cluster.nodes[node].log.read_text()


def test_a_damaged_replica_restores_itself_and_no_quorum_is_an_error(nats_server, tmp_path):
    with LocalCluster(tmp_path, 1) as cluster, cluster.connect(timeout=3) as store:
        table, pairs = store.tenant("acme").table("t"), [(b"%04d" % number, b"value") for number in range(500)]
        table.load(pairs)
        cluster.settle()
        cluster.nodes["node-0"].close()
        folder = tmp_path / "node-0" / "shard-000"
        with keyrange.open(folder, readonly=True) as copy:
            file, offset, length = copy.tenant("acme").table("t").extents()[0]
        overwrite(folder / file, offset + length // 3, b"damage")
        cluster.nodes["node-0"].start()
        cluster.settle()
        while "restores" not in cluster.nodes["node-0"].log.read_text():
            assert list(table.scan()) == pairs
        cluster.settle()
        with keyrange.open(folder, readonly=True) as copy:
            assert copy.verify().problems == [] and contents(copy) == {("acme", "t"): pairs}

        for server in cluster.servers[:2]:
            server.kill()
        with pytest.raises(keyrange.UnavailableError, match="may or may not"):
            table.put(b"late", b"")
        assert table[b"0001"] == b"value"
        for node in cluster.nodes.values():
            node.kill()
        with pytest.raises(keyrange.UnavailableError, match="shard 0"):
            table.get(b"0001")


def test_nodes_come_and_go_while_it_serves(nats_server, tmp_path):
    def placement():
        until(lambda: engine("shard", "status", cluster.address).status == 0)
        with cluster.connect() as store:
            return {(replica.shard, replica.node) for replica in store.status() if not replica.leaving}

    with LocalCluster(tmp_path, 5, 4, OFTEN) as cluster, traffic(cluster) as go_on:
        before = placement()
        cluster.add_node("node-4")
        until(lambda: placement() != before)
        assert len(placement() - before) <= len(before) / 4
        go_on()
        assert engine("shard", "drain", cluster.address, "node-1").status == 0
        until(lambda: not cluster.nodes["node-1"].is_running)
        assert "is drained" in cluster.nodes["node-1"].log.read_text() and not list(tmp_path.glob("node-1/shard-*"))
        go_on()
