"""Trying a possible source of positions on some rows, to see how often it gives one."""

from collections.abc import Iterable
from dataclasses import dataclass

from keyrange import Column, Error, Point
from keyrange.geo.geojson import as_point
from keyrange.importing.conversion import Cells
from keyrange.importing.fillers import PositionCell, PositionColumns

# A candidate is tried with this column, which takes points too.
TRIAL = Column("trial", "shape")
# Decimals are counted up to this many, which is more than a size or a price has.
MANY_DECIMALS = 4

Candidate = PositionColumns | PositionCell


@dataclass
class Trial:
    """`first` is the first point that is not at 0 N, 0 E, and `miss` the number of the first row that gave an error."""

    hits: int = 0
    misses: int = 0
    first: Point | None = None
    miss: int | None = None
    has_shapes: bool = False
    # How many longitudes are beyond any latitude, the highest latitude, and the most decimals that both numbers have.
    far: int = 0
    highest: float = 0
    decimals: int = 0

    @property
    def is_good(self) -> bool:
        return self.hits > 0 and self.hits >= self.misses

    def add(self, point: Point) -> None:
        if self.first is None and (point.lat or point.lon):
            self.first = point
        self.far += abs(point.lon) > 90
        self.highest = max(self.highest, abs(point.lat))
        if self.decimals < MANY_DECIMALS:
            self.decimals = max(self.decimals, min(decimals_of(point.lat), decimals_of(point.lon)))


def decimals_of(value: float) -> int:
    return len(f"{value:.{MANY_DECIMALS}f}".rstrip("0").partition(".")[2])


def try_on(candidate: Candidate, rows: Iterable[tuple[int, Cells]]) -> Trial:
    trial = Trial()
    for number, cells in rows:
        try:
            place = candidate.value(cells)
        except Error:
            trial.misses, trial.miss = trial.misses + 1, min(number, trial.miss or number)
            continue
        trial.hits += place is not None
        if isinstance(place, dict) and place["type"] != "Point":
            trial.has_shapes = True
        elif place is not None:
            trial.add(as_point(place))
    return trial
