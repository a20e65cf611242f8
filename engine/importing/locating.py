"""Finding a position in columns that are not a position by their type, or saying where one might be."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from itertools import islice
from typing import Any

from keyrange import Collection, Column, Error, InvalidInputError, Point
from keyrange.geo.geojson import as_point
from keyrange.importing import headings
from keyrange.importing.conversion import Beside, Cells, Filler, PositionCell, PositionColumns, shown
from keyrange.importing.evidence import Evidence
from keyrange.importing.formats import Traits
from keyrange.importing.places import degrees, pair_in

NO_POSITION = "no position was found; --lat and --lon name its two columns, and --latlon or --lonlat a column of both"
# A candidate is tried with this column, which takes points too.
TRIAL = Column("trial", "shape")
MOST_CANDIDATES, MOST_SCANNED, COMPARED = 4, 10_000, 20

Candidate = PositionColumns | PositionCell


@dataclass
class Trial:
    """What a candidate makes of some rows. `first` is the first of its points, and `miss` the first row without one."""

    hits: int = 0
    misses: int = 0
    first: Point | None = None
    miss: int | None = None
    has_shapes: bool = False
    # Whether a longitude is beyond any latitude, which settles the order; and the most decimals that both have.
    is_far: bool = False
    decimals: int = 0

    @property
    def is_good(self) -> bool:
        return self.hits > 0 and self.hits >= self.misses


def _decimals(value: float) -> int:
    return len(f"{value:.4f}".rstrip("0").partition(".")[2])


def _try(candidate: Candidate, rows: Iterable[tuple[int, Cells]]) -> Trial:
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
            point = as_point(place)
            trial.first, trial.is_far = trial.first or point, trial.is_far or abs(point.lon) > 90
            if trial.decimals < 4:
                trial.decimals = max(trial.decimals, min(_decimals(point.lat), _decimals(point.lon)))
    return trial


def _could_be_degrees(cell: Any) -> bool:
    try:
        return _decimals(degrees(cell, "NSEW", 180)) >= 2
    except InvalidInputError:
        return False


class Locator:
    """`evidence` is that of the columns which may be a position, and `rows` goes through the whole file."""

    def __init__(
        self, evidence: dict[str, Evidence], rows: Callable[[], Iterator[tuple[int, Cells]]], traits: Traits
    ) -> None:
        self._evidence, self._rows, self._traits = evidence, rows, traits
        self.pairs = headings.named_pairs(tuple(evidence))

    def _try_sample(self, name: str, lat_first: bool, evidence: Evidence) -> Trial:
        return _try(PositionCell(name, lat_first, TRIAL), ((1, {name: cell}) for cell in evidence.sample))

    def needs_order(self, name: str, evidence: Evidence) -> bool:
        """Whether its cells are two numbers that do not say which is which."""
        one, other = (self._try_sample(name, lat_first, evidence) for lat_first in (True, False))
        return (one.is_good or other.is_good) and (one.first, one.hits) != (other.first, other.hits)

    def pair_columns(self) -> list[str]:
        """Those that need an order, with those whose names speak of a place first."""
        names = [name for name, evidence in self._evidence.items() if self.needs_order(name, evidence)]
        return sorted(names, key=lambda name: not headings.is_positional(name))

    @cached_property
    def _candidates(self) -> list[Candidate]:
        """The surest first: named columns, points that tell their order, points that do not, and then shapes."""
        ranked: list[tuple[int, Candidate]] = [
            (4 * pair.is_ambiguous, PositionColumns(pair.lat, pair.lon, TRIAL)) for pair in self.pairs
        ]
        for name, evidence in self._evidence.items():
            if evidence.filled_kinds <= {"number", "timestamp", "bool"} or headings.is_of_other_system(name):
                continue
            trial = max((self._try_sample(name, each, evidence) for each in (True, False)), key=lambda each: each.hits)
            is_pair = self.needs_order(name, evidence)
            # Two numbers with few decimals may as well be a size or a range.
            if trial.is_good and (not is_pair or trial.decimals >= (1 if headings.is_positional(name) else 4)):
                ranked.append((3 if trial.has_shapes else 1 + is_pair, PositionCell(name, True, TRIAL)))
        return [candidate for _, candidate in sorted(ranked, key=lambda each: each[0])][:MOST_CANDIDATES]

    def ordered(self, name: str, evidence: Evidence) -> tuple[PositionCell, Trial]:
        """By the column's name, or by the range of its numbers, or else by custom, which is then noted as a guess."""
        says = headings.says_lat_first(name)
        # A list is written as GeoJSON's are, but for one portal's column that always has the latitude first.
        is_list = any(isinstance(cell, list | dict) or str(cell).startswith(("[", "{")) for cell in evidence.sample)
        custom = not is_list or "geo_point" in name.lower()
        cell = PositionCell(name, custom if says is None else says, TRIAL)
        trial = _try(cell, self._rows())
        if says is None and trial.misses:
            other = _try(swapped := cell._replace(lat_first=not custom), self._rows())
            cell, trial = (swapped, other) if other.hits > trial.hits else (cell, trial)
        if says is None and trial.is_good and trial.first is not None:
            order = "latitude, longitude" if cell.lat_first else "longitude, latitude"
            basis = "as the range of the numbers shows" if trial.is_far else "which is a guess"
            self._traits.notes.add(
                f"{name} is read in the order {order}, {basis}, and so has a point at {shown(trial.first)}; "
                "--latlon or --lonlat settles the order"
            )
        return cell, trial

    def _tried(self, candidate: Candidate) -> tuple[Candidate, Trial]:
        if isinstance(candidate, PositionCell) and self.needs_order(candidate.source, self._evidence[candidate.source]):
            return self.ordered(candidate.source, self._evidence[candidate.source])
        trial = _try(candidate, self._rows())
        if isinstance(candidate, PositionColumns) and not trial.decimals and self._may_be_whole(candidate):
            return candidate, Trial()
        return candidate, trial

    def _may_be_whole(self, pair: PositionColumns) -> bool:
        """Whether whole numbers there are more likely a size, or degrees whose minutes are in other columns."""
        is_ambiguous = headings.NamedPair(pair.lat, pair.lon, True) in self.pairs
        return is_ambiguous or any("min" in name.lower() and headings.is_coordinate(name) for name in self._evidence)

    def find(self, unused: Callable[[str], str]) -> Beside | None:
        """For a new collection. `unused` makes a name that no other column has."""
        candidates = self._candidates
        for untried in candidates:
            candidate, trial = self._tried(untried)
            if not trial.is_good or (trial.has_shapes and find_spec("shapely") is None):
                continue
            column = Column(unused("geometry"), "shape") if trial.has_shapes else Column(unused("location"), "point")
            others = [each.source for each in candidates if each is not untried]
            self._note_found(column.name, candidate.source, trial, others)
            return Beside(candidate._replace(column=column))
        self._note_none()
        return None

    def _note_found(self, name: str, source: str, trial: Trial, others: list[str]) -> None:
        notes = self._traits.notes
        if others:
            notes.add(
                f"{name} is from {source}, and not from {' or '.join(others)}; --lat and --lon or --latlon choose"
            )
        if trial.misses:
            notes.add(
                f"{name} is empty in {trial.misses:,} of the rows, where {source} is no position in WGS 84 degrees; "
                f"the first is {self._traits.unit} {trial.miss}"
            )

    def resume(self, collection: Collection, fields: list[Filler], free: list[Column]) -> Beside | None:
        """For a collection that exists: the position that its own records show to be made from these columns.

        Without it, importing a file a second time would take from each record the point that the first time gave it.
        """
        swapped = [each._replace(lat_first=False) for each in self._candidates if isinstance(each, PositionCell)]
        candidates = [*self._candidates, *swapped]
        for column in free if candidates else ():
            records = (record for _, record in islice(collection.scan(), MOST_SCANNED))
            known = [
                ({field.source: record.get(field.column.name) for field in fields}, record[column.name])
                for record in islice((each for each in records if each.get(column.name) is not None), COMPARED)
            ]
            for beside in (Beside(candidate._replace(column=column)) for candidate in candidates):
                if 2 * sum(beside.value(cells) == place for cells, place in known) > len(known):
                    return beside
        self._note_none(f"{free[0].name} is left empty, since ")
        return None

    def _note_none(self, start: str = "") -> None:
        named = {name for pair in self.pairs for name in pair[:2]}
        likely = [
            name
            for name, evidence in self._evidence.items()
            if evidence.sample
            and (name in named or headings.is_coordinate(name) or _has_both(name, evidence.sample[0]))
        ]
        numbers = [name for name, each in self._evidence.items() if any(map(_could_be_degrees, each.sample))]
        likely = likely or (numbers if len(numbers) > 1 else [])
        hint = f". They must be WGS 84 degrees, and may be in {', '.join(map(repr, likely[:8]))}" if likely else ""
        self._traits.notes.add(start + NO_POSITION + hint)


def _has_both(name: str, cell: Any) -> bool:
    """Whether it looks like a position, even if in a form or a system that cannot be read."""
    has_figures = isinstance(cell, dict | bytes) or (isinstance(cell, str) and sum(map(str.isdigit, cell[:200])) > 7)
    return pair_in(cell) is not None or (has_figures and (headings.is_positional(name) or "wkt" in name.lower()))
