"""A cluster and its clients, each process on a host of its own, and what a fault needs to know about them."""

import json
import math
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

from networks import best_network
from scale import rounds

import keyrange
from keyrange.tools.localcluster import LocalCluster
from keyrange.tools.servers import Server

from . import workload
from .checks import stalled
from .history import Call, Contents, History, Window
from .workload import Tables

SHARDS = 2
SERVERS, NODES, CLIENTS = ([f"{kind}-{number}" for number in range(3)] for kind in ("nats", "node", "client"))
# Two clients give up during most faults, and so leave outcomes unknown. The third retries through them.
HASTY, PATIENT = CLIENTS[:2], CLIENTS[2]
HASTY_TIMEOUT, PATIENT_TIMEOUT = 3, 60
QUEUED = rounds(10_000, 100_000)
CHECKPOINT_MIB = 0.25
# A refused write of this size is one message and leaves nothing in the store. A store that grew would have fewer and
# larger checkpoints, and the run would spend its time on them.
TRIM_BALLAST = workload.MAX_PAYLOAD * 3 // 8
# How long anything that must happen is waited for. It is only there to end a failing run.
PATIENCE = 180


class Stuck(Exception):
    """The run cannot go on. What was recorded until then is still checked."""


class NetworkedCluster(LocalCluster):
    def __init__(self, folder, network):
        self._network = network
        settings = {"max_payload": workload.MAX_PAYLOAD, "cluster": network.route_settings()}
        super().__init__(folder, SHARDS, len(NODES), ("--snapshot-mib", CHECKPOINT_MIB), settings)

    def _listens_on(self, host):
        return self._network.listens_on(host)

    def _url(self, source, target, port):
        return "nats://{}:{}".format(*self._network.address(source, target, port))

    def _address_for(self, host):
        return ",".join(self.urls_for(host))

    def _command_on(self, host, command):
        return self._network.command_on(host, command)


def contents_of(tenant):
    tables = Tables(tenant)
    log, recent, records = dict(tables.log.scan()), dict(tables.recent.scan()), dict(tables.records.scan())
    return Contents(tables.counter.get("n", 0), log, QUEUED - len(tables.queue), recent, set(records))


class Scene:
    """The test's own thread is on the host "operator" meanwhile, which no fault cuts off."""

    def __init__(self, folder, seed):
        self.folder, self.chance, self._seed = folder, random.Random(seed), seed
        self._began, self._calls, self._windows, self._records = time.monotonic(), {}, [], []
        # The hosts whose process a fault has ended.
        self.down = set()

    def __enter__(self):
        with ExitStack() as held:
            self.network = held.enter_context(closing(best_network(["operator", *SERVERS, *NODES, *CLIENTS])))
            held.enter_context(self.network.inside("operator"))
            self.cluster = held.enter_context(NetworkedCluster(self.folder, self.network))
            self.processes = dict(zip(SERVERS, self.cluster.servers, strict=True)) | self.cluster.nodes
            with self.cluster.connect() as store:
                names = [f"tenant-{number}" for number in range(50)]
                self.tenants = [next(each for each in names if store.shard_of(each) == n) for n in range(SHARDS)]
                for tenant in self.tenants:
                    Tables.create(store.tenant(tenant), QUEUED)
            for number, client in enumerate(CLIENTS):
                self._start_client(held, number, client)
            self._held = held.pop_all()
        return self

    def __exit__(self, *_):
        self._held.close()

    def _start_client(self, held, number, client):
        path, urls = self.folder / f"{client}.jsonl", self.cluster.urls_for(client)
        path.touch()
        self._records.append(held.enter_context(path.open("rb")))
        timeout = PATIENT_TIMEOUT if client == PATIENT else HASTY_TIMEOUT
        # Each starts on another server, so that whichever is harmed has a client.
        arguments = path, client, self._seed, timeout, ",".join(urls[number:] + urls[:number]), *self.tenants
        command = self.network.command_on(client, [sys.executable, "-P", workload.__file__, *arguments])
        self.processes[client] = Server(command, self.folder / f"{client}.log")
        held.callback(self.processes[client].kill)

    def say(self, text):
        """pytest shows this after a failure. The second time is the one that the calls have."""
        print(
            f"{time.monotonic() - self._began:6.1f} s, {time.strftime('%T')}, {time.monotonic():.3f}: {text}",
            flush=True,
        )

    def calls(self, since=-math.inf):
        """Those that the clients have begun since then."""
        for record in self._records:
            while (line := record.readline()).endswith(b"\n"):
                fields = json.loads(line)
                begun = self._calls.get(fields["id"])
                self._calls[fields["id"]] = begun._replace(**fields) if begun else Call(**fields)
            record.seek(-len(line), 1)
        return [call for call in self._calls.values() if call.start >= since]

    def wait_until(self, condition, what):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            for host, process in self.processes.items():
                if not (process.is_running or host in self.down):
                    raise Stuck(f"{host} has exited: {process.log.read_text(errors='replace')[-1000:]}")
            if time.monotonic() > deadline:
                raise Stuck(f"waited {PATIENCE} s until {what}")
            time.sleep(0.1)

    def expect_progress(self, name, clients=CLIENTS):
        """Waits until each of the clients has written to every shard and read from it."""
        window = Window(name, clients, time.monotonic(), math.inf)
        try:
            self.wait_until(
                lambda: not stalled(self.calls(window.start), self.tenants, window), f"calls succeed {name}"
            )
        finally:
            self._windows.append(window._replace(end=time.monotonic()))
        self.say(f"calls succeed {name}")

    def expect_serving(self, nodes=NODES, lag=math.inf):
        """Waits until the nodes serve every shard, at most `lag` messages behind."""

        def serve():
            with suppress(keyrange.UnavailableError), self.cluster.connect(timeout=2) as store:
                statuses[:] = (each for each in store.status() if each.node in nodes)
                sound = [each for each in statuses if each.status == "serving" and each.lag is not None]
                return sum(each.lag <= lag for each in sound) == SHARDS * len(nodes)
            return False

        statuses = []
        try:
            self.wait_until(serve, f"{', '.join(nodes)} serve")
        except Stuck as stuck:
            raise Stuck(f"{stuck}: {statuses}") from None

    def leader(self):
        """The server that leads a shard's stream; or any, if other faults have left the streams without one."""
        for shard in range(SHARDS):
            if (stream := self.cluster.stream_of(shard)) and stream.cluster.leader:
                return stream.cluster.leader
        return self.chance.choice(SERVERS)

    def expect_whole_streams(self):
        """Waits until each server has caught up, since the loss of another would stop the stream until then."""

        def is_whole(shard):
            stream = self.cluster.stream_of(shard)
            followers = (stream.cluster.replicas or []) if stream and stream.cluster.leader else []
            return sum(bool(each.current) for each in followers) == len(SERVERS) - 1

        for shard in range(SHARDS):
            self.wait_until(lambda shard=shard: is_whole(shard), f"every server has stream {shard}")

    def trim(self):
        """Writes until each stream has lost every message that it holds now, and the next one."""

        def is_trimmed(shard):
            if (stream := self.cluster.stream_of(shard)) is None:
                return False
            if stream.state.first_seq > ends.setdefault(shard, stream.state.last_seq) + 1:
                return True
            with suppress(keyrange.UnavailableError):
                list(threads.map(lambda _: ballast[shard].compare_and_set(b"", bytes(TRIM_BALLAST), b""), range(16)))
            return False

        ends = {}
        with self.cluster.connect() as store, ThreadPoolExecutor(16) as threads:
            ballast = [store.tenant(tenant).table("ballast") for tenant in self.tenants]
            self.wait_until(lambda: sum(map(is_trimmed, range(SHARDS))) == SHARDS, "the streams are trimmed")
        self.say("the streams are trimmed")

    def finish(self):
        """Ends the clients, and returns the history. No fault may be in force."""
        for client in CLIENTS:
            self.down.add(client)
            self.processes[client].close(3 * PATIENT_TIMEOUT)
        with suppress(Stuck):  # The copies then differ, and that is reported with whatever else is wrong.
            self.expect_serving(lag=0)
        with self.cluster.connect() as store:
            store.catch_up()
            final = {tenant: contents_of(store.tenant(tenant)) for tenant in self.tenants}
        copies = {tenant: {} for tenant in self.tenants}
        for shard, tenant in enumerate(self.tenants):
            for folder in self.folder.glob(f"node-*/shard-{shard:03}"):
                with keyrange.open(folder, readonly=True) as copy:
                    assert copy.verify().problems == [], folder
                    copies[tenant][folder.parent.name] = contents_of(copy.tenant(tenant))
        return History(self.calls(), final, copies, self._windows)
