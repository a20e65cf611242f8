"""What the cells of one column say about its type, in constant memory."""

from typing import Any, NamedTuple

from keyrange.tools.importing import spellings

# The GeoJSON geometries that have a `coordinates` member.
GEOMETRY_TYPES = "Point", "MultiPoint", "LineString", "MultiLineString", "Polygon", "MultiPolygon"

DECIMALS, ORDERS = ("point", "comma"), ("dmy", "mdy")
# Above this, a float cannot hold every integer.
LARGEST_EXACT = 1 << 53
# The years 1990 to 2049, as spreadsheets count days.
SERIAL_DATES = range(32874, 54789)


class Sighting(NamedTuple):
    """A cell as an example for messages, with the number of its line or feature."""

    number: int
    value: Any


class Evidence:
    """`kinds` has the first cell of each kind. `fits` has the ways of writing numbers and dates that all cells fit.

    `doubts` has, under "number" and "timestamp", the first cell that two of those ways read differently.
    """

    def __init__(self, is_delimited: bool) -> None:
        self._is_delimited = is_delimited
        self.kinds: dict[str, Sighting] = {}
        self.counts: dict[str, int] = {}
        self.fits = {"number": set(DECIMALS), "timestamp": set(ORDERS)}
        self.doubts: dict[str, Sighting] = {}
        self.has_fraction = dict.fromkeys(DECIMALS, False)
        self.could_be_serial_dates = is_delimited
        self.too_long_for_float = self.lacks_zone = False

    def see(self, number: int, value: Any) -> None:
        if value is None:
            return
        seen = Sighting(number, value)
        if not isinstance(value, str):
            kind = self._kind_of_json(value)
        elif self._is_delimited:
            kind = self._kind_of_cell(seen)
        else:
            time = spellings.moment(value, "dmy") if value[:4].isdigit() else None
            kind = "timestamp" if time is not None and time.tzinfo else _kind_of_wkt(value)
        self.kinds.setdefault(kind, seen)
        self.counts[kind] = self.counts.get(kind, 0) + 1

    def type(self, decimal: str) -> str:
        kinds = set(self.kinds) - {"nothing"}
        if kinds == {"point", "shape"}:
            return "shape"
        kind = kinds.pop() if len(kinds) == 1 else None
        if kind == "number" and self.fits[kind]:
            if not self.has_fraction[decimal]:
                return "int"
            kind = None if self.too_long_for_float else "float"
        # A "code" is digits that must stay text, an "amount" has a unit, and a "short year" is a date without a
        # century.
        if kind not in (None, "number", "code", "amount", "short year") and self.fits.get(kind, True):
            return kind
        return "text" if self._is_delimited or set(self.kinds) <= {"text", "timestamp"} else "json"

    def _kind_of_json(self, value: Any) -> str:
        if isinstance(value, bool):
            return "bool"
        if isinstance(value, int | float):
            self._note_number(value, DECIMALS)
            return "number"
        if isinstance(value, list):
            return "tags" if all(isinstance(each, str) for each in value) and len({*value}) == len(value) else "json"
        shape = value.get("type")
        if value.keys() == {"lat", "lon"} or (shape == "Point" and "coordinates" in value):
            return "point"
        is_shape = shape in GEOMETRY_TYPES and "coordinates" in value
        return "shape" if is_shape or shape == "GeometryCollection" else "json"

    def _kind_of_cell(self, seen: Sighting) -> str:
        text = seen.value
        if text.lower() in spellings.NOTHING:
            return "nothing"
        if text.lower() in spellings.TRUTHS:
            return "bool"
        numbers = {way: value for way in DECIMALS if (value := spellings.number(text, way)) is not None}
        if numbers and spellings.CODE.fullmatch(text):
            return "code"
        if numbers:
            for way, value in numbers.items():
                self._note_number(value, (way,))
            return self._narrow("number", numbers, seen)
        if times := {way: time for way in ORDERS if (time := spellings.moment(text, way)) is not None}:
            self.lacks_zone |= any(time.tzinfo is None for time in times.values())
            return self._narrow("timestamp", times, seen)
        if spellings.AMOUNT.fullmatch(text):
            return "amount"
        return "short year" if spellings.SHORT_YEAR.fullmatch(text) else _kind_of_wkt(text)

    def _note_number(self, value: float, ways: tuple[str, ...]) -> None:
        self.could_be_serial_dates &= value in SERIAL_DATES if isinstance(value, int) else False
        if isinstance(value, float):
            self.has_fraction |= dict.fromkeys(ways, True)
        else:
            self.too_long_for_float |= abs(value) > LARGEST_EXACT

    def _narrow(self, kind: str, readings: dict[str, Any], seen: Sighting) -> str:
        """Keeps in `fits` only the ways that can read this cell, and notes a doubt if they read it differently."""
        self.fits[kind] &= set(readings)
        if len(set(readings.values())) > 1:
            self.doubts.setdefault(kind, seen)
        return kind


def _kind_of_wkt(text: str) -> str:
    found = spellings.WKT.match(text)
    return "text" if found is None else "point" if found[1].upper() == "POINT" else "shape"
