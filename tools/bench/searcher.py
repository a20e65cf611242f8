"""What the places suite needs of an engine, and keyrange as one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import keyrange
from keyrange import Box, Collection, Column, Point
from keyrange.tools.bench.atlas import LEAST_POPULATION, RADIUS, WIDE_RADIUS, Atlas, Question, Row, box_of
from keyrange.tools.bench.results import OURS

COLUMNS = [Column("name", "text", search=True), Column("population", "int"), Column("location", "point")]

Plans = list[Callable[[Question], Any]]


class Searcher(ABC):
    name: str
    module: str
    slack = 0.001

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        self.folder = folder

    @abstractmethod
    def build(self, atlas: Atlas) -> None: ...

    def prepare(self, atlas: Atlas) -> None:  # noqa: B027
        """What helps its searches, but counts toward neither its build time nor its size."""

    @abstractmethod
    def plans(self, work: str) -> Plans:
        """Ways to answer a question, if it has any. The quickest counts, for each question."""

    def ids(self, answer: Any) -> list[int]:
        return [row[0] for row in answer]

    def size(self) -> int:
        return sum(path.stat().st_size for path in self.folder.rglob("*") if path.is_file())

    def close(self) -> None:  # noqa: B027
        pass


def record_id(id: int) -> str:
    return f"{id:08}"


def as_records(rows: Iterable[Row]) -> Iterator[tuple[str, dict[str, Any]]]:
    for id, name, population, lat, lon in rows:
        yield f"{id:08}", {"name": name, "population": population, "location": Point(lat=lat, lon=lon)}


def load_places(store: keyrange.Store, tenants: Mapping[str, Iterable[Row]]) -> dict[str, Collection]:
    collections = {name: store.tenant(name).create_collection("places", COLUMNS) for name in tenants}
    store.load((collections[name], as_records(rows)) for name, rows in tenants.items())
    store.compact()
    return collections


class KeyrangeSearcher(Searcher):
    name = module = OURS

    def build(self, atlas: Atlas) -> None:
        self.store = keyrange.open(self.folder)
        self.places = load_places(self.store, {name: region.rows for name, region in atlas.regions.items()})

    def plans(self, work: str) -> Plans:
        return [getattr(self, work)]

    def nearest(self, asked: Question) -> Any:
        return self.places[asked.tenant].search(near=Point(lat=asked.lat, lon=asked.lon))

    def radius(self, asked: Question) -> Any:
        return self.places[asked.tenant].search(near=Point(lat=asked.lat, lon=asked.lon), radius_m=RADIUS)

    def box(self, asked: Question) -> Any:
        south, north, west, east = box_of(asked)
        return self.places[asked.tenant].search(within=Box(south=south, north=north, west=west, east=east))

    def rare(self, asked: Question) -> Any:
        return self.places[asked.tenant].search(asked.rare_word)

    def commonest(self, asked: Question) -> Any:
        return self.places[asked.tenant].search(asked.commonest_word)

    def mixed(self, asked: Question) -> Any:
        return self.places[asked.tenant].search(
            asked.word,
            near=Point(lat=asked.lat, lon=asked.lon),
            radius_m=WIDE_RADIUS,
            where={"population": {"gte": LEAST_POPULATION}},
        )

    def ids(self, answer: Any) -> list[int]:
        return [int(hit.id) for hit in answer]

    def close(self) -> None:
        self.store.close()
