"""Searches for places: keyrange beside SQLite, Redis and tantivy."""

import random
import statistics
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import Any

import keyrange
from keyrange.tools.bench.atlas import CITY, Atlas, Question, Row, jittered, jittered_world, real_places, words_of
from keyrange.tools.bench.contender import Call
from keyrange.tools.bench.plan import FULL_ROWS, Plan, say
from keyrange.tools.bench.processes import process_pool
from keyrange.tools.bench.results import OURS, Figure, Race, Result, compared, missing
from keyrange.tools.bench.searcher import KeyrangeSearcher, Plans, Searcher, as_records, record_id
from keyrange.tools.bench.searchpeers import PEERS, RedisSearcher, SqliteSearcher, is_installed
from keyrange.tools.bench.timing import DisagreementError, each_time, mean_time, medians_in_turns, once, p99

# By work: its title, and the least ratio to the fastest peer at the median and at p99.
WORKS: dict[str, tuple[str, float | None, float | None]] = {
    "nearest": ("Nearest", 2, 2),
    "radius": ("Radius", 2, 2),
    "box": ("Box", 1, None),
    "rare": ("Keyword, rare", None, None),
    "commonest": ("Keyword, commonest", None, None),
    "mixed": ("Keyword + radius + filter", 1, 2),
}
QUESTIONS, CHECKED, SECONDS_A_TURN = 2000, 150, 1.5


def run(plan: Plan) -> Iterator[Result]:
    kinds: list[type[Searcher]] = [KeyrangeSearcher, *filter(is_installed, PEERS)]
    for peer in set(PEERS) - set(kinds):
        yield missing(peer.name, 'it needs pip install ".[bench]", and Redis needs redis-server')
    real = {name: rows[:: max(1, FULL_ROWS // plan.rows)] for name, rows in real_places().items()}
    city = jittered(real_places()["US"], plan.rows // 10, CITY)
    datasets: list[tuple[str, Any]] = [
        ("real places", real if plan.rows >= FULL_ROWS else dict(islice(real.items(), plan.tenants))),
        ("jittered places", dict(islice(jittered_world(plan.rows).items(), plan.tenants))),
        ("one city", {"US": city}),
    ]
    for title, tenants in datasets:
        atlas = Atlas(title, {name: list(rows) for name, rows in tenants.items()})
        with plan.scratch("places") as folder, ExitStack() as opened:
            engines = [kind(folder / kind.name) for kind in kinds]
            yield from Searches(plan, atlas, engines, opened).run()


def _update_without_rest(folder: Path, rows: list[tuple[str, Row]], stop: Path) -> float:
    """Returns the updates a second."""
    with keyrange.open(folder) as store:
        places = {tenant: store.tenant(tenant).collection("places") for tenant, _ in rows}
        started = time.monotonic()
        for done in count():
            tenant, (id, name, population, lat, lon) = rows[done % len(rows)]
            places[tenant].put(*next(as_records([(id, name, population, lat + 1e-4 * (done % 7), lon)])))
            if done % 50 == 0 and stop.exists():
                break
    return (done + 1) / (time.monotonic() - started)


class Searches:
    def __init__(self, plan: Plan, atlas: Atlas, engines: list[Searcher], opened: ExitStack) -> None:
        self._plan, self._atlas, self._opened = plan, atlas, opened
        self._engines = {engine.name: engine for engine in engines}
        self._ours = next(engine for engine in engines if isinstance(engine, KeyrangeSearcher))
        self._sqlite = next((engine for engine in engines if isinstance(engine, SqliteSearcher)), None)
        self._questions = atlas.questions(plan.scaled(QUESTIONS, 20))

    def run(self) -> Iterator[Result]:
        is_main, is_city = self._atlas.title == "jittered places", self._atlas.title == "one city"
        yield from self._build(is_main)
        if is_city:
            self._questions = [asked._replace(word=asked.commonest_word) for asked in self._questions]
        for work in ("nearest", "radius", "mixed") if is_city else WORKS:
            say(f"{self._atlas.title}: {work}")
            race = self._race(work)
            yield race
            yield from self._other_targets(work, race)
        if is_city and self._sqlite is not None:
            plain = statistics.median(self._times(self._sqlite.plans("mixed without rings")))
            yield compared("One city: the same, SQLite without rings ÷ keyrange", plain, race.medians[OURS])
        if is_main:
            yield from self._fetching()
            yield from self._under_updates()
            yield from self._putting()

    def _build(self, has_targets: bool) -> Iterator[Result]:
        for region in self._atlas.regions.values():
            for row in region.rows:
                words_of(row[1])
        times, sizes = {}, {}
        for name, engine in self._engines.items():
            say(f"{self._atlas.title}: building {name}")
            self._opened.enter_context(closing(engine))
            times[name], sizes[name] = once(partial(engine.build, self._atlas)) / self._atlas.size, engine.size() / 1e6
            engine.prepare(self._atlas)
        yield Race("Build, a record", self._atlas.title, times, {}, None)
        if has_targets and self._sqlite is not None:
            yield compared("Build: SQLite ÷ keyrange, a record", times["SQLite"], times[OURS], at_least=1.5)
            yield compared("Size on disk ÷ SQLite's", sizes[OURS], sizes["SQLite"], "MB", at_most=1)

    def _times(self, plans: Plans) -> list[float]:
        """Of each question's quickest plan. A slow engine is given fewer questions."""
        times: list[float] = []
        end = time.monotonic() + SECONDS_A_TURN * len(plans)
        for start in range(0, len(self._questions), 100):
            some = self._questions[start : start + 100]
            by_plan = [each_time([(answer, (asked,)) for asked in some]) for answer in plans]
            times += map(min, zip(*by_plan, strict=True))
            if time.monotonic() > end:
                break
        return times

    def _check(self, work: str, asked: Question) -> None:
        region = self._atlas.regions[asked.tenant]
        costs = region.costs(work, asked)
        for name, engine in self._engines.items():
            for answer in engine.plans(work):
                if not region.agrees(costs, engine.ids(answer(asked)), engine.slack):
                    raise DisagreementError(f"{name} answered differently from brute force: {work} of {asked}")

    def _race(self, work: str) -> Race:
        for asked in self._questions[:CHECKED]:
            self._check(work, asked)
        plans = {name: found for name, engine in self._engines.items() if (found := engine.plans(work))}
        turns = [{name: self._times(each) for name, each in plans.items()} for _ in range(self._plan.rounds)]
        medians, tails = (
            {name: statistics.median(measure(turn[name]) for turn in turns) for name in plans}
            for measure in (statistics.median, p99)
        )
        title, target, tail_target = WORKS[work]
        return Race(title, self._atlas.title, medians, tails, target, tail_target)

    def _other_targets(self, work: str, race: Race) -> Iterator[Figure]:
        times, name = race.medians, f"{self._atlas.title.capitalize()}: {race.work.lower()}"
        if work == "mixed" and self._atlas.title == "one city" and "SQLite" in times:
            yield compared(f"{name}, SQLite ÷ keyrange", times["SQLite"], times[OURS], at_least=50)
        if work in ("rare", "commonest") and "SQLite" in times:
            yield compared(f"{name}, SQLite ÷ keyrange", times["SQLite"], times[OURS], at_least=2)
        if work in ("rare", "commonest") and "tantivy" in times:
            yield compared(f"{name}, keyrange ÷ tantivy", times[OURS], times["tantivy"], at_most=1.5)

    def _random_rows(self, count: int) -> list[tuple[str, Row]]:
        chance = random.Random(0)
        tenants = [asked.tenant for asked in chance.choices(self._questions, k=count)]
        return [(tenant, chance.choice(self._atlas.regions[tenant].rows)) for tenant in tenants]

    def _fetching(self) -> Iterator[Figure]:
        if isinstance(redis := self._engines.get("Redis"), RedisSearcher):
            rows = self._random_rows(self._plan.scaled(20_000, 100))
            for tenant, row in rows:
                redis.call("SET", f"{tenant}:{row[0]}", repr(row))
            ours: list[Call] = [(self._ours.places[tenant].get, (record_id(row[0]),)) for tenant, row in rows]
            theirs: list[Call] = [(redis.call, ("GET", f"{tenant}:{row[0]}")) for tenant, row in rows]
            remote, local = medians_in_turns(self._plan.rounds, partial(mean_time, theirs), partial(mean_time, ours))
            yield compared("A record by id: Redis's GET ÷ keyrange", remote, local, at_least=10)

    def _under_updates(self) -> Iterator[Figure]:
        works = list(WORKS)
        calls: list[Call] = [
            (getattr(self._ours, works[number % len(works)]), (asked,)) for number, asked in enumerate(self._questions)
        ]
        (idle,) = medians_in_turns(self._plan.rounds, partial(mean_time, calls))
        yield Figure("Searches of all six kinds in one process", 1e6 / idle, " a second", "", at_least=10_000)
        stop, log = self._ours.folder.with_name("stop"), self._ours.store.stats().log_bytes
        with process_pool(1) as pool:
            rows = self._random_rows(self._plan.scaled(100_000))
            writer = pool.submit(_update_without_rest, self._ours.folder, rows, stop)
            try:
                while self._ours.store.stats().log_bytes == log and not writer.done():
                    time.sleep(0.1)
                (busy,) = medians_in_turns(self._plan.scaled(20) * self._plan.rounds, partial(mean_time, calls))
            finally:
                stop.touch()
        name = f"Their time while another process makes {writer.result():,.0f} updates a second ÷ idle"
        yield compared(name, busy, idle, at_most=2)

    def _putting(self) -> Iterator[Race]:
        if (sqlite := self._sqlite) is None:
            return
        ids = count(10**8)

        def timed(put: Any) -> float:
            rows = self._random_rows(self._plan.scaled(1000, 20))
            return statistics.median(each_time([(put, (tenant, (next(ids), *row[1:]))) for tenant, row in rows]))

        for sync in False, True:
            sqlite.close()
            sqlite.open(sync=sync)
            with keyrange.open(self._ours.folder, sync=sync) as store:
                places = {tenant: store.tenant(tenant).collection("places") for tenant in self._atlas.regions}

                def put(tenant: str, row: Row) -> None:
                    places[tenant].put(*next(as_records([row])))  # noqa: B023

                ours, theirs = medians_in_turns(self._plan.rounds, partial(timed, put), partial(timed, sqlite.put))
            work = f"Indexed put, {'synced' if sync else 'unsynced'}"
            yield Race(work, self._atlas.title, {OURS: ours, sqlite.name: theirs}, {}, 1)
