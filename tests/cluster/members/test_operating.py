"""What an operator does and sees, on clusters of real processes."""

import json
import pickle
import shutil
import time
from contextlib import suppress

import pytest
from commandline import engine

import keyrange
from keyrange.cluster.node.duties.stepping import JobStepping
from keyrange.cluster.nodemap import change_map
from keyrange.cluster.registry import Registry
from keyrange.tools.localcluster import LocalCluster


def until(condition):
    while not condition():
        time.sleep(0.1)


def serving(store):
    return {copy.node for copy in store.status() if copy.status == "serving"}


def ends_as_drained(node):
    until(lambda: not node.is_running)
    return node._process.returncode == 0 and node.log.read_text().endswith("--rejoin to bring it back.\n")


@pytest.mark.timeout(400)
def test_a_dead_node_is_replaced_and_comes_back_and_a_drained_one_stays_out(nats_server, tmp_path):
    with LocalCluster(tmp_path, 2, 4, ("--dead-after", 4)) as cluster, cluster.connect() as store:
        table, node = store.tenant("acme").table("t"), cluster.nodes["node-0"]
        table.put(b"k", b"v")
        node.freeze()
        until(lambda: store.nodes()["node-0"] == "absent" and len(serving(store)) == 3)
        # A client of version 0.1.0 would rewrite the map too, without knowing of the absence.
        change_map(Registry(store._link), lambda now: now._replace(nodes=now.nodes[::-1]))
        node.thaw()
        until(lambda: store.nodes()["node-0"] == "up")
        cluster.settle()

        # This is all that a drain of version 0.1.0 does.
        change_map(Registry(store._link), lambda now: now.on(set(now.nodes) - {"node-0"}))
        assert ends_as_drained(node)
        shutil.rmtree(tmp_path / "node-0")
        node.start()
        assert ends_as_drained(node) and store.nodes()["node-0"] == "drained"

        before = store._map()
        refused = engine("shard", "drain", cluster.address, "node-1")
        assert refused.status == 1 and "of 3 live copies" in refused.err and store._map() == before
        cluster._node_options += ("--rejoin",)
        cluster.add_node("node-0")
        cluster.settle()

        # One successor dies in mid-drain, and no other node is there to take its place.
        with suppress(keyrange.UnavailableError):
            store.drain("node-1", 0)
        cluster.nodes["node-2"].kill()
        cluster.nodes["node-1"].kill()
        cluster.nodes["node-1"].start()
        with pytest.raises(keyrange.UnavailableError, match=r"still moving.*down or failing"):
            store.drain("node-1", 0.1)
        assert engine("shard", "drain", cluster.address, "node-1", "--force", "--timeout", 100).status == 0
        assert ends_as_drained(cluster.nodes["node-1"]) and table[b"k"] == b"v"
        status = engine("shard", "status", cluster.address)
        assert status.status == 1 and "Fewer than three copies serve 2 shards" in status.out
        assert "node-1 is drained" in status.out and "node-2 does not answer" in status.out
        health = store.health()
        assert health.serving and [str(each) for each in health.problems] == ["node node-2 does not answer"]

        for server in cluster.servers:
            server.kill()
        until(lambda: not store.health().serving)


@pytest.mark.timeout(400)
def test_a_copy_that_differs_is_named_and_answers_nobody_until_it_is_replaced(nats_server, tmp_path):
    def differing():
        return {copy.node: copy.differences for copy in store.status() if copy.differences}

    def restart_after(change):
        node.close()
        change()
        node.start()

    def tamper():
        with keyrange.open(folder) as copy:
            copy.tenant("acme").table("t").put(b"k", b"wrong")

    with LocalCluster(tmp_path, 1) as cluster, cluster.connect() as store:
        node, folder = cluster.nodes["node-2"], cluster.folder / "node-2" / "shard-000"
        for tenant in "acme", "other":
            store.tenant(tenant).table("t").put(b"k", b"right")
        cluster.settle()
        restart_after(tamper)
        until(lambda: len(serving(store)) == 2 and differing() == {"node-2": ("acme",)})
        status = engine("shard", "status", cluster.address)
        assert status.status == 1 and "Shard 0 on node-2 differs from the other copies in tenant 'acme'" in status.out
        assert f"remove {folder}" in status.out
        listed = json.loads(engine("shard", "status", cluster.address, "--json").out)["replicas"]
        assert [copy["differences"] for copy in listed] == [[], [], ["acme"]]
        assert store.health().counts == {"damage": 1}
        assert pickle.loads(pickle.dumps(store.status()[2])).differences == ("acme",)

        # With the others away, only its own note can tell it.
        others = cluster.nodes["node-0"], cluster.nodes["node-1"]
        assert {store.tenant("acme").table("t")[b"k"] for _ in range(30)} == {b"right"}
        for each in others:
            each.kill()
        restart_after(lambda: None)
        until(lambda: store.status()[2].lag == 0)
        assert differing() == {"node-2": ("acme",)} and not store.health().serving
        for each in others:
            each.start()
        restart_after(lambda: shutil.rmtree(folder))
        cluster.settle()
        assert engine("shard", "status", cluster.address).status == 0


def test_a_duty_that_fails_does_not_end_its_node(shared_cluster, tmp_path, monkeypatch, caplog):
    def fail(*_):
        rounds.append(None)
        raise ZeroDivisionError("a bug") if len(rounds) < 3 else KeyboardInterrupt

    rounds = []
    monkeypatch.setattr(JobStepping, "round", fail)
    with pytest.raises(KeyboardInterrupt):
        keyrange.run_node(tmp_path, shared_cluster.address, name="only", shards=1, cluster="duties")
    assert caplog.text.count("JobStepping: a bug") == 1


def test_a_sound_cluster_is_healthy(connected):
    before = connected.metrics()
    health = connected.health()
    assert health.ok and health.serving and connected.nodes() == {f"node-{n}": "up" for n in range(3)}
    assert connected.metrics()["nats_messages_sent"] > before["nats_messages_sent"]
