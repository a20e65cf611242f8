"""The peers of the places suite, each with an index of its own for every tenant."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from math import cos, pi, radians, sin
from typing import Any

import numpy as np

from keyrange.tools.bench.atlas import (
    EARTH_RADIUS,
    LEAST_POPULATION,
    RADIUS,
    TOP,
    WIDE_RADIUS,
    Atlas,
    Question,
    Row,
    box_around,
    box_of,
    words_of,
)
from keyrange.tools.bench.engines.redis import RedisServer, has_redis
from keyrange.tools.bench.engines.sqlite import open_sqlite
from keyrange.tools.bench.results import FLOOR
from keyrange.tools.bench.searcher import Plans, Searcher
from keyrange.tools.bench.timing import each_time

EVERYWHERE = pi * EARTH_RADIUS
FIRST_RINGS, GROWTHS = [2**power for power in range(6, 16)], (2, 3)
HOPELESS = 10


def _haversine(metres: float) -> float:
    return sin(metres / EARTH_RADIUS / 2) ** 2


class Ringed(Searcher):
    """Searches ever wider circles, until one holds enough. The first size and the growth are tuned on each dataset."""

    first, growth = 1000, 2

    def circle(self, asked: Question, metres: float) -> Any:
        raise NotImplementedError

    def rings(self, circle: Callable[[Question, float], Any], widest: float, asked: Question) -> Any:
        metres = self.first
        while len(found := circle(asked, min(metres, widest))) < TOP and metres < widest:
            metres *= self.growth
        return found

    def prepare(self, atlas: Atlas) -> None:
        calls: list[Any] = [(self.rings, (self.circle, EVERYWHERE, asked)) for asked in atlas.questions(40)]
        times = {}
        for self.growth in GROWTHS:
            for self.first in FIRST_RINGS:
                times[self.first, self.growth] = min(sum(sorted(each_time(calls))[:-2]) for _ in range(2))
                # In a dense city the widest rings take minutes, and each is slower than the one before.
                if times[self.first, self.growth] > HOPELESS * times[FIRST_RINGS[0], self.growth]:
                    break
        self.first, self.growth = min(times, key=times.__getitem__)

    def plans(self, work: str) -> Plans:
        widest = {"nearest": EVERYWHERE, "radius": RADIUS}.get(work)
        return [] if widest is None else [partial(self.rings, self.circle, widest)]


class SqliteSearcher(Ringed):
    name, module = "SQLite", "apsw"
    TABLES = """
        create table p{t} (id integer primary key, name text, population integer, lat real, lon real);
        create virtual table g{t} using rtree(id, south, north, west, east);
        create virtual table f{t} using fts5(words, content='', tokenize='ascii')"""
    AWAY = "pow(sin(({lat} - ?1) * 0.008726646259971648), 2) + "
    AWAY += "?3 * cos({lat} * 0.017453292519943295) * pow(sin(({lon} - ?2) * 0.008726646259971648), 2)"
    IN_BOX = "south >= ?5 and north <= ?6 and west >= ?7 and east <= ?8"
    FROM_TREE = f"select id, {AWAY.format(lat='south', lon='west')} as rank from g{{t}}"
    BEST = {  # noqa: RUF012
        "circle": f"{FROM_TREE} where {IN_BOX} and rank <= ?4",
        "box": "select id, id as rank from g{t} where south >= ?1 and north <= ?2 and west >= ?3 and east <= ?4",
        "word": "select rowid as id, bm25(f{t}) as rank from f{t} where f{t} match ?1",
        "place first": f"{FROM_TREE} cross join x{{t}} using (id) where {IN_BOX} and rank <= ?4 "
        f"and population >= {LEAST_POPULATION} and instr(words, ?9)",
        "word first": f"select id, {AWAY.format(lat='lat', lon='lon')} as rank from p{{t}} "
        "where id in (select rowid from f{t} where f{t} match ?9) and lat between ?5 and ?6 and lon between ?7 and ?8 "
        f"and population >= {LEAST_POPULATION} and rank <= ?4",
    }

    def build(self, atlas: Atlas) -> None:
        self.open(sync=True)
        self._db.pragma("journal_mode", "off")
        with self._db:
            for tenant, region in atlas.regions.items():
                self._db.execute(self.TABLES.format(t=tenant))
                self._insert(tenant, region.rows)
                self._db.execute(f"insert into f{tenant}(f{tenant}) values ('optimize')")
        self._db.pragma("journal_mode", "wal")

    def open(self, *, sync: bool) -> None:
        self._db = open_sqlite(str(self.folder / "places.db"), sync=sync, statements=4000)
        self._execute = self._db.cursor().execute

    def _insert(self, tenant: str, rows: list[Row]) -> None:
        self._db.executemany(f"insert into p{tenant} values (?, ?, ?, ?, ?)", rows)
        self._db.executemany(f"insert into g{tenant} values (?1, ?2, ?2, ?3, ?3)", ((r[0], *r[3:]) for r in rows))
        self._db.executemany(
            f"insert into f{tenant}(rowid, words) values (?, ?)", ((r[0], " ".join(words_of(r[1]))) for r in rows)
        )

    def put(self, tenant: str, row: Row) -> None:
        with self._db:
            self._insert(tenant, [row])

    def flush(self) -> None:
        self._db.execute("pragma wal_checkpoint(truncate)").fetchall()

    def prepare(self, atlas: Atlas) -> None:
        with self._db:
            for tenant, region in atlas.regions.items():
                self._db.execute(f"create table x{tenant} (id integer primary key, population integer, words text)")
                rows = ((row[0], row[2], f" {' '.join(words_of(row[1]))} ") for row in region.rows)
                self._db.executemany(f"insert into x{tenant} values (?, ?, ?)", rows)
        self.flush()
        outer = "select p.* from ({best} order by rank limit {top}) cross join p{{t}} as p using (id) order by rank"
        self._sql = {
            kind: {tenant: outer.format(best=best, top=TOP).format(t=tenant) for tenant in atlas.regions}
            for kind, best in self.BEST.items()
        }
        super().prepare(atlas)

    def circle(self, asked: Question, metres: float, kind: str = "circle", *word: str) -> Any:
        tenant, lat, lon = asked[:3]
        bound = lat, lon, cos(radians(lat)), _haversine(metres), *box_around(lat, lon, metres), *word
        return self._execute(self._sql[kind][tenant], bound).fetchall()

    def _place_first(self, asked: Question, metres: float) -> Any:
        return self.circle(asked, metres, "place first", f" {asked.word} ")

    def _keyword(self, tenant: str, word: str) -> Any:
        return self._execute(self._sql["word"][tenant], (f'"{word}"',)).fetchall()

    def plans(self, work: str) -> Plans:
        plain: Plans = [
            lambda asked: self.circle(asked, WIDE_RADIUS, "word first", f'"{asked.word}"'),
            lambda asked: self._place_first(asked, WIDE_RADIUS),
        ]
        others: dict[str, Plans] = {
            "box": [lambda asked: self._execute(self._sql["box"][asked.tenant], box_of(asked)).fetchall()],
            "rare": [lambda asked: self._keyword(asked.tenant, asked.rare_word)],
            "commonest": [lambda asked: self._keyword(asked.tenant, asked.commonest_word)],
            "mixed": [*plain, partial(self.rings, self._place_first, WIDE_RADIUS)],
            "mixed without rings": plain,
        }
        return others.get(work) or super().plans(work)

    def close(self) -> None:
        self._db.close()


class RedisSearcher(Ringed):
    """A member holds its record, so a search is one round trip. Redis keeps points to within a metre."""

    name, module, slack = "Redis", "redis", 2
    METRE = 6_372_797.560856 / EARTH_RADIUS

    def build(self, atlas: Atlas) -> None:
        self.server = RedisServer(self.folder, timeout=600)
        for tenant, region in atlas.regions.items():
            for start in range(0, len(region.rows), 5000):
                rows = region.rows[start : start + 5000]
                members = [part for id, name, people, lat, lon in rows for part in (lon, lat, f"{id}|{people}|{name}")]
                self.server.client.geoadd(tenant, members)
        self.server.client.save()

    def circle(self, asked: Question, metres: float) -> Any:
        centre, shape = ("FROMLONLAT", asked.lon, asked.lat), ("BYRADIUS", metres * self.METRE, "m")
        return self.server.call("GEOSEARCH", asked.tenant, *centre, *shape, "ASC", "COUNT", TOP, "WITHCOORD")

    def ids(self, answer: Any) -> list[int]:
        return [int(member.partition(b"|")[0]) for member, _ in answer]

    def close(self) -> None:
        if hasattr(self, "server"):
            self.server.close()


class TantivySearcher(Searcher):
    name = module = "tantivy"

    def build(self, atlas: Atlas) -> None:
        import tantivy

        builder = tantivy.SchemaBuilder()
        builder.add_text_field("words", tokenizer_name="whitespace", index_option="freq")
        builder.add_text_field("record", stored=True, tokenizer_name="raw", index_option="basic")
        for name in "lat", "lon", "population":
            builder.add_float_field(name, fast=True)
        self._schema = builder.build()
        self._searchers: dict[str, Any] = {}
        self._query, self._float, self._must = tantivy.Query, tantivy.FieldType.Float, tantivy.Occur.Must
        for tenant, region in atlas.regions.items():
            (self.folder / tenant).mkdir()
            index = tantivy.Index(self._schema, str(self.folder / tenant))
            writer = index.writer(500_000_000, 1)
            for id, name, people, lat, lon in region.rows:
                record, words = f"{id}|{people}|{lat}|{lon}|{name}", " ".join(words_of(name))
                writer.add_document(
                    tantivy.Document(words=words, record=record, lat=lat, lon=lon, population=people * 1.0)
                )
            writer.commit()
            writer.wait_merging_threads()
            index.reload()
            self._searchers[tenant] = index.searcher()

    def _keyword(self, tenant: str, word: str) -> Any:
        searcher = self._searchers[tenant]
        hits = searcher.search(self._query.term_query(self._schema, "words", word, "freq"), TOP, count=False).hits
        return [searcher.doc(address).get_first("record") for _, address in hits]

    def _mixed(self, asked: Question) -> Any:
        searcher, lat, lon, word = self._searchers[asked.tenant], asked.lat, asked.lon, asked.word
        south, north, west, east = map(float, box_around(lat, lon, WIDE_RADIUS))
        ranges = ("lat", south, north), ("lon", west, east), ("population", float(LEAST_POPULATION), 1e12)
        parts = [self._query.range_query(self._schema, name, self._float, low, high) for name, low, high in ranges]
        parts.append(self._query.term_query(self._schema, "words", word, "basic"))
        query, most = self._query.boolean_query([(self._must, part) for part in parts]), 256
        while len(hits := searcher.search(query, most, count=False).hits) == most:
            most *= 32
        addresses = [address for _, address in hits]
        spots = zip(*(searcher.fast_field_values(name, addresses) for name in ("lat", "lon")), strict=True)
        narrowing, limit = cos(radians(lat)), _haversine(WIDE_RADIUS)
        aways = (
            sin(radians(y - lat) / 2) ** 2 + narrowing * cos(radians(y)) * sin(radians(x - lon) / 2) ** 2
            for y, x in spots
        )
        best = sorted((away, at) for at, away in enumerate(aways) if away <= limit)[:TOP]
        return [searcher.doc(addresses[at]).get_first("record") for _, at in best]

    def plans(self, work: str) -> Plans:
        plans: dict[str, Plans] = {
            "rare": [lambda asked: self._keyword(asked.tenant, asked.rare_word)],
            "commonest": [lambda asked: self._keyword(asked.tenant, asked.commonest_word)],
            "mixed": [self._mixed],
        }
        return plans.get(work, [])

    def ids(self, answer: Any) -> list[int]:
        return [int(record.partition("|")[0]) for record in answer]


class TreeSearcher(Searcher):
    name, module = FLOOR, "scipy"

    def build(self, atlas: Atlas) -> None:
        from scipy.spatial import cKDTree

        self._trees = {}
        for tenant, region in atlas.regions.items():
            lats, lons = np.radians(region.lats), np.radians(region.lons)
            points = np.stack([np.cos(lats) * np.cos(lons), np.cos(lats) * np.sin(lons), np.sin(lats)], axis=1)
            self._trees[tenant] = cKDTree(points), region.rows

    def _nearest(self, chord: float, asked: Question) -> Any:
        (tree, rows), lat, lon = self._trees[asked.tenant], radians(asked.lat), radians(asked.lon)
        _, found = tree.query((cos(lat) * cos(lon), cos(lat) * sin(lon), sin(lat)), TOP, distance_upper_bound=chord)
        return [rows[at] for at in found.tolist() if at < len(rows)]

    def plans(self, work: str) -> Plans:
        chord = {"nearest": np.inf, "radius": 2 * sin(RADIUS / EARTH_RADIUS / 2)}.get(work)
        return [] if chord is None else [partial(self._nearest, chord)]


PEERS: list[type[Searcher]] = [SqliteSearcher, RedisSearcher, TantivySearcher, TreeSearcher]


def is_installed(peer: type[Searcher]) -> bool:
    return has_redis() if peer is RedisSearcher else find_spec(peer.module) is not None
