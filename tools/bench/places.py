"""Searches for places: keyrange beside SQLite, Redis and tantivy."""

import random
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import Any

import keyrange
from keyrange.tools.bench.atlas import CITY, Atlas, Question, Row, jittered, jittered_world, real_places, words_of
from keyrange.tools.bench.plan import FULL_ROWS, Plan, say
from keyrange.tools.bench.processes import process_pool
from keyrange.tools.bench.results import (
    OTHER,
    OURS,
    Figure,
    Race,
    Result,
    compared,
    compared_once,
    median_figure,
    missing,
)
from keyrange.tools.bench.rounds import Contest, duel, paired
from keyrange.tools.bench.searcher import KeyrangeSearcher, Plans, Searcher, as_records, record_id
from keyrange.tools.bench.searchpeers import PEERS, RedisSearcher, SqliteSearcher, is_installed
from keyrange.tools.bench.spread import Tally
from keyrange.tools.bench.timing import (
    Call,
    DisagreementError,
    each_time,
    is_keyrange_busy,
    mean_time,
    once,
    p99,
    wait_while,
)

TITLES = {
    "nearest": "Nearest",
    "radius": "Radius",
    "box": "Box",
    "rare": "Keyword, rare",
    "commonest": "Keyword, commonest",
    "mixed": "Keyword + radius + filter",
}
QUESTIONS, CHECKED, SECONDS_A_TURN = 2000, 150, 1.5


def run(plan: Plan) -> Iterator[Result]:
    kinds: list[type[Searcher]] = [KeyrangeSearcher, *filter(is_installed, PEERS)]
    for peer in set(PEERS) - set(kinds):
        yield missing(peer.name, 'it needs pip install ".[bench]", and Redis needs redis-server')
    for part in plan.parts:
        atlas = _atlas(plan, part)
        with plan.scratch("places") as folder, ExitStack() as opened:
            engines = [kind(folder / kind.name) for kind in kinds]
            yield from Searches(plan, atlas, engines, opened).run()


def _atlas(plan: Plan, part: str) -> Atlas:
    if part == "city":
        return Atlas("one city", {"US": list(jittered(real_places()["US"], plan.rows // 10, CITY))})
    if part == "jittered":
        tenants = islice(jittered_world(plan.rows).items(), plan.tenants)
        return Atlas("jittered places", {name: list(rows) for name, rows in tenants})
    real = {name: rows[:: max(1, FULL_ROWS // plan.rows)] for name, rows in real_places().items()}
    return Atlas("real places", real if plan.rows >= FULL_ROWS else dict(islice(real.items(), plan.tenants)))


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
        for work in ("nearest", "radius", "mixed") if is_city else TITLES:
            say(f"{self._atlas.title}: {work}")
            yield from self._race(work)
        if is_city and self._sqlite is not None:
            plans = self._sqlite.plans("mixed without rings"), self._ours.plans("mixed")
            plain, ours = (partial(self._median_and_p99, each) for each in plans)
            yield duel(self._plan, "One city: the same, SQLite without rings ÷ keyrange", plain, ours, warm_up=False)
        if is_main:
            yield from self._fetching()
            yield from self._under_updates()
            yield from self._putting()

    def _build(self, is_main: bool) -> Iterator[Result]:
        for region in self._atlas.regions.values():
            for row in region.rows:
                words_of(row[1])
        times, sizes = {}, {}
        for name, engine in self._engines.items():
            say(f"{self._atlas.title}: building {name}")
            self._opened.enter_context(closing(engine))
            times[name], sizes[name] = once(partial(engine.build, self._atlas)) / self._atlas.size, engine.size() / 1e6
            engine.prepare(self._atlas)
            wait_while(is_keyrange_busy)
        yield Race.of("Build, a record", self._atlas.title, Tally([times]))
        if is_main and self._sqlite is not None:
            yield compared_once("Build: SQLite ÷ keyrange, a record", times["SQLite"], times[OURS])
            yield compared_once("Size on disk ÷ SQLite's", sizes[OURS], sizes["SQLite"], "MB")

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

    def _median_and_p99(self, plans: Plans) -> tuple[float, float]:
        times = self._times(plans)
        return statistics.median(times), p99(times)

    def _race(self, work: str) -> Iterator[Result]:
        for asked in self._questions[:CHECKED]:
            self._check(work, asked)
        plans = {name: found for name, engine in self._engines.items() if (found := engine.plans(work))}
        turns = {name: partial(self._median_and_p99, each) for name, each in plans.items()}
        medians, tails = Contest(self._plan, turns).play()
        yield Race.of(TITLES[work], self._atlas.title, medians).with_tails(tails)
        if work in ("rare", "commonest"):
            title = f"{self._atlas.title.capitalize()}: {TITLES[work].lower()}"
            for peer in (name for name in plans if name != OURS):
                yield compared(f"{title}, {peer} ÷ keyrange", medians, one=peer, other=OURS)

    def _random_rows(self, count: int) -> list[tuple[str, Row]]:
        chance = random.Random(0)
        tenants = [asked.tenant for asked in chance.choices(self._questions, k=count)]
        return [(tenant, chance.choice(self._atlas.regions[tenant].rows)) for tenant in tenants]

    def _fetching(self) -> Iterator[Figure]:
        if isinstance(redis := self._engines.get("Redis"), RedisSearcher):
            rows = self._random_rows(self._plan.scaled(20_000, 100))
            for tenant, row in rows:
                redis.server.call("SET", f"{tenant}:{row[0]}", repr(row))
            ours: list[Call] = [(self._ours.places[tenant].get, (record_id(row[0]),)) for tenant, row in rows]
            theirs: list[Call] = [(redis.server.call, ("GET", f"{tenant}:{row[0]}")) for tenant, row in rows]
            remote, local = partial(mean_time, theirs), partial(mean_time, ours)
            yield duel(self._plan, "A record by id: Redis's GET ÷ keyrange", remote, local)

    def _under_updates(self) -> Iterator[Figure]:
        works = list(TITLES)
        calls: list[Call] = [
            (getattr(self._ours, works[number % len(works)]), (asked,)) for number, asked in enumerate(self._questions)
        ]
        stop, rows = self._ours.folder.with_name("stop"), self._random_rows(self._plan.scaled(100_000))
        rates: list[float] = []

        def searching() -> float:
            return statistics.median(mean_time(calls) for _ in range(self._plan.scaled(20)))

        def busy() -> float:
            stop.unlink(missing_ok=True)
            log = self._ours.store.stats().log_bytes
            writer = pool.submit(_update_without_rest, self._ours.folder, rows, stop)
            try:
                wait_while(lambda: self._ours.store.stats().log_bytes == log and not writer.done())
                microseconds = searching()
            finally:
                stop.touch()
            rates.append(writer.result())
            return microseconds

        def idle() -> float:
            # Otherwise the idle searches would pay for the writes of the turn before.
            self._ours.store.compact()
            mean_time(calls)
            return searching()

        with process_pool(1) as pool:
            (times,) = paired(self._plan, busy, idle, warm_up=False)
        searches = [1e6 / each for each in times.of(OTHER)]
        yield median_figure("Searches of all six kinds in one process", searches, " a second", "")
        name = f"Their time while another process makes {statistics.median(rates):,.0f} updates a second ÷ idle"
        yield compared(name, times)

    def _putting(self) -> Iterator[Race]:
        if (sqlite := self._sqlite) is None:
            return
        ids = count(10**8)

        def timed(put: Any, flush: Callable[[], object]) -> float:
            rows = self._random_rows(self._plan.scaled(5000, 20))
            calls: list[Call] = [(put, (tenant, (next(ids), *row[1:]))) for tenant, row in rows]
            return mean_time(calls) + (once(flush) + once(partial(wait_while, is_keyrange_busy))) / len(calls)

        for sync in False, True:
            sqlite.close()
            sqlite.open(sync=sync)
            with keyrange.open(self._ours.folder, sync=sync) as store:
                places = {tenant: store.tenant(tenant).collection("places") for tenant in self._atlas.regions}

                def put(tenant: str, row: Row) -> None:
                    places[tenant].put(*next(as_records([row])))  # noqa: B023

                turns = {OURS: partial(timed, put, store.flush), sqlite.name: partial(timed, sqlite.put, sqlite.flush)}
                (times,) = Contest(self._plan, turns, totals=True).play()
            yield Race.of(f"Indexed put, {'synced' if sync else 'unsynced'}", self._atlas.title, times)
