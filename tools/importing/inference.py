"""From the evidence of a whole file and the user's options: the columns, and how to read each."""

from dataclasses import replace
from typing import Any

from keyrange import Column, InvalidInputError
from keyrange.tools.importing.conversion import Field, Position
from keyrange.tools.importing.evidence import DECIMALS, ORDERS, Evidence
from keyrange.tools.importing.formats import FEATURE_GEOMETRY
from keyrange.tools.importing.options import Options, match_name, require_name

# Pairs of the usual names of a latitude and a longitude column, which together become a point.
POSITION_NAMES = (
    (("latitude", "lat"), ("longitude", "lon", "lng", "long")),
    (("纬度",), ("经度",)),
    (("breitengrad",), ("längengrad",)),
    (("stop_lat",), ("stop_lon",)),
    (("decimalLatitude",), ("decimalLongitude",)),
)
WAYS = {"number": (DECIMALS, "--decimal"), "timestamp": (ORDERS, "--dates")}


class Inference:
    """`unit` is "line" or "feature". `notes` tell the user of choices that they might not expect."""

    def __init__(self, evidence: dict[str, Evidence], options: Options, separator: str | None, unit: str) -> None:
        self._evidence, self._options, self._separator, self._unit = evidence, options, separator, unit
        self.notes: dict[str, None] = {}
        self._position = self._find_position()

    def fields(self, left_out: set[str], existing: list[Column] | None) -> list[Field | Position]:
        """How to fill each column, of a new collection or of one with the `existing` columns.

        `left_out` are the file's id and tenant columns. They are stored only if an option names them or the collection
        has them.
        """
        options, names = self._options, self._evidence
        types = {require_name(name, names, "--type"): kind for name, kind in options.types.items()}
        search = {require_name(name, names, "--search") for name in options.search}
        index = {require_name(name, names, "--index") for name in options.index}
        asked = {*types, *search, *index}
        known = {column.name: column for column in existing or ()}
        places = [column for column in known.values() if column.type in Column.GEO_TYPES]
        fields: list[Field | Position] = []
        for name in names:
            column = known.get(match_name(name, known) or "")
            if name in (*left_out, *(self._position or ())) and name not in asked and column is None:
                continue
            if name == FEATURE_GEOMETRY and not names[name].kinds:
                continue
            if existing is None:
                column = self._new_column(name, types.get(name), name in search, name in index)
            elif name == FEATURE_GEOMETRY and places:
                column = places[0]
            if column is None:
                raise InvalidInputError(f"the collection has no column {name!r}; add it, or import into a new one")
            fields.append(self._field(name, column))
        filled = {field.column.name for field in fields}
        free = [column for column in places if column.name not in filled]
        if self._position is not None and existing is None:
            fields.append(Position(*self._position, Column(self._unused("location"), "point")))
        elif self._position is not None and free:
            fields.append(Position(*self._position, free[0]))
        elif self._position is not None and not all(match_name(name, known) for name in self._position):
            raise InvalidInputError("the collection has no point column for {!r} and {!r}".format(*self._position))
        return fields

    def _find_position(self) -> tuple[str, str] | None:
        options, names = self._options, self._evidence
        if options.lat is not None and options.lon is not None:
            return require_name(options.lat, names, "--lat"), require_name(options.lon, names, "--lon")
        if FEATURE_GEOMETRY in names and names[FEATURE_GEOMETRY].kinds:
            return None
        typed = {match_name(name, names) for name in options.types}
        for pair in POSITION_NAMES:
            lat, lon = (next(filter(None, (match_name(each, names) for each in usual)), None) for usual in pair)
            if lat and lon and not typed & {lat, lon}:
                return lat, lon
        return None

    def _unused(self, name: str) -> str:
        return name if name not in self._evidence else self._unused(name + "_")

    def _new_column(self, name: str, given: str | None, search: bool, index: bool) -> Column:
        evidence = self._evidence[name]
        stored_name = self._unused("geometry") if name == FEATURE_GEOMETRY else name.lstrip("$-") or "_"
        kind, _, dims = (given or "").partition(":")
        if not kind and search:
            kind = "tags" if evidence.type("point") == "tags" else "text"
        elif not kind:
            kinds = set(evidence.kinds) - {"nothing"}
            if kinds == {"short year"}:
                raise self._doubt(name, evidence.kinds["short year"], "has no century; write four digits")
            kind = evidence.type(self._way(name, "number") if kinds == {"number"} else "point")
            self._note_strays(name, kind)
        column = Column(stored_name, kind, dims=int(dims) if dims.isdecimal() else None)
        return replace(column, search=search, index=index)

    def _note_strays(self, name: str, chosen: str) -> None:
        """Adds a note if the type chosen may surprise, as when a few stray cells make a column of numbers text."""
        evidence = self._evidence[name]
        usual = max(evidence.counts, key=evidence.counts.__getitem__, default="text")
        if usual == "amount":
            example = evidence.kinds[usual].value
            self.notes[f"{name} is text, because its numbers have a unit, as in {example!r:.40}"] = None
        elif chosen == "int" and evidence.could_be_serial_dates:
            self.notes[f"{name} is int; if these are a spreadsheet's day numbers, format them as dates there"] = None
        elif chosen in ("text", "json") and usual in ("number", "timestamp", "bool", "point", "shape"):
            strays = [seen for kind, seen in evidence.kinds.items() if kind not in (usual, "nothing")]
            cause = f"{self._unit} {min(strays).number} has {min(strays).value!r:.40}" if strays else "spellings differ"
            self.notes[f"{name} is {chosen}, because {cause}; --type overrides that"] = None

    def _field(self, name: str, column: Column) -> Field:
        decimal = self._way(name, "number") if column.type in ("int", "float") else "point"
        order = self._way(name, "timestamp") if column.type == "timestamp" else "dmy"
        if column.type == "timestamp" and self._evidence[name].lacks_zone:
            self.notes[f"{name} has no time zone and is read as {self._options.zone}; --timezone names another"] = None
        return Field(name, column, decimal, order, self._options.zone)

    def _way(self, name: str, kind: str) -> str:
        """How a column writes its numbers or dates: as told, as its cells show, or as the other columns do."""
        (ways, option), evidence = WAYS[kind], self._evidence[name]
        if given := self._options.decimal if kind == "number" else self._options.dates:
            return given
        if len(evidence.fits[kind]) == 1:
            return next(iter(evidence.fits[kind]))
        if kind not in evidence.doubts:
            return ways[0]
        pure = (other for other in self._evidence.values() if set(other.kinds) - {"nothing"} == {kind})
        shown = {way for other in pure if len(other.fits[kind]) == 1 for way in other.fits[kind]}
        doubt = evidence.doubts[kind]
        if len(shown) == 1 and evidence.fits[kind]:
            return shown.pop()
        # Spreadsheets that write a decimal comma do not separate cells with one.
        if kind == "number" and self._separator == "," and "." in doubt.value and evidence.fits[kind]:
            return "point"
        raise self._doubt(name, doubt, f"can be read in two ways; give {option} {' or '.join(ways)}")

    def _doubt(self, name: str, seen: tuple[int, Any], problem: str) -> InvalidInputError:
        place = f"{self._unit} {seen[0]}, column {name!r}"
        return InvalidInputError(f"{place}: {seen[1]!r} {problem}, or keep it with --type '{name}=text'")
