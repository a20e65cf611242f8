"""The places that every search engine is given, seeded questions about them, and their answers by brute force."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from itertools import cycle, islice
from math import asin, cos, degrees, pi, radians, sin
from typing import Any, NamedTuple

import numpy as np

from keyrange.search.text.analysis.tokens import Analyzer
from keyrange.tools.geonames import places_by_country

EARTH_RADIUS = 6_371_008.8
TOP, RADIUS, WIDE_RADIUS, BOX_DEGREES, LEAST_POPULATION = 10, 10_000, 25_000, 0.1, 1000
JITTER_DEGREES, CITY = 0.1, (39.9, 116.4)
BM25_K1, BM25_B = 1.2, 0.75
ANALYZER = Analyzer(2, [], 1, b"")
# The tokens that make up a text's length. The others are further spellings, which the peers are not given.
COUNTED = "word", "character", "pair"

# Id, name, population, latitude, longitude.
Row = tuple[int, str, int, float, float]


class Question(NamedTuple):
    tenant: str
    lat: float
    lon: float
    word: str
    rare_word: str
    commonest_word: str


@cache
def words_of(name: str) -> list[str]:
    """As keyrange splits it. The peers are given these, and so are spared the work."""
    return [term.decode(errors="ignore") for role, term, _, _ in ANALYZER.tokens(name.encode()) if role in COUNTED]


def _single(value: float) -> float:
    """An R*Tree keeps 32 bits. With no more to keep, it need not look up and check what it finds."""
    return float(np.float32(value))


@cache
def real_places() -> dict[str, list[Row]]:
    return {
        country: [(place.id, place.name, place.population, _single(place.lat), _single(place.lon)) for place in places]
        for country, places in places_by_country().items()
    }


def jittered(rows: Sequence[Row], count: int, centre: tuple[float, float] | None = None) -> Iterator[Row]:
    """`count` copies, scattered around their originals or around `centre`."""
    chance, originals = np.random.default_rng(len(rows)), cycle(rows)
    for start in range(0, count, 65536):
        batch = list(islice(originals, min(65536, count - start)))
        spots = chance.normal(np.array([centre or row[3:] for row in batch]), JITTER_DEGREES / 2)
        exact = np.clip(spots, (-85, -180), (85, 180)).astype(np.float32).tolist()
        for id, (row, (lat, lon)) in enumerate(zip(batch, exact, strict=True), start):
            yield id, row[1], row[2], lat, lon


def jittered_world(count: int) -> dict[str, Iterator[Row]]:
    total = sum(map(len, real_places().values()))
    shares = {country: round(len(rows) * count / total) for country, rows in real_places().items()}
    return {country: jittered(real_places()[country], share) for country, share in shares.items() if share}


def box_around(lat: float, lon: float, metres: float) -> tuple[float, float, float, float]:
    """South, north, west and east of a circle."""
    angle = min(pi, metres / EARTH_RADIUS)
    south, north = lat - degrees(angle), lat + degrees(angle)
    reach = 180 if south <= -90 or north >= 90 else degrees(asin(sin(angle) / cos(radians(lat))))
    return (south, north, -180, 180) if abs(lon) + reach > 180 else (south, north, lon - reach, lon + reach)


def box_of(asked: Question) -> tuple[float, float, float, float]:
    lat, lon = asked.lat, asked.lon
    return lat - BOX_DEGREES, lat + BOX_DEGREES, max(-180, lon - BOX_DEGREES), min(180, lon + BOX_DEGREES)


def distances(lats: Any, lons: Any, lat: float, lon: float) -> Any:
    across = np.cos(np.radians(lats)) * cos(radians(lat)) * np.sin(np.radians(lons - lon) / 2) ** 2
    return 2 * EARTH_RADIUS * np.arcsin(np.sqrt(np.sin(np.radians(lats - lat) / 2) ** 2 + across))


class Region:
    """One tenant's places."""

    def __init__(self, rows: list[Row]) -> None:
        self.rows = sorted(rows)
        self.ids, self.populations, self.lats, self.lons = (
            np.array([row[column] for row in self.rows]) for column in (0, 2, 3, 4)
        )

    @cached_property
    def postings(self) -> dict[str, list[int]]:
        postings = defaultdict(list)
        for position, row in enumerate(self.rows):
            for word in set(words_of(row[1])):
                postings[word].append(position)
        return dict(postings)

    @cached_property
    def commonest_word(self) -> str:
        return max(self.postings, key=lambda word: len(self.postings[word]))

    @cached_property
    def _mean_length(self) -> float:
        return sum(len(words_of(row[1])) for row in self.rows) / len(self.rows)

    def costs(self, work: str, asked: Question) -> Any:
        """By position, what the work ranks by, least first; infinite for what does not match."""
        if work == "box":
            south, north, west, east = box_of(asked)
            inside = (south <= self.lats) & (self.lats <= north) & (west <= self.lons) & (self.lons <= east)
            return np.where(inside, -1e12 + self.ids * 1000.0, np.inf)
        costs = np.full(len(self.rows), np.inf)
        if work in ("rare", "commonest"):
            word = asked.rare_word if work == "rare" else asked.commonest_word
            for position in self.postings[word]:
                words = words_of(self.rows[position][1])
                norm, times = 1 - BM25_B + BM25_B * len(words) / self._mean_length, Counter(words)[word]
                costs[position] = -1e4 * times / (times + BM25_K1 * norm)
            return costs
        away = distances(self.lats, self.lons, asked.lat, asked.lon)
        if work == "mixed":
            costs[self.postings[asked.word]] = 0
            return np.where((self.populations >= LEAST_POPULATION) & (away <= WIDE_RADIUS), away + costs, np.inf)
        return away if work == "nearest" else np.where(away <= RADIUS, away, np.inf)

    def agrees(self, costs: Any, ids: list[int], slack: float) -> bool:
        """Ties may go either way, and an engine that rounds coordinates may differ by `slack` metres."""
        best = np.sort(np.partition(costs, min(TOP, len(costs) - 1))[:TOP])
        found = costs[np.searchsorted(self.ids, np.array(ids, dtype=np.int64))]
        best, found = (each[np.isfinite(each) & (abs(each - RADIUS) > slack)] for each in (best, found))
        fits = len(found) == len(best) and len(set(ids)) == len(ids) <= len(found) + (slack > 1)
        return fits and bool(np.all(abs(found - best) <= slack))


class Atlas:
    def __init__(self, title: str, tenants: dict[str, list[Row]]) -> None:
        self.title, self.regions = title, {tenant: Region(rows) for tenant, rows in tenants.items()}
        self.size = sum(map(len, tenants.values()))

    def questions(self, count: int) -> list[Question]:
        """Each is about a random place, from a point a little beside it."""
        chance, questions = random.Random(self.title), []
        for tenant in chance.choices(list(self.regions), [len(each.rows) for each in self.regions.values()], k=count):
            region = self.regions[tenant]
            _, name, _, lat, lon = chance.choice(region.rows)
            words = words_of(name) or [region.commonest_word]
            rarest = min(words, key=lambda word: len(region.postings[word]))
            lat, lon = lat + chance.uniform(-0.01, 0.01), max(-180, min(180, lon + chance.uniform(-0.01, 0.01)))
            questions.append(Question(tenant, lat, lon, chance.choice(words), rarest, region.commonest_word))
        return questions
