"""Which of a file's columns fill which of a collection's, be it a new one or one that exists."""

from collections import Counter
from collections.abc import Collection as Names
from collections.abc import Iterable

from keyrange import Collection, Column, InvalidInputError
from keyrange.importing import headings
from keyrange.importing.conversion import CellReader, Manner
from keyrange.importing.fillers import Filler, PositionCell, PositionColumns
from keyrange.importing.formats import FEATURE_GEOMETRY, FEATURE_ID, Traits
from keyrange.importing.inference import Inference
from keyrange.importing.locating import Locator
from keyrange.importing.options import ImportOptions, match_name, require_name
from keyrange.importing.spool import Spool
from keyrange.importing.trials import TRIAL
from keyrange.limits import MAX_COLUMNS


class FieldPlanner:
    def __init__(self, spool: Spool, options: ImportOptions, traits: Traits) -> None:
        self._options, self._traits, self._evidence = options, traits, spool.evidence
        self._inference = Inference(spool.evidence, options, traits)
        self._keys = {name for name in (spool.id_column, spool.tenant_column) if name is not None}
        self._types = {self._named(name, "--type"): kind for name, kind in options.types.items()}
        self._search = {self._named(name, "--search") for name in options.search}
        self._index = {self._named(name, "--index") for name in options.index}
        self._locator = Locator(spool, {*self._types, *self._keys}, traits)
        self._pair = self._find_pair()
        self._cell = self._find_cell()

    def _stored_name(self, name: str) -> str:
        if name == FEATURE_GEOMETRY:
            return self._traits.geometry_name or self._unused("geometry")
        return self._unused("id") if name == FEATURE_ID else name.lstrip("$-") or "_"

    def _unused(self, name: str) -> str:
        is_taken = name in self._evidence or name == self._traits.geometry_name
        return self._unused(name + "_") if is_taken else name

    def _named(self, wanted: str, option: str) -> str:
        """The file's column, of which a feature's geometry goes by the name that it is stored under."""
        is_geometry = FEATURE_GEOMETRY in self._evidence and match_name(wanted, self._evidence) is None
        if is_geometry and match_name(wanted, [self._stored_name(FEATURE_GEOMETRY)]):
            return FEATURE_GEOMETRY
        return require_name(wanted, self._evidence, option)

    @property
    def _has_geometry(self) -> bool:
        geometry = self._evidence.get(FEATURE_GEOMETRY)
        return geometry is not None and bool(geometry.kinds or self._traits.geometry_name)

    def _find_pair(self) -> tuple[str, str] | None:
        """The two columns that become a point, and are not stored themselves."""
        options = self._options
        if options.lat is not None and options.lon is not None:
            return self._named(options.lat, "--lat"), self._named(options.lon, "--lon")
        if self._has_geometry or options.latlon or options.lonlat:
            return None
        return headings.usual_pair(self._evidence, self._types)

    def _find_cell(self) -> PositionCell | None:
        """What `--latlon` or `--lonlat` is about."""
        options = self._options
        if not (given := options.latlon or options.lonlat):
            return None
        option, found = "--latlon" if options.latlon else "--lonlat", self._locator.pairs_in_cells()
        if given is True:
            names = [name for name, kind in self._types.items() if kind in Column.GEO_TYPES]
            names += [each.name for each in found]
        else:
            names = [self._named(given, option)]
        if not names:
            raise InvalidInputError(f"{option}: no column has two numbers in each cell; give it the name of one")
        path = next((each.path for each in found if each.name == names[0]), ())
        return PositionCell(names[0], bool(options.latlon), TRIAL, path)

    def _stored(self, pair: Iterable[str], known: Names[str]) -> list[str]:
        """Ids, tenants and the two columns of a point are stored only if an option or the collection names them."""
        asked, used_up = {*self._types, *self._search, *self._index}, {*self._keys, *pair}
        return [
            name
            for name in self._evidence
            if (name not in used_up or name in asked or match_name(name, known))
            and (name != FEATURE_GEOMETRY or self._has_geometry)
        ]

    def for_new(self) -> list[Filler]:
        pair = None if self._traits.is_export and self._options.lat is None else self._pair
        columns = {
            name: self._inference.column(
                name, self._stored_name(name), self._types.get(name), name in self._search, name in self._index
            )
            for name in self._stored(pair or (), ())
        }
        fields: list[Filler] = [self._field(name, column, is_new=True) for name, column in columns.items()]
        if self._traits.is_export and self._traits.geometry_name is not None:
            places = {name: place for place, name in enumerate(self._traits.types)}
            fields.sort(key=lambda field: places.get(field.column.name, len(places)))
        point = Column(self._unused("location"), "point")
        if pair is not None:
            self._locator.note_hemispheres()
            return [*fields, PositionColumns(*pair, point)]
        if self._cell is not None and not self._is_filled_from_cell(fields):
            return [*fields, self._cell._replace(column=point)]
        has_position = any(column.type in Column.GEO_TYPES for column in columns.values())
        if self._pair is not None and not has_position:
            self._traits.notes.add(
                "the file is an export, so {} and {} make no point without --lat and --lon".format(*self._pair)
            )
        # A second geo column would make every search name the one that it means.
        if has_position or self._traits.is_export or len(fields) >= MAX_COLUMNS:
            return fields
        return [*fields, *filter(None, [self._locator.find(self._unused)])]

    def _is_filled_from_cell(self, fields: list[Filler]) -> bool:
        """Whether the column of `--latlon` or `--lonlat` is itself stored as a position."""
        name = self._cell and self._cell.name
        return any(field.source == name and field.column.type in Column.GEO_TYPES for field in fields)

    def _matched(self, name: str, known: dict[str, Column], places: list[Column]) -> Column:
        if name == FEATURE_GEOMETRY and places:
            return next((each for each in places if each.name == self._traits.geometry_name), places[0])
        if (found := match_name(name, known)) is None:
            raise InvalidInputError(f"the collection has no column {name!r}; add it, or import into a new one")
        return known[found]

    def _fields_of(self, known: dict[str, Column], places: list[Column]) -> list[Filler]:
        names = self._stored(filter(None, (*(self._pair or ()), self._cell and self._cell.name)), known)
        columns = {name: self._matched(name, known, places) for name in names}
        sources = Counter(column.name for column in columns.values())
        for name, column in list(columns.items()):
            # An export has "$id" for the ids if a column is called "id".
            if sources[column.name] > 1 and name in self._keys and name != column.name:
                del columns[name]
                sources[column.name] -= 1
        for name in (name for name, count in sources.items() if count > 1):
            self._traits.notes.add(f"{name} is filled by several of the file's columns, and the last with a value wins")
        return [self._field(name, column, is_new=False) for name, column in columns.items()]

    def for_existing(self, columns: list[Column]) -> list[Filler]:
        known = {column.name: column for column in columns}
        places = [column for column in columns if column.type in Column.GEO_TYPES]
        fields = self._fields_of(known, places)
        filled = {field.column.name for field in fields}
        free = [column for column in places if column.name not in filled]
        if self._pair is not None and free:
            return [*fields, PositionColumns(*self._pair, free[0])]
        if self._pair is not None and not all(match_name(name, known) for name in self._pair):
            raise InvalidInputError("the collection has no point column for {!r} and {!r}".format(*self._pair))
        if self._cell is not None and not self._is_filled_from_cell(fields):
            if not free:
                raise InvalidInputError(f"the collection has no point column for {self._cell.name!r}")
            return [*fields, self._cell._replace(column=free[0])]
        return fields

    def resumed(self, collection: Collection, fields: list[Filler], columns: list[Column]) -> Filler | None:
        """What fills a collection's position if none of `fields` does, and if its own records show how."""
        places = [column for column in columns if column.type in Column.GEO_TYPES]
        if not places or any(field.column in places for field in fields):
            return None
        return self._locator.resume(collection, fields, places)

    def _field(self, name: str, column: Column, is_new: bool) -> CellReader:
        options, evidence = self._options, self._evidence[name]
        manner = Manner(zone=options.zone, keeps_digits=is_new)
        if column.type in ("int", "float"):
            manner = manner._replace(decimal=self._inference.way(name, "number"))
            if not is_new or name in self._types:
                self._inference.note_codes(name, column, manner.decimal)
        elif column.type == "timestamp":
            manner = manner._replace(order=self._inference.way(name, "timestamp"))
            if evidence.lacks_zone:
                self._traits.notes.add(
                    f"{name} has no time zone and is read as {options.zone}; --timezone names another"
                )
        elif self._cell is not None and name == self._cell.name:
            manner = manner._replace(lat_first=self._cell.lat_first)
        elif is_new and column.type in Column.GEO_TYPES:
            manner = manner._replace(lat_first=self._locator.order_of(name))
        return CellReader(name, column, manner, self._traits)
