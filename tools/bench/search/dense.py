"""The commonest word, a radius and a filter in one dense city, beside the best of SQLite's three plans for each."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median

from keyrange import Collection, Page, Point
from keyrange.tools.bench.atlas import CITY, LEAST_POPULATION, WIDE_RADIUS, Atlas, Question, jittered, real_places
from keyrange.tools.bench.plan import Plan
from keyrange.tools.bench.results import OURS, Race, Result
from keyrange.tools.bench.rounds import Contest
from keyrange.tools.bench.search.states import CHECKED, TwoStates, ids_of
from keyrange.tools.bench.searcher import COLUMNS, Plans, as_records
from keyrange.tools.bench.searchpeers import HOPELESS, SqliteSearcher
from keyrange.tools.bench.timing import DisagreementError, each_time

QUESTIONS, TRIALS = 300, 10


def _search(places: Collection, asked: Question) -> Page:
    near, where = Point(lat=asked.lat, lon=asked.lon), {"population": {"gte": LEAST_POPULATION}}
    return places.search(asked.word, near=near, radius_m=WIDE_RADIUS, where=where)


def _with_a_chance(plans: Plans, trials: list[Question]) -> Plans:
    """A plan that visits every point takes a quarter of a second, and would fill the run without ever counting."""
    times = [each_time([(each, (asked,)) for asked in trials]) for each in plans]
    slowest_winner = max(map(min, zip(*times, strict=True)))
    return [each for each, took in zip(plans, times, strict=True) if min(took) <= HOPELESS * slowest_winner]


def run(plan: Plan, folder: Path) -> Iterator[Result]:
    rows = list(jittered(real_places()["US"], plan.rows // 10, CITY))
    atlas = Atlas("one city", {"US": rows})
    region = atlas.regions["US"]
    questions = [asked._replace(word=asked.commonest_word) for asked in atlas.questions(plan.scaled(QUESTIONS, 10))]

    def median_of_quickest(plans: Plans) -> float:
        by_plan = [each_time([(each, (asked,)) for asked in questions]) for each in plans]
        return float(median(map(min, zip(*by_plan, strict=True))))

    with (
        closing(SqliteSearcher(folder / "SQLite")) as sqlite,
        closing(TwoStates(folder, "dense city", COLUMNS, list(as_records(rows)))) as stored,
    ):
        sqlite.build(atlas)
        sqlite.prepare(atlas)
        theirs = _with_a_chance(sqlite.plans("mixed"), questions[:TRIALS])
        for state, places in stored.collections.items():
            for asked in questions[:CHECKED]:
                if not region.agrees(region.costs("mixed", asked), ids_of(_search(places, asked)), sqlite.slack):
                    raise DisagreementError(f"keyrange answered differently from brute force: {asked}")
            plans: dict[str, Plans] = {OURS: [partial(_search, places)], sqlite.name: theirs}
            contest = Contest(plan, {name: partial(median_of_quickest, each) for name, each in plans.items()})
            contest.warm_up()
            yield Race.of("Commonest word, radius and filter", f"{stored.title}, {state}", contest.play()[0])
