"""The gazetteer's places of one name, and which of them is meant."""

import re
from collections.abc import Iterable
from math import inf
from typing import Any, Protocol

from keyrange.geo.box import Box
from keyrange.geo.geojson import as_geometry, as_point, bounds_of
from keyrange.geo.point import Point
from keyrange.records.columns import Column
from keyrange.search.hit import Hit
from keyrange.search.page import Page
from keyrange.search.places.everyday import EVERYDAY
from keyrange.search.places.markers import ENDINGS, RANKS
from keyrange.search.places.mentions import has_rank
from keyrange.search.places.querywords import HAN, plain, spelling, spellings
from keyrange.search.places.regions import REGIONS

# A large city has many names, which lowers its text score, so the hits must include all that share its words.
CANDIDATES = 2000
# A namesake is close within the first distance, or within the second unless another has that many times its people.
CLOSE_M, REGIONAL_M, DWARFED = 50_000, 300_000, 100
# Nearer than about this, distance says no more about which town is meant.
TOWN_M = 10_000
# A shape with more parts is taken as one.
MAX_PARTS = 64
# The letters in a code such as an airport's, and the population of a city that people know by its code, as NYC.
MAX_CODE, FAMOUS = 4, 5_000_000
# A city of this many people is known far away, even if its name usually means something else.
LARGE = 300_000


class Searchable(Protocol):
    @property
    def columns(self) -> list[Column]: ...
    def search(self, text: str, *, limit: int) -> Page: ...


def middle(place: Any) -> Point:
    """A point in any form, or the middle of a box or of the widest part of a shape."""
    if isinstance(place, Box):
        return place.center
    if not hasattr(place, "__geo_interface__") and not (isinstance(place, dict) and "type" in place):
        return as_point(place)
    south, west, north, east = max(bounds_of(as_geometry(place), MAX_PARTS), key=lambda edges: edges[3] - edges[1])
    return Box(south=south, west=west, north=north, east=east).center


def population(hit: Hit) -> float:
    size = hit.record.get("population")
    return max(size, 0) if isinstance(size, int | float) else 0


def is_large(hit: Hit) -> bool:
    return population(hit) >= LARGE


def texts(hit: Hit, columns: Iterable[str]) -> list[str]:
    values = (hit.record[column] for column in columns)
    return [text for value in values if value for text in (value if isinstance(value, list) else [value])]


class Gazetteer:
    """A collection of places, for the length of one query. It is asked about each name once."""

    def __init__(self, collection: Searchable) -> None:
        columns = collection.columns
        self._collection = collection
        self.name_columns = [column.name for column in columns if column.search]
        self.text_columns = [column.name for column in columns if column.type in ("text", "tags")]
        self._geo_columns = [column.name for column in columns if column.type in Column.GEO_TYPES]
        self._named: dict[str, list[Hit]] = {}

    def named(self, name: str) -> list[Hit]:
        if name not in self._named:
            self._named[name] = self._look_up(name)
        return self._named[name]

    def _look_up(self, name: str) -> list[Hit]:
        bare, wanted = name[:-1] if has_rank(name) else name, spelling(name)
        if not wanted:
            return []
        hits = self._collection.search(bare, limit=CANDIDATES)
        spelled = [(hit, {one for text in texts(hit, self.name_columns) for one in spellings(text)}) for hit in hits]
        others = {spelling(bare), *(spelling(name + rank) for rank in RANKS if len(name) > 1 and HAN.match(name))}
        for accepted in set(spellings(name)), others:
            if named := [hit for hit, names in spelled if not accepted.isdisjoint(names)]:
                return named
        if plain(name) in EVERYDAY:
            return []
        # People leave the ends off "Frankfurt am Main" and "New York City". "Kansas" is not Kansas City, though.
        ending = "(am|an der|im|upon|sur) .+" + ("|city" if " " in name else "")
        longer = re.compile(f"{re.escape(plain(name))} ({ending})")
        return [hit for hit in hits if any(longer.fullmatch(plain(each)) for each in texts(hit, self.name_columns))]

    def uninflected(self, name: str) -> list[Hit]:
        """The places whose name a Slavic preposition turns into this one, as в does Москва into Москве."""
        stems = [(name[: -len(ending)], bases) for ending, bases in ENDINGS.items() if name.lower().endswith(ending)]
        return [hit for stem, bases in stems if len(stem) > 1 for base in bases for hit in self.named(stem + base)]

    def is_obscure_code(self, name: str, hit: Hit) -> bool:
        """Whether the name is only a code among the place's other names, as the "pad" of "pad thai" is Paderborn's."""
        wanted, names = spelling(name), texts(hit, self.name_columns)
        if len(wanted) > MAX_CODE or wanted == spelling(names[0]) or population(hit) >= FAMOUS:
            return False
        return all(each.isupper() for each in names if spelling(each) == wanted) and wanted.upper() in names

    def called_by_small_word(self, name: str) -> list[Hit]:
        """Only capitals make a word such as "la" a code. A place's own name needs one capital, or a large city."""
        if name.isupper():
            return self.named(name)
        own = (hit for hit in self.named(name) if spelling(texts(hit, self.name_columns)[0]) == spelling(name))
        return [hit for hit in own if name.istitle() or is_large(hit)]

    def without_towns_named_after(self, name: str, namesakes: list[Hit], origin: Point | None) -> list[Hit]:
        """If the name is a state's or a country's: not the far and small towns that have it too."""
        regions = REGIONS.get(spelling(name), []) if len(name) > 2 or not name.isascii() else []

        def may_be_meant(hit: Hit) -> bool:
            if is_large(hit) or not population(hit) or (point := self.point(hit)) is None:
                return True
            return self.distance(hit, origin) <= CLOSE_M or any(region.holds(point) for region in regions)

        return list(filter(may_be_meant, namesakes)) if regions else namesakes

    def geometries(self, hit: Hit) -> list[Any]:
        return [hit.record[column] for column in self._geo_columns if hit.record[column] is not None]

    def point(self, hit: Hit) -> Point | None:
        geometries = self.geometries(hit)
        return middle(min(geometries, key=lambda each: type(each) is not Point)) if geometries else None

    def distance(self, hit: Hit, origin: Point | None) -> float:
        point = self.point(hit)
        return inf if point is None or origin is None else point.distance_m(origin)

    def meant(self, namesakes: list[Hit], origin: Point | None) -> Hit:
        """One that is close to `origin`, or else the most populous."""
        largest = max(namesakes, key=population)
        pulls = [
            ((population(hit) + 1) / (metres + TOWN_M) ** 2, hit)
            for hit in namesakes
            if (metres := self.distance(hit, origin))
            <= (REGIONAL_M if population(hit) * DWARFED >= population(largest) else CLOSE_M)
        ]
        return max(pulls, key=lambda pull: pull[0])[1] if pulls else largest
