"""Polygons that hold a point, and points in a polygon, beside SQLite's R*Tree with shapely."""

import random
from collections.abc import Iterator
from contextlib import closing
from math import cos, pi, sin
from operator import eq
from pathlib import Path
from typing import Any

import numpy
import shapely

from keyrange import Collection, Column, Point
from keyrange.tools.bench.atlas import Row, real_places
from keyrange.tools.bench.engines.sqlite import open_sqlite
from keyrange.tools.bench.plan import FULL_ROWS, Plan
from keyrange.tools.bench.results import Result
from keyrange.tools.bench.search.states import Answer, TwoStates, ids_of
from keyrange.tools.bench.searcher import COLUMNS, as_records

ZONES, ZONE_DEGREES, ZONE_CORNERS = 50_000, 0.05, 32
AREA_DEGREES, AREA_CORNERS = (0.2, 2), 64
POINTS_ASKED, AREAS_ASKED = 500, 30


def _star(row: Row, degrees: float, corners: int) -> dict[str, Any]:
    """A polygon with five arms around a place."""
    angles = [2 * pi * corner / corners for corner in range(corners)]
    reaches = [(angle, degrees * (1 + 0.3 * sin(5 * angle))) for angle in angles]
    ring = [[row[4] + reach * cos(angle), row[3] + reach * sin(angle)] for angle, reach in reaches]
    return {"type": "Polygon", "coordinates": [[*ring, ring[0]]]}


def run(plan: Plan, folder: Path) -> Iterator[Result]:
    everywhere = [row for rows in real_places().values() for row in rows][:: max(1, FULL_ROWS // plan.rows)]
    places = [(number, *row[1:]) for number, row in enumerate(everywhere)]
    inner = [row for row in places if abs(row[3]) < 70 and abs(row[4]) < 170]
    with closing(open_sqlite(str(folder / "shapes.db"), sync=False)) as db:
        yield from _zones(plan, folder, db, random.Random(0).sample(inner, plan.scaled(ZONES, 20)))
        yield from _areas(plan, folder, db, places, random.Random(1).sample(inner, plan.scaled(AREAS_ASKED, 3)))


def _zones(plan: Plan, folder: Path, db: Any, centres: list[Row]) -> Iterator[Result]:
    zones = [_star(row, ZONE_DEGREES, ZONE_CORNERS) for row in centres]
    with db:
        db.execute("create table z (id integer primary key, wkb); create virtual table zt using rtree(id, w, e, s, n)")
        for number, zone in enumerate(zones):
            west, south, east, north = (polygon := shapely.Polygon(zone["coordinates"][0])).bounds
            db.execute("insert into z values (?, ?)", (number, polygon.wkb))
            db.execute("insert into zt values (?, ?, ?, ?, ?)", (number, west, east, south, north))
    db.execute("pragma wal_checkpoint(truncate)").fetchall()
    execute = db.cursor().execute

    def theirs(asked: tuple[float, float]) -> list[int]:
        rows = execute(
            "select id, wkb from zt cross join z using (id) where s <= ?1 and n >= ?1 and w <= ?2 and e >= ?2", asked
        )
        return [id for id, wkb in rows if shapely.intersects_xy(shapely.from_wkb(wkb), asked[1], asked[0])]

    def ours(zones: Collection) -> Answer:
        return lambda asked: zones.search(
            near=Point(lat=asked[0], lon=asked[1]), radius_m=0, columns=["number"], limit=None
        )

    questions = [(row[3] + 0.01, row[4]) for row in centres[: plan.scaled(POINTS_ASKED, 5)]]
    records = [(f"{number:06}", {"number": number, "area": zone}) for number, zone in enumerate(zones)]
    with closing(TwoStates(folder, "polygons", [Column("number", "int"), Column("area", "shape")], records)) as stored:
        peers = {"SQLite and shapely": theirs}
        yield from stored.race(
            plan, "Those that hold a point", questions, ours, peers, lambda page, ids: ids_of(page) == sorted(ids)
        )


def _areas(plan: Plan, folder: Path, db: Any, places: list[Row], centres: list[Row]) -> Iterator[Result]:
    with db:
        db.execute("create virtual table pt using rtree(id, w, e, s, n, +lon, +lat)")
        db.executemany("insert into pt values (?1, ?3, ?3, ?2, ?2, ?3, ?2)", ((row[0], *row[3:]) for row in places))
    db.execute("pragma wal_checkpoint(truncate)").fetchall()
    execute = db.cursor().execute

    def theirs(area: dict[str, Any]) -> int:
        shapely.prepare(polygon := shapely.Polygon(area["coordinates"][0]))
        rows = execute("select lon, lat from pt where e >= ? and n >= ? and w <= ? and s <= ?", polygon.bounds)
        return int(shapely.intersects_xy(polygon, numpy.array(rows.fetchall()).reshape(-1, 2)).sum())

    def ours(points: Collection) -> Answer:
        return lambda area: points.count(within=area)

    with closing(TwoStates(folder, "points", COLUMNS, list(as_records(places)))) as stored:
        for degrees in AREA_DEGREES:
            areas = [_star(row, degrees, AREA_CORNERS) for row in centres]
            work = f"Count in a polygon, of {sum(map(theirs, areas)) / len(areas):,.0f} on average"
            yield from stored.race(plan, work, areas, ours, {"SQLite and shapely": theirs}, eq)
