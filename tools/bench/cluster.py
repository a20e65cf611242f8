"""Three NATS servers, three nodes and their clients, all on this machine."""

import random
import shutil
import statistics
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.util import find_spec
from itertools import count
from threading import Timer

from keyrange import Collection, Point, Table
from keyrange.tools.bench.atlas import jittered, real_places
from keyrange.tools.bench.datasets import VALUE_SIZE
from keyrange.tools.bench.plan import Plan, say
from keyrange.tools.bench.results import (
    Figure,
    median_figure,
    missing,
    number,
)
from keyrange.tools.bench.searcher import COLUMNS, as_records
from keyrange.tools.bench.timing import each_time, once, p99
from keyrange.tools.localcluster import LocalCluster
from keyrange.tools.servers import Server

SHARDS, THREADS, BATCH = 4, 8, 100


def _latency(name: str, times: list[float]) -> Figure:
    return Figure(name, statistics.median(times) / 1000, " ms", f"the median; p99 {number(p99(times) / 1000)} ms")


def _rate(work: Callable[[int], object], calls: int) -> float:
    with ThreadPoolExecutor(THREADS) as threads:
        return calls * 1e6 / once(lambda: list(threads.map(work, range(calls))))


def run(plan: Plan) -> Iterator[Figure]:
    if shutil.which("nats-server") is None or find_spec("nats") is None:
        yield missing("NATS", 'it needs nats-server on the PATH, and pip install ".[bench]"')
        return
    say("cluster")
    rows, calls = list(jittered(real_places()["DE"], plan.rows // 20)), plan.scaled(2000, 20)
    spots = [Point(lat=row[3], lon=row[4]) for row in random.Random(0).choices(rows, k=calls)]
    with plan.scratch("cluster") as folder, LocalCluster(folder, SHARDS) as cluster, cluster.connect() as store:
        table, places = store.tenant("DE").table("rows"), store.tenant("DE").create_collection("places", COLUMNS)
        loading = once(lambda: places.load(as_records(rows)))
        cluster.settle()
        keys = [b"%d" % number for number in range(calls)]
        yield _latency("Cluster: put", each_time([(table.put, (key, bytes(VALUE_SIZE))) for key in keys]))
        yield _latency("Cluster: get", each_time([(table.get, (key,)) for key in keys]))
        yield _latency("Cluster: nearest", each_time([(partial(places.search, near=spot), ()) for spot in spots]))
        with cluster.connect() as other:
            times = _until_seen(places, other.tenant("DE").collection("places"), calls // 2)
        name, detail = "Cluster: from a put's start until another client finds it, p99", f"{len(times):,} updates"
        yield Figure(name, p99(times) / 1000, " ms", detail)

        owned = [store.tenant(str(tenant)).create_collection("places", COLUMNS) for tenant in range(THREADS)]
        records, busy = list(as_records(rows)), f"{THREADS} threads of one client"

        def put_batch(turn: int) -> None:
            start = turn * BATCH % len(records)
            owned[turn % THREADS].put_many(records[start : start + BATCH])

        yield Figure("Cluster: searches", _rate(lambda turn: places.search(near=spots[turn]), calls), " a second", busy)
        yield Figure(
            "Cluster: puts", _rate(lambda turn: owned[turn % THREADS].put(*records[turn]), calls), " a second", busy
        )
        yield Figure(f"Cluster: records in batches of {BATCH}", BATCH * _rate(put_batch, calls // 4), " a second", busy)
        yield Figure("Cluster: records in a load", len(rows) * 1e6 / loading, " a second", f"{len(rows):,} at once")
        victims: dict[str, Callable[[], Server]] = {
            "a node": lambda: cluster.nodes["node-0"],
            "the stream's leader": lambda: cluster.leader_of(store.shard_of("DE")),
        }
        for victim, choose in victims.items():
            pauses = [_longest_pause(cluster, table, choose()) for _ in range(plan.rounds)]
            detail = f"the median of {len(pauses)} kills; the worst {number(max(pauses))} s"
            yield median_figure(f"Cluster: the longest put after {victim} is killed", pauses, " s", detail)


def _until_seen(written: Collection, read: Collection, updates: int) -> list[float]:
    def update(word: str) -> None:
        written.put("watched", {"name": word})
        while not read.search(word):
            pass

    return each_time([(update, (f"version{number}",)) for number in range(updates)])


def _longest_pause(cluster: LocalCluster, table: Table, victim: Server) -> float:
    # In the middle of the writes, so that a message or an answer can be lost.
    killer, after, times = Timer(0.05, victim.kill), count(), []
    killer.start()
    while killer.is_alive() or next(after) < 20:
        times.append(once(lambda: table.put(b"k", b"")))
    victim.start()
    cluster.settle()
    return max(times) / 1e6
