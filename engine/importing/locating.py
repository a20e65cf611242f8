"""Finding a position in columns that are not a position by their type, or saying where one might be."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from importlib.util import find_spec
from itertools import islice
from typing import Any

from keyrange import Collection, Column, InvalidInputError
from keyrange.importing import headings
from keyrange.importing.fillers import Beside, Filler, PositionCell, PositionColumns
from keyrange.importing.formats import Traits
from keyrange.importing.places import cell_at, degrees, pair_in, paths_in, shown
from keyrange.importing.spool import Spool
from keyrange.importing.trials import MANY_DECIMALS, TRIAL, Candidate, Trial, decimals_of, try_on

NO_POSITION = "no position was found; --lat and --lon name its two columns, and --latlon or --lonlat a column of both"
MOST_CANDIDATES, MOST_PATHS = 4, 30
# Of a collection that exists, this many records are looked through for the second number that have a position.
MOST_SCANNED, COMPARED = 10_000, 20
# Fewer rows than the first number may be typing errors. They turn the order only in a file of less than the second.
CONVINCING_ROWS, SMALL_FILE = 3, 200
# Few things that have a length and a width in one file are wider, in whatever unit, and have decimals too.
WIDEST_THING = 10
SIDES = {word: side[0].upper() for side in ("north", "south", "east", "west") for word in (side, side[0])}


def _could_be_degrees(cell: Any) -> bool:
    try:
        return decimals_of(degrees(cell, "NSEW", 180)) >= 2
    except InvalidInputError:
        return False


def _looks_like_both(name: str, cell: Any) -> bool:
    """Whether it may be a position, even if in a form or a system that cannot be read."""
    if (pair := pair_in(cell)) is not None and not all(number.is_integer() for number, _ in pair):
        return True
    has_figures = isinstance(cell, dict | bytes) or (isinstance(cell, str) and sum(map(str.isdigit, cell[:200])) > 3)
    return has_figures and (headings.is_positional(name) or "wkt" in name.lower())


class Locator:
    """`left_out` are the columns that are not to be looked at, since the user has said what they are."""

    def __init__(self, spool: Spool, left_out: set[str], traits: Traits) -> None:
        self._spool, self._traits = spool, traits
        self._evidence = {name: each for name, each in spool.evidence.items() if name not in left_out}
        self._pairs = headings.named_pairs(self._evidence)
        self._trials: dict[Candidate, Trial] = {}

    def _try(self, candidate: Candidate) -> Trial:
        """On the whole file."""
        if (key := candidate._replace(column=TRIAL)) not in self._trials:
            self._trials[key] = try_on(key, self._spool.numbered_cells())
        return self._trials[key]

    def _try_sample(self, cell: PositionCell) -> Trial:
        """In the order that suits the sample better."""
        rows = [(1, {cell.name: each}) for each in self._spool.evidence[cell.name].sample]
        return max((try_on(cell._replace(lat_first=each), rows) for each in (True, False)), key=lambda each: each.hits)

    def _bare_pairs(self, cell: PositionCell) -> list[Any]:
        """Those of its sample that are two numbers which do not say which is which."""
        found = []
        for each in self._spool.evidence[cell.name].sample:
            with suppress(InvalidInputError):
                pair = pair_in(inner := cell_at(each, cell.path))
                if pair is not None and not pair[0][1] + pair[1][1]:
                    found.append(inner)
        return found

    def _cells(self) -> Iterator[PositionCell]:
        """Every column, and every place inside its objects, that could have a whole position; the outer ones first."""
        for name, evidence in self._evidence.items():
            if not evidence.filled_kinds <= {"number", "timestamp", "bool"}:
                paths = dict.fromkeys(path for cell in evidence.sample for path in paths_in(cell))
                yield from (PositionCell(name, True, TRIAL, path) for path in sorted(paths, key=len)[:MOST_PATHS])

    def pairs_in_cells(self) -> list[PositionCell]:
        """Those that need an order, with those whose names speak of a place first."""
        return sorted(filter(self._bare_pairs, self._cells()), key=lambda cell: not headings.is_positional(cell.source))

    @cached_property
    def _hemispheres(self) -> list[str]:
        """The columns that give the numbers in other columns their signs."""
        letters = {
            name: {SIDES.get(str(cell).lower(), "?") for cell in each.sample} for name, each in self._evidence.items()
        }
        north, east = ([name for name, seen in letters.items() if seen and seen <= set(two)] for two in ("NS", "EW"))
        # One column by itself may have sizes, or the sides of a street.
        found = [name for name in north + east if (north and east) or "hemis" in name.lower()]
        return found if any(letters[name] & set("SW") for name in found) else []

    def note_hemispheres(self) -> None:
        if self._hemispheres:
            self._traits.notes.add(
                f"{' and '.join(self._hemispheres)} seem to hold hemispheres, which are not applied to the position; "
                "write the south and the west as negative numbers"
            )

    @cached_property
    def _candidates(self) -> list[Candidate]:
        """The surest first: named columns, points that tell their order, points that do not, and then shapes."""
        pairs = [] if self._hemispheres else self._pairs
        ranked: list[tuple[int, Candidate]] = [
            (4 * pair.is_ambiguous, PositionColumns(pair.lat, pair.lon, TRIAL)) for pair in pairs
        ]
        for cell in (cell for cell in self._cells() if not headings.is_no_position(cell.name)):
            trial, bare = self._try_sample(cell), self._bare_pairs(cell)
            # Two numbers with few decimals may as well be a size or a range, and x and y a place on a screen.
            is_named = headings.is_positional(cell.source) and not any(isinstance(each, dict) for each in bare)
            least = 0 if not bare else 1 if is_named else MANY_DECIMALS
            if trial.hits and trial.decimals >= least:
                ranked.append((3 if trial.has_shapes else 1 + bool(bare), cell))
        return [candidate for _, candidate in sorted(ranked, key=lambda each: each[0])][:MOST_CANDIDATES]

    def _ordered(self, cell: PositionCell) -> PositionCell:
        """By the range of its numbers, or by its name, or else by custom. It notes any order that no name states."""
        says, suggests = headings.says_lat_first(cell.source), headings.suggests_lat_first(cell.source)
        is_list = any(not isinstance(each, str) or each.startswith("[") for each in self._bare_pairs(cell))
        cell = cell._replace(lat_first=next(each for each in (says, suggests, not is_list) if each is not None))
        if (trial := self._try(cell)).misses:
            other = self._try(swapped := cell._replace(lat_first=not cell.lat_first))
            if other.hits > trial.hits and (other.far >= CONVINCING_ROWS or other.hits < SMALL_FILE):
                cell, trial = swapped, other
        if says is not cell.lat_first and trial.is_good and trial.first is not None:
            order = "latitude, longitude" if cell.lat_first else "longitude, latitude"
            basis = "which is a guess" + f" from {trial.far} of its rows, with a number beyond 90" * bool(trial.far)
            if trial.far >= min(CONVINCING_ROWS, trial.hits):
                basis = "as the range of the numbers shows"
            self._traits.notes.add(
                f"{cell.source} is read in the order {order}, {basis}, and so has a point at {shown(trial.first)}; "
                "--latlon or --lonlat settles the order"
            )
        return cell

    def order_of(self, name: str) -> bool | None:
        """Whether the latitude is first, or None if the column's cells need no order."""
        cell = PositionCell(name, True, TRIAL)
        return self._ordered(cell).lat_first if self._bare_pairs(cell) else None

    def _are_degrees(self, pair: PositionColumns, trial: Trial) -> bool:
        """And not a width and a length, or whole degrees whose minutes are in other columns."""
        if headings.NamedPair(pair.lat, pair.lon, True) not in self._pairs:
            return trial.decimals > 0 or sum(map(headings.is_coordinate, self._evidence)) <= 2
        if trial.decimals < (1 if trial.highest > WIDEST_THING else MANY_DECIMALS):
            return False
        self._traits.notes.add(
            f"{pair.lat} and {pair.lon} are taken for a position; if they are a size, give --type '{pair.lat}=float'"
        )
        return True

    def find(self, unused: Callable[[str], str]) -> Beside | None:
        """For a new collection. `unused` makes a name that no other column has."""
        for candidate in self._candidates:
            if isinstance(candidate, PositionCell) and self._bare_pairs(candidate):
                candidate = self._ordered(candidate)
            trial = self._try(candidate)
            if not trial.is_good or (trial.has_shapes and find_spec("shapely") is None):
                continue
            if isinstance(candidate, PositionColumns) and not self._are_degrees(candidate, trial):
                continue
            column = Column(unused("geometry"), "shape") if trial.has_shapes else Column(unused("location"), "point")
            if others := [each.source for each in self._candidates if each.source != candidate.source]:
                self._traits.notes.add(
                    f"{column.name} is from {candidate.source}, and not from {' or '.join(others)}; "
                    "--lat with --lon, or --latlon, names other columns"
                )
            return self._beside(candidate._replace(column=column))
        self._note_none()
        return None

    def _beside(self, candidate: Candidate) -> Beside:
        if (trial := self._try(candidate)).has_shapes and candidate.column.type == "point":
            trial = try_on(candidate, self._spool.numbered_cells())
        if trial.misses:
            self._traits.notes.add(
                f"{candidate.column.name} is empty in {trial.misses:,} of the rows, where {candidate.source} is no "
                f"{candidate.column.type} in WGS 84 degrees; the first is {self._traits.unit} {trial.miss}"
            )
        return Beside(candidate)

    def resume(self, collection: Collection, fields: list[Filler], free: list[Column]) -> Beside | None:
        """For a collection that exists: the position that its own records show to be made from these columns.

        Without it, importing a file a second time would take from each record the point that the first time gave it.
        """
        candidates: list[Candidate] = [PositionColumns(pair.lat, pair.lon, TRIAL) for pair in self._pairs]
        candidates += [cell._replace(lat_first=each) for cell in self._cells() for each in (True, False)]
        for column in free if candidates else ():
            records = (record for _, record in islice(collection.scan(), MOST_SCANNED))
            known = [
                ({field.source: record.get(field.column.name) for field in fields}, record[column.name])
                for record in islice((each for each in records if each.get(column.name) is not None), COMPARED)
            ]
            tried = [Beside(candidate._replace(column=column)) for candidate in candidates]
            agreeing = [sum(each.value(cells) == place for cells, place in known) for each in tried]
            if 2 * max(agreeing) > len(known):
                return self._beside(tried[agreeing.index(max(agreeing))].position)
        self._note_none(f"{free[0].name} is left empty, since ")
        return None

    def _note_none(self, start: str = "") -> None:
        likely = [
            name
            for name, evidence in self._evidence.items()
            if any(headings.is_coordinate(name) or _looks_like_both(name, cell) for cell in evidence.sample)
        ]
        numbers = [name for name, each in self._evidence.items() if any(map(_could_be_degrees, each.sample))]
        likely = likely or (numbers if len(numbers) > 1 else [])
        hint = f". They must be WGS 84 degrees, and may be in {', '.join(map(repr, likely[:8]))}" if likely else ""
        self._traits.notes.add(start + NO_POSITION + hint)
        self.note_hemispheres()
