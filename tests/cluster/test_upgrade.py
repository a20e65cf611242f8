"""A rolling upgrade from the release, with its real nodes and clients, while none of their calls may fail."""

import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, suppress

import pytest
import release_client
from release import BUILD, released_python
from release_client import ALLOWED_RECORDS, QUEUED, one_tenant_a_shard
from stores import contents

import keyrange
from keyrange.tools.localcluster import LocalCluster
from keyrange.tools.servers import ENGINE, Server

SHARDS, NODES = 2, ["node-0", "node-1", "node-2"]
CHECKPOINT_MIB = 1
# How long anything that must happen is waited for. It is only there to end a failing run.
PATIENCE = 120


class Clients:
    """Processes of release_client.py, by name."""

    def __init__(self, cluster, held):
        self._cluster, self._held, self._running = cluster, held, {}

    def start(self, name, python):
        command = [*python, release_client.__file__, "run", self._cluster.address, name]
        self._running[name] = Server(command, self._cluster.folder / f"{name}.log")
        self._held.callback(self._running[name].kill)

    def _output(self, name):
        return self._running[name].log.read_text().partition("\n")

    def is_released(self, name):
        return self._output(name)[0].startswith(str(BUILD))

    def rounds(self):
        return {name: self._output(name)[2].count(".") for name in self._running}

    def go_on_until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while True:
            for name, client in self._running.items():
                assert client.is_running, f"the client {name} has failed: {client.log.read_text()}"
            if condition():
                return
            assert time.monotonic() < deadline, f"it never happened; see {self._cluster.folder}"
            time.sleep(0.1)

    def go_on(self, rounds=3):
        before = self.rounds()
        self.go_on_until(lambda: all(done >= before[name] + rounds for name, done in self.rounds().items()))

    def stop(self):
        """Returns how many rounds each has done."""
        self.go_on()
        for client in self._running.values():
            client.close(PATIENCE)
        for name in self._running:
            assert set(self._output(name)[2]) == {"."}, self._output(name)[2]
        return self.rounds()


def not_upgraded(cluster):
    with cluster.connect(timeout=60) as store:
        return [node for node, standing in store.nodes().items() if standing != "up"]


def upgrade_has_ended(cluster):
    """A shard has a time for its writes' deadlines only once its nodes have found that no released one is left."""
    with cluster.connect(timeout=60) as store:
        return all(shard.now() for shard in store._shards)


def all_serve(cluster):
    with suppress(keyrange.UnavailableError), cluster.connect(timeout=5) as store:
        return [replica.status for replica in store.status()] == ["serving"] * SHARDS * len(NODES)
    return False


def go_on_until_trimmed(cluster, clients):
    """Until each stream has lost every message that it holds now, and the next one."""

    def is_trimmed(shard):
        if (stream := cluster.stream_of(shard)) is None:
            return False
        if stream.state.first_seq > ends.setdefault(shard, stream.state.last_seq) + 1:
            return True
        # It fits one message and its source version is stale, so the stream grows and the store does not.
        notes[shard].put("early-0", {"ballast": bytes(400_000)}, source_version=1)
        return False

    with cluster.connect(timeout=60) as store:
        ends, tenants = {}, one_tenant_a_shard(store)
        notes = {store.shard_of(name): store.tenant(name).collection("notes") for name in tenants}
        clients.go_on_until(lambda: sum(map(is_trimmed, range(SHARDS))) == SHARDS)


def replace(cluster, clients, node):
    """Starts today's code on the folder of a node that has ended. Returns whether it needed a checkpoint."""
    cluster.add_node(node)
    clients.go_on_until(lambda: all_serve(cluster))
    clients.go_on()
    return "restores itself" in cluster.nodes[node].log.read_text()


def everything_in(store):
    records = {
        (name, collection): dict(store.tenant(name).collection(collection).scan())
        for name in store.tenants()
        for collection in store.tenant(name).collections()
        if name != "wide"
    }
    # Only the layout shows the parts of the spread collection. Indexes are left out, as each copy packs its own.
    sizes = {(each.tenant, each.table): each.rows for each in store.layout() if each.table == "$notes/records"}
    return contents(store), records, sizes, {name: store.tenant(name).quota() for name in store.tenants()}


def check_what_the_clients_wrote(store, rounds):
    ids = {f"{client}-{number}" for client, done in rounds.items() for number in range(done)}
    assert {id for id, _ in store.tenant("wide").collection("notes").scan()} == ids
    for tenant in map(store.tenant, one_tenant_a_shard(store)):
        assert {id for id, _ in tenant.collection("notes").scan()} == ids
        assert {key.decode() for key in tenant.table("rows")} == ids
        assert {client: QUEUED - len(tenant.table(f"queue of {client}")) for client in rounds} == rounds
    for client, done in rounds.items():
        kept = {int(id) for id, _ in store.tenant(f"small {client}").collection("notes").scan()}
        assert kept == set(range(done - ALLOWED_RECORDS, done))


def check_that_the_copies_are_equal(cluster):
    for shard in range(SHARDS):
        copies = []
        for node in NODES:
            with keyrange.open(cluster.folder / node / f"shard-{shard:03}", readonly=True) as copy:
                assert copy.verify().problems == []
                copies.append(everything_in(copy))
        assert copies[0][0] and copies[0] == copies[1] == copies[2]


def use_what_is_new(store):
    counters = store.tenant("new").table("counters", keys="str", values="msgpack")
    assert [counters.increment("visits") for _ in range(3)] == [1, 2, 3]
    secret = store.create_access_key("new", readonly=True)
    keyed = store.authenticate(secret).table("counters")
    assert keyed["visits"] == 3
    with pytest.raises(keyrange.ReadOnlyError):
        keyed.increment("visits")
    store.revoke_access_key(secret)
    with pytest.raises(keyrange.NotFoundError):
        store.authenticate(secret)


@pytest.mark.timeout(900)
def test_nodes_are_replaced_one_at_a_time_under_released_and_new_clients(nats_server, tmp_path):
    released, today = released_python(), [sys.executable, "-P"]
    with LocalCluster(tmp_path, SHARDS, 0, ("--snapshot-mib", CHECKPOINT_MIB)) as cluster, ExitStack() as held:
        for node in NODES:
            cluster.add_node(node, [*released, *ENGINE[1:]])
        cluster.settle()
        create = [*released, release_client.__file__, "create", cluster.address, "early", "modern", "late"]
        subprocess.run(create, check=True)
        clients = Clients(cluster, held)
        clients.start("early", released)
        clients.start("modern", today)
        clients.go_on()
        assert clients.is_released("early") and not clients.is_released("modern")

        # The first is away for so long that it has to start from a checkpoint of the release.
        cluster.nodes["node-0"].close()
        go_on_until_trimmed(cluster, clients)
        assert replace(cluster, clients, "node-0")
        clients.go_on_until(lambda: not_upgraded(cluster) == ["node-1", "node-2"])
        # Checkpoints and trims must go on while both kinds of node hold a shard.
        go_on_until_trimmed(cluster, clients)
        # The others go on from what the release left in their folders, after a crash and after a clean end.
        for node, end in ("node-1", Server.kill), ("node-2", Server.close):
            assert not upgrade_has_ended(cluster)
            end(cluster.nodes[node])
            clients.go_on()
            assert not replace(cluster, clients, node)

        clients.go_on_until(lambda: not_upgraded(cluster) == [] and upgrade_has_ended(cluster))
        with cluster.connect(timeout=60) as store:
            use_what_is_new(store)
        clients.start("late", released)
        go_on_until_trimmed(cluster, clients)
        cluster.nodes["node-1"].kill()
        shutil.rmtree(tmp_path / "node-1")
        assert replace(cluster, clients, "node-1")

        rounds = clients.stop()
        cluster.settle()
        with cluster.connect(timeout=60) as store:
            store.catch_up()
            check_what_the_clients_wrote(store, rounds)
        check_that_the_copies_are_equal(cluster)
