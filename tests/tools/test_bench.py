import asyncio
import itertools
import os
import shutil
import sys
import threading
from contextlib import closing
from functools import partial

import pytest
from children import eventually
from commandline import engine

import keyrange
from keyrange.cluster.loopthread import LoopThread
from keyrange.tools.bench.caches import compression
from keyrange.tools.bench.caches.rivals import DiskCache, KeyrangeCache, RedisCache
from keyrange.tools.bench.datasets import Dataset, random_rows
from keyrange.tools.bench.engines.contender import Contender
from keyrange.tools.bench.engines.leveldb import LevelDb
from keyrange.tools.bench.engines.lineup import Workload, lined_up
from keyrange.tools.bench.engines.lmdb import Lmdb
from keyrange.tools.bench.engines.ours import Keyrange
from keyrange.tools.bench.engines.peer import CACHE
from keyrange.tools.bench.engines.redis import RedisServer
from keyrange.tools.bench.engines.rocksdb import RocksDb
from keyrange.tools.bench.engines.sqlite import Sqlite
from keyrange.tools.bench.plan import FULL_ROWS, Plan
from keyrange.tools.bench.results import Race, as_chart, as_markdown, compared_once, with_spread
from keyrange.tools.bench.rounds import Contest, duel, play_together
from keyrange.tools.bench.service import neighbours
from keyrange.tools.bench.spread import Spread, Tally, median_spread
from keyrange.tools.bench.timing import DisagreementError, drain, is_keyrange_busy
from keyrange.tools.bench.volumes import large, stalls, subjects

SMALL = "--rows", 2000, "--rounds", 1, "--shape", "user"
ENGINES = {"keyrange", "LMDB", "RocksDB", "LevelDB", "SQLite"}
CACHES = {"keyrange", "diskcache"} | ({"Redis"} if shutil.which("redis-server") else set())
RELEASED_RACE_KEYS = {
    "work",
    "shape",
    "medians",
    "p99s",
    "target",
    "tail_target",
    "fastest_peer",
    "ratio",
    "tail_ratio",
}
RELEASED_FIGURE_KEYS = {"name", "value", "unit", "detail", "at_most", "at_least"}


def plan_of(folder=None, rounds=5, rows=FULL_ROWS):
    return Plan(folder, rows, rounds, (), ())


def repeating(*values):
    return partial(next, itertools.cycle(values))


@pytest.mark.timeout(600)
def test_every_suite_runs_and_cleans_up(tmp_path):
    results = engine("bench", *SMALL, "--folder", tmp_path, "--chart", tmp_path / "chart.svg", "--json").json["results"]
    races = {result["work"]: result for result in results if "work" in result}
    figures = {result["name"]: result["value"] for result in results if "name" in result}
    for work, engines in {
        "Random get": ENGINES,
        "Random get, after writes": ENGINES,
        "The first 20 gets after opening": ENGINES,
        "`tenant(x).table(y).get(k)`, 50 tenants": ENGINES,
        "`tenant(x).collection(y).get(id)`": {"keyrange", "SQLite"},
        "Creating a tenant with 10 rows": ENGINES,
        "Snapshot and get": ENGINES,
        "Transaction of 2 gets and 2 puts": {"keyrange", "LMDB", "SQLite"},
        "Updating an unindexed column": {"keyrange", "SQLite"},
        "Synced puts from 32 threads, a put": ENGINES - {"SQLite"},
        "Worst stall of that writer, flat out": {"keyrange", "RocksDB"},
        "Scan of 10 after 2,000 such writes": ENGINES,
        "Scan of 100, nine rows in ten deleted, still in the log": ENGINES,
        "Put of 1 MiB until on disk, CPU time": ENGINES - {"SQLite"},
        "Put with a ttl": CACHES,
        "Get with a ttl": CACHES,
        "Put while rows expire": CACHES,
        "Increment with a ttl": CACHES,
        "Random get, whole rows, block cache of 1,024 MiB": {"keyrange", "RocksDB lz4"},
        "Random get, whole rows, block cache of 32 MiB": {"keyrange", "RocksDB lz4, default cache"},
    }.items():
        assert set(races[work]["medians"]) == engines, work
    assert all(race["spread"]["low"] <= race["ratio"] <= race["spread"]["high"] for race in races.values())
    assert all(
        result.keys() >= (RELEASED_RACE_KEYS if "work" in result else RELEASED_FIGURE_KEYS) for result in results
    )
    assert all(result["met"] is None for result in results)
    assert figures.keys() >= {
        "A held handle's first get after a neighbour's flush ÷ a usual get",
        "Memory held after a get from each of 200 tenants",
        "Put under a size quota, with 3 tables ÷ a plain put",
        "A 200-record job beside another tenant's constant writer ÷ alone",
        "Put with a ttl: diskcache ÷ keyrange",
        "`increment` ÷ a put, with a ttl",
        "`append` ÷ a put of the next key",
        "Size on disk ÷ raw bytes, without `alternatenames`, put singly and compacted",
        "Compressed put ÷ a plain put, whole rows, once trained",
        "Put of 1,000 bytes with a history ÷ without",
        "Changes of 100 bytes read from the feed",
        "From another process's put to a waiting reader, p99",
        "Importing a row of CSV ÷ inserting it into SQLite",
        "Sent after one put, folder",
        "Sent ÷ written by the store, batches of 100, flat out, folder",
        "From a write to its search on a standby, p99, alone, folder",
    }
    assert figures["Write amplification"] > 1
    assert not any("descriptors" in name for name in figures)
    assert [path.name for path in tmp_path.iterdir()] == ["chart.svg"]
    assert "Random get" in (tmp_path / "chart.svg").read_text()


def test_the_large_table_runs_when_named_and_cleans_up(tmp_path):
    results = engine("bench", "volumes", "--part", "large", *SMALL, "--folder", tmp_path, "--json").json["results"]
    (memory,) = (result for result in results if "256 descriptors" in result["name"])
    assert memory["value"] > 0 and "RocksDB" in memory["detail"]
    assert not list(tmp_path.iterdir())
    assert engine("bench", "scale", "--part", "large").status == 2


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the server's memory as Linux gives it")
def test_a_neighbour_is_measured_beside_a_noise_that_is_answered(tmp_path):
    (figure,) = neighbours.run(plan_of(tmp_path, rounds=1, rows=100_000), ["a flood with a wrong key"])
    assert figure.value > 0 and "× 401" in figure.detail and "worker 0 MB" not in figure.detail


def test_parts_choose_their_suites(tmp_path):
    results = engine("bench", "--part", "real", "--part", "threads", *SMALL, "--folder", tmp_path, "--json").json
    works = {(result["shape"], result["work"]) for result in results["results"] if "work" in result}
    assert {shape for shape, _ in works} == {"real places", "requests"}
    assert [work for shape, work in works if shape == "requests"] == ["Synced puts from 32 threads, a put"]


def test_the_compactor_is_stopped_even_if_another_has_done_its_work(tmp_path, monkeypatch):
    class StoppedError(Exception):
        pass

    overtaken = iter([True] * 3)

    def stop(*_):
        raise StoppedError

    def compact_after_another(store, progress, real=keyrange.Store.compact):
        if next(overtaken, False):
            real(store)
        real(store, progress=progress)

    monkeypatch.setattr(keyrange.Store, "compact", compact_after_another)
    monkeypatch.setattr(stalls.os, "kill", stop)
    with pytest.raises(StoppedError):
        stalls._stop_while_compacting(tmp_path / "store")


def test_a_lost_overwrite_stops_the_large_run(tmp_path, monkeypatch):
    monkeypatch.setattr(subjects.Keyrange, "put_many", lambda *_: None)
    with pytest.raises(DisagreementError):
        large.live_through(subjects.Keyrange(tmp_path / "store", 1 << 16), 1000)


@pytest.mark.parametrize(("part", "method"), [("reads", "scans_up"), ("changes", "puts"), ("deletes", "delete")])
def test_a_peer_that_skips_work_stops_the_run(tmp_path, monkeypatch, part, method):
    monkeypatch.setattr(Sqlite, method, lambda *_: iter([]))
    outcome = engine("bench", "--part", part, *SMALL, "--folder", tmp_path)
    assert outcome.status == 1 and "SQLite answered differently" in outcome.err


@pytest.mark.skipif("Redis" not in CACHES, reason="redis-server is not on the PATH")
def test_redis_shares_a_core_only_during_its_own_loops(tmp_path, monkeypatch):
    monkeypatch.setattr(RedisServer, "is_quicker_on_one_core", lambda _: True)
    cores = os.sched_getaffinity(0)
    with closing(RedisCache(tmp_path / "redis", 60, False)) as redis:
        assert [os.sched_getaffinity(0) for _ in redis.puts([(b"k", b"v")])] == [{min(cores)}]
        assert os.sched_getaffinity(0) == cores


def puts_that_never_expire(cache, rows):
    return (cache._cache.set(key, value) for key, value in rows)


def feed_without_its_first_change(tenant, *arguments, real=keyrange.Tenant.changes):
    return itertools.islice(real(tenant, *arguments), 1, None)


@pytest.mark.parametrize(
    ("part", "owner", "method", "fault", "message"),
    [
        ("expiry", DiskCache, "puts", lambda *_: iter([]), "puts with a ttl: diskcache gave wrong"),
        ("expiry", DiskCache, "puts", puts_that_never_expire, "expired rows: diskcache gave wrong"),
        ("expiry", DiskCache, "tend", lambda _: None, "diskcache has not deleted"),
        ("expiry", KeyrangeCache, "reclaim", lambda _: None, "keyrange has not deleted"),
        ("atomics", DiskCache, "increments", DiskCache.gets, "Increment without a ttl: diskcache gave wrong"),
        ("history", keyrange.Tenant, "changes", feed_without_its_first_change, "the feed: keyrange gave wrong"),
    ],
)
def test_a_cache_that_skips_work_stops_the_run(tmp_path, monkeypatch, part, owner, method, fault, message):
    monkeypatch.setattr(owner, method, fault)
    outcome = engine("bench", "--part", part, *SMALL, "--folder", tmp_path)
    assert outcome.status == 1 and message in outcome.err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("kind", "message"), [(Keyrange, "keyrange gave wrong"), (RocksDb, "answered differently")])
def test_no_size_is_reported_for_rows_that_were_lost(tmp_path, monkeypatch, kind, message):
    monkeypatch.setattr(compression, "_datasets", lambda _: [("random", list(random_rows(50, 0)))])
    monkeypatch.setattr(kind, "puts", lambda contender, rows, real=kind.puts: real(contender, rows[1:]))
    outcome = engine("bench", "--part", "compression", *SMALL, "--folder", tmp_path)
    assert outcome.status == 1 and message in outcome.err


def test_a_missing_redis_is_named_and_left_out(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    results = engine("bench", "--part", "expiry", *SMALL, "--folder", tmp_path, "--json").json["results"]
    assert results[0]["name"] == f"{RedisCache.name} is missing"
    assert set(results[1]["medians"]) == {"keyrange", "diskcache"}


def test_rocksdb_keeps_its_block_cache_when_reopened(tmp_path):
    with closing(RocksDb(tmp_path / "engine")) as contender:
        contender.start_empty()
        contender.reopen()
        assert contender.db.property_int_value("rocksdb.block-cache-capacity") == CACHE


def test_readying_lmdb_for_writes_changes_no_row(tmp_path):
    with lined_up(plan_of(tmp_path), "keys", [Lmdb]) as lineup:
        lineup.load([sorted(random_rows(1000, 0))])
        lineup.engines[1].expect_writes()
        lineup.compare_contents()


def test_scans_start_far_enough_from_a_tenants_ends():
    data = Dataset("user", 2000, 5)
    for tenant, key in data.any_rows(500, margin=100) + data.popular_rows(500, margin=100):
        assert sum(other >= key for other, _ in data.tenants[tenant]) >= 100
    for tenant, key in data.any_rows(500, margin=-100):
        assert sum(other < key for other, _ in data.tenants[tenant]) >= 100


def test_the_ratio_is_to_the_fastest_peer_and_paired_by_round():
    rounds = [{"keyrange": 2 * pace, "slow": 9 * pace, "fast": 2.5 * pace, "cKDTree": 1} for pace in (1, 4, 2)]
    race = Race.of("get", "keys", Tally(rounds))
    assert (race.fastest_peer, race.ratio) == ("fast", Spread(1.25, 1.25, 1.25, 3))


def test_totals_count_the_round_that_a_median_leaves_out():
    rounds = [{"keyrange": time, "peer": 2} for time in (1, 1, 1, 1, 16)]
    assert Tally(rounds).ratio("peer", "keyrange").value == 2
    assert Tally(rounds, totals=True).ratio("peer", "keyrange").value == 0.5


def test_a_spread_starts_as_the_whole_range_and_narrows_with_rounds():
    assert median_spread([3, 1, 2, 5, 4]) == Spread(3, 1, 5, 5)
    assert median_spread([3, 1, 2, 5, 4] * 4) == Spread(3, 2, 4, 20)


@pytest.mark.parametrize(
    ("spread", "text", "settled"),
    [
        (Spread(1.84, 1.79, 1.9, 5), "1.84× (1.79–1.90)", True),
        (Spread(0.04, 0.035, 0.045, 5), "0.040× (0.035–0.045)", True),
        (Spread(1.2, 1.05, 1.4, 5), "1.20× (1.05–1.40)", False),
        (Spread(1.5, 0.98, 1.6, 5), "level (0.98–1.60)", False),
        (Spread(1.5, 1.5, 1.5, 1), "1.50× (one run)", True),
    ],
)
def test_a_ratio_is_shown_with_its_spread(spread, text, settled):
    assert (with_spread(spread), spread.is_settled) == (text, settled)


def test_a_level_race_is_shown_as_no_win():
    tally = Tally([{"keyrange": 1, "near": time} for time in (0.9, 1.5, 1.6)])
    results = [Race.of("get", "keys", tally, {"far": 50}), compared_once("size", 1, 2, "MB")]
    assert list(as_markdown(results)) == [
        "| keys: µs | far | keyrange | near | Ratio |",
        "| --- | --- | --- | --- | --- |",
        "| get | ~50.0 | 1.00 | 1.50 | level (0.90–1.60) |",
        "",
        "| Figure | Value | From |",
        "| --- | --- | --- |",
        "| size | 0.50× (one run) | 1.00 MB against 2.00 MB |",
        "",
    ]
    assert "level (0.90–1.60)" in as_chart(results)
    assert results[0].as_json()["spread"] == {"low": 0.9, "high": 1.6, "rounds": 3, "level": True}


def test_rounds_go_on_until_the_ratio_is_clear_or_a_limit_is_reached():
    def spread(plan, *times):
        return duel(plan, "", repeating(*times), lambda: 1.0, warm_up=False).spread

    assert spread(plan_of(), 2.0, 2.1).rounds == 5
    after_an_outlier = spread(plan_of(), 0.5, *[2.0] * 19)
    assert 5 < after_an_outlier.rounds < 20 and after_an_outlier.is_settled
    never_clear = spread(plan_of(), 0.9, 1.1)
    assert never_clear.rounds == 20 and never_clear.is_level
    without_time_to_spare = plan_of(rows=0)
    assert spread(without_time_to_spare, 0.9, 1.1).rounds == 5


def test_a_warm_up_is_not_counted():
    assert duel(plan_of(rounds=2), "", repeating(9.0, 2.0, 2.0), lambda: 1.0).spread == Spread(2, 2, 2, 2)


def test_turns_rotate_and_contests_interleave():
    order = []

    def contest(names):
        turns = {name: lambda name=name: order.append(name) or float(ord(name) ** 9) for name in names}
        return Contest(plan_of(rounds=3), turns, base=names[0])

    play_together(contest("abc"), contest("xy"))
    assert "".join(order) == "abcxy" + "bcayx" + "cabxy"


def test_only_peers_that_cannot_be_the_fastest_sit_out():
    turns = {"keyrange": lambda: 1.0, "deferring": lambda: 20.0, "steady": lambda: 9.0, "slow": lambda: 100.0}
    trial = {"keyrange": 1.0, "deferring": 2.0, "steady": 9.0, "slow": 100.0}
    (tally,) = Contest(plan_of(), turns, sidelining=True, trial=trial).play()
    race = Race.of("put", "keys", tally, trial)
    assert (race.fastest_peer, race.ratio, race.sidelined) == ("steady", Spread(9, 9, 9, 5), ("slow",))
    assert tally.of("slow") == []


def test_deferred_work_is_on_the_clock_and_over_before_the_next_turn(tmp_path, monkeypatch):
    """On a clock that only flushes and background work advance."""
    now, debts, seeds = [0.0], {"RocksDB": 0}, itertools.count()

    def flush(engine, real):
        real(engine)
        now[0] += 1

    def is_busy(engine):
        if busy := debts[engine.name] > 0:
            debts[engine.name] -= 1
            now[0] += 1
        return busy

    def puts(engine, rows):
        assert not any(debts.values()) and lineup.ours.db.stats().log_bytes == empty_log
        debts["RocksDB"] = 3 if engine.name == "RocksDB" else 0
        return engine.puts(rows)

    def draw(count):
        return [(0, *row) for row in random_rows(count, next(seeds))]

    for kind in Keyrange, RocksDb:
        monkeypatch.setattr(kind, "flush", lambda engine, real=kind.flush: flush(engine, real))
    monkeypatch.setattr(RocksDb, "is_busy", is_busy)
    monkeypatch.setattr("keyrange.tools.bench.timing.time.perf_counter", lambda: now[0])
    with lined_up(plan_of(tmp_path, rounds=2), "keys", [RocksDb]) as lineup:
        empty_log = lineup.ours.db.stats().log_bytes
        race = lineup.race(Workload("put", 100, draw, puts, writes=True, answers=False))
    # keyrange flushes in each turn. RocksDB has three seconds of work after each, and one flush for both.
    assert race.times == {"keyrange": 1e6 / 100, "RocksDB": 3.5e6 / 100}


@pytest.mark.parametrize(("kind", "tables"), [(Keyrange, "*.segment"), (RocksDb, "*.sst"), (LevelDb, "*.ldb")])
def test_finishing_leaves_the_rows_in_tables_and_no_compaction_due(tmp_path, kind: type[Contender], tables):
    with closing(kind(tmp_path / "engine")) as contender:
        contender.start_empty()
        for seed in range(12):
            drain(contender.batches([(0, list(random_rows(200, seed)))]))
            contender.finish()
            assert not contender.is_busy()
        files = [*contender.folder.glob(tables), *contender.folder.glob("*.keyfile")]
        assert len(files) < 12 and sum(path.stat().st_size for path in files) > 12 * 200 * 100
        assert not is_keyrange_busy()


def test_background_work_is_waited_for_and_a_cluster_clients_thread_is_not(store):
    link, may_end = LoopThread(), threading.Event()
    try:
        store._engine.upkeep.in_background("work", b"", may_end.wait)
        assert is_keyrange_busy()
        may_end.set()
        eventually(lambda: not is_keyrange_busy())
    finally:
        may_end.set()
        link.stop(partial(asyncio.sleep, 0))
