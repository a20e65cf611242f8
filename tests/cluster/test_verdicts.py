"""No write may stop a shard, and none that a replica has applied may be given up."""

import resource
import shutil
from types import SimpleNamespace

import pytest

import keyrange
from keyrange import Column
from keyrange.cluster.node import verdicts
from keyrange.cluster.node.state import DivergedError
from keyrange.cluster.nodemap import NodeMap
from keyrange.tools.localcluster import LocalCluster


@pytest.fixture
def replicas(monkeypatch):
    class Bucket(dict):
        def get(self, key):
            return super().get(key), 0

        def change(self, key, edit):
            self[key] = edit(self.get(key)[0])
            return self.get(key)

    monkeypatch.setattr(verdicts, "read_map", lambda *_: (NodeMap("", list("abcd"), [list("abc")]), 0))
    bucket = Bucket()
    return SimpleNamespace(**{node: verdicts.Verdicts(None, bucket, 0, node) for node in "abcd"})


def test_a_majority_of_the_holders_gives_a_write_up_for_all(replicas):
    for voter in replicas.a, replicas.a, replicas.d:
        voter.vote_against(7, needs_all=False)
        assert not voter.is_decided(7)
    replicas.b.vote_against(7, needs_all=False)
    assert replicas.b.is_given_up(7)
    with pytest.raises(DivergedError):
        replicas.c.confirm(7)


def test_a_confirmed_write_is_never_given_up(replicas):
    replicas.a.vote_against(7, needs_all=False)
    replicas.c.confirm(9)
    replicas.b.vote_against(7, needs_all=False)
    assert replicas.b.is_decided(7) and not replicas.b.is_given_up(7)


def test_all_holders_have_to_vote_against_a_write_that_one_may_have_acknowledged(replicas):
    outcomes = []
    for voter in replicas.a, replicas.b, replicas.c:
        voter.vote_against(7, needs_all=True)
        outcomes.append(voter.is_given_up(7))
    assert outcomes == [False, False, True]


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="it limits a running node's memory, which needs Linux")
def test_a_write_that_the_nodes_have_no_memory_for_does_not_stop_the_shard(nats_server, tmp_path):
    def limit(name):
        with open(f"/proc/{cluster.nodes[name].pid}/status") as status:
            used = next(int(line.split()[1]) << 10 for line in status if line.startswith("VmData"))
        resource.prlimit(cluster.nodes[name].pid, resource.RLIMIT_DATA, (used + (200 << 20), resource.RLIM_INFINITY))

    with LocalCluster(tmp_path, 1) as cluster, cluster.connect(timeout=60) as store:
        notes = store.tenant("acme").create_collection("notes", [Column("note", "text")])
        notes.put_many((str(number), {}) for number in range(10_000))
        for name in cluster.nodes:
            limit(name)
        for _ in range(2):
            with pytest.raises(keyrange.InvalidInputError, match="more memory"):
                notes.update_where({}, {"note": "x" * 25_000})
            store.tenant("other").table("t").put(b"k", b"v")
        # Nor does an answer that is larger than their memory harm them.
        (large := store.tenant("acme").table("large")).put(b"k", bytes(100_000))
        assert len(large.get_many([b"k"] * 2500)) == 2500

        # This node has the memory for it, and must pass it over like the others.
        cluster.nodes["node-0"].kill()
        shutil.rmtree(tmp_path / "node-0")
        cluster.nodes["node-0"].start()
        cluster.settle()
        with keyrange.open(tmp_path / "node-0" / "shard-000", readonly=True) as copy:
            assert copy.tenant("acme").collection("notes").get("0") == {"note": None}
            assert copy.tenant("other").table("t")[b"k"] == b"v"
