"""The demo's collections and searches, on any kind of store."""

import time
from collections.abc import Iterable, Iterator
from typing import Any

from keyrange import Collection, Column, Point, parse_query
from keyrange.tools.geonames import Place
from keyrange.tools.hits import print_hits

COLUMNS = [
    Column("name", "text", search=True),
    Column("population", "int", index=True),
    Column("timezone", "text"),
    Column("location", "point"),
]
COLOGNE_CATHEDRAL = Point(lat=50.9413, lon=6.9583)


def step(title: str) -> None:
    print(f"\n== {title}")


def as_records(places: Iterable[Place]) -> Iterator[tuple[str, dict[str, Any]]]:
    for id, name, lat, lon, population, timezone in places:
        yield (
            str(id),
            {"name": name, "population": population, "timezone": timezone, "location": Point(lat=lat, lon=lon)},
        )


def show_searches(germany: Collection, switzerland: Collection) -> None:
    _show("Germany: nearest to Cologne Cathedral", germany, near=COLOGNE_CATHEDRAL)
    _show("Switzerland: the word 'zurich', largest first", switzerland, text="zurich", order_by="-population")
    _show(
        "Germany: 'bad' within 100 km of the cathedral, with 15,000 people or more",
        germany,
        text="bad",
        near=COLOGNE_CATHEDRAL,
        radius_m=100_000,
        where={"population": {"gte": 15_000}},
    )
    what, where = parse_query("neustadt near Hannover", germany)
    if where is not None:
        _show("Germany: 'neustadt near Hannover'", germany, text=what, near=where.record["location"])


def show_search_box(cities: Collection) -> None:
    """`cities` are those of the United States, which span several time zones."""
    step("United States: search as you type, with typos")
    typed, order = "san fransisco", ["-$score", "-population"]
    for size in 2, 5, 8, 10, len(typed):
        started = time.perf_counter()
        hits = cities.search(typed[:size], prefix=True, typos=True, order_by=order, limit=3)
        took = f"{(time.perf_counter() - started) * 1000:.2f} ms"
        print(f"{typed[:size]:15}{took:>9}  {', '.join(hit.record['name'] for hit in hits)}")
    asked = {"prefix": True, "facets": ["timezone"], "total": True, "highlight": True, "order_by": "-population"}
    _show("United States: 'springf', with the total and facets", cities, text="springf", **asked)


def _show(title: str, collection: Collection, **asked: Any) -> None:
    started = time.perf_counter()
    hits = collection.search(**asked, limit=4)
    step(f"{title} ({(time.perf_counter() - started) * 1000:.2f} ms)")
    print_hits(hits, ["name", "population"])
