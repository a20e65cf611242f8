"""RosterEntry and digests beside the release's own nodes and clients."""

import subprocess
import time

import pytest
from commandline import engine
from release import released_python

from keyrange.cluster.members.marks import AFTER_CHANGE
from keyrange.cluster.node.duties.upgrading import STEADY_SECONDS
from keyrange.tools.localcluster import LocalCluster
from keyrange.tools.servers import ENGINE

WRITES = """
import sys, keyrange
from datetime import UTC, datetime
from keyrange import Column, Point, Quota
with keyrange.connect(sys.argv[1]) as store:
    acme = store.tenant("acme")
    shops = acme.create_collection("shops", [
        Column("name", "text", search=True), Column("code", "int", unique=True), Column("price", "float", default=1),
        Column("seen", "timestamp"), Column("blob", "bytes"), Column("extra", "json"),
        Column("tags", "tags", index=True),
        Column("at", "point", index=True), Column("area", "shape", index=True), Column("look", "vector", dims=2),
    ])
    def record(n):
        area = {"type": "Polygon", "coordinates": [[[0, 0], [1, 0], [1, 1 + n], [0, 0]]]}
        return {
            "name": f"shop {n}", "code": n, "seen": datetime.fromtimestamp(n, UTC), "blob": bytes(n), "area": area,
            "extra": {"b": [n, 0.5], "a": None}, "tags": ["z", "a"], "at": Point(lat=n, lon=2), "look": [n, 1],
        }
    shops.load([(str(n), record(n)) for n in range(20)])
    shops.add_column(Column("size", "int", default=3, index=True))
    shops.put("30", record(30), source_version=4)
    shops.delete("31", source_version=5)
    shops.update_where({"code": {"gt": 9}}, {"price": 2})
    shops.drop_columns("blob")
    shops.alter_column("price", index=True)
    shops.update("3", {"size": 4})
    shops.delete_where({"code": 5})
    store.tenant("large").create_collection("wide", [Column("n", "int")], spread=True).put("1", {"n": 1})
    acme.table("t", keys="tuple", values="msgpack").put(("a", 1), {"b": 1.5})
    store.set_quota("acme", Quota(max_records=1000, max_bytes=10**9))
    store.set_quota("limited", Quota(max_records=1))
    store.set_quota("limited", None)
"""


def until(condition):
    while not condition():
        time.sleep(0.1)


@pytest.mark.soak
@pytest.mark.timeout(600)
def test_an_upgrade_ends_with_the_last_released_node_and_raises_no_alarm(nats_server, tmp_path):
    def shard_time():
        with cluster.connect() as fresh:
            return fresh._shards[0].now()

    released = released_python()
    old_engine = [*released, *ENGINE[1:]]
    with LocalCluster(tmp_path, 1, 0) as cluster:
        cluster.add_node("old", old_engine)
        cluster.settle()
        subprocess.run([*released, "-c", WRITES, cluster.address], check=True)
        for name in "new-0", "new-1":
            cluster.add_node(name)
        cluster.settle()
        time.sleep(2 * STEADY_SECONDS + AFTER_CHANGE)
        status = engine("shard", "status", cluster.address)
        assert status.status == 0 and "Node old is not upgraded" in status.out and not shard_time()
        subprocess.run([*old_engine, "shard", "status", cluster.address], check=True)

        cluster.nodes["old"].close()
        time.sleep(2 * STEADY_SECONDS)
        assert not shard_time()
        with cluster.connect() as store:
            before = max(copy.applied or 0 for copy in store.status())
            cluster.add_node("old")
            until(shard_time)
            time.sleep(3 * AFTER_CHANGE)
            assert all(copy.applied >= before + 2 and not copy.differences for copy in store.status())

        cluster.add_node("new-2")
        until(lambda: "joined" in cluster.nodes["new-2"].log.read_text())
        subprocess.run([*old_engine, "shard", "drain", cluster.address, "new-0"], check=True)
        until(lambda: not cluster.nodes["new-0"].is_running)
        assert "is drained" in cluster.nodes["new-0"].log.read_text()
