"""The ways in which a row fills a column: from one cell as it is, or with a position that is made of its cells."""

from typing import Any, NamedTuple

from keyrange import Column, InvalidInputError, Point
from keyrange.checks import column_error, misfit
from keyrange.geo.geojson import as_geometry, as_point
from keyrange.importing.conversion import CellReader, Cells
from keyrange.importing.places import cell_at, degrees, is_nothing, place_in


class PositionColumns(NamedTuple):
    """Two columns of the file that make one point."""

    lat: str
    lon: str
    column: Column

    @property
    def source(self) -> str:
        return f"{self.lat}, {self.lon}"

    def value(self, cells: Cells) -> Point | None:
        lat, lon = cells.get(self.lat), cells.get(self.lon)
        if is_nothing(lat) and is_nothing(lon):
            return None
        return Point(lat=_coordinate(lat, self.lat, "NS", 90), lon=_coordinate(lon, self.lon, "EW", 180))


def _coordinate(cell: Any, name: str, hemispheres: str, limit: int) -> float:
    try:
        return degrees(cell, hemispheres, limit)
    except InvalidInputError as error:
        raise column_error(name, error) from None


class PositionCell(NamedTuple):
    """One column of the file that has a whole position, maybe under a `path` of keys.

    A geohash is none, since any short word would pass for one.
    """

    name: str
    lat_first: bool
    column: Column
    path: tuple[str, ...] = ()

    @property
    def source(self) -> str:
        return ".".join((self.name, *self.path))

    def value(self, cells: Cells) -> Any:
        try:
            place = place_in(cell := cell_at(cells.get(self.name), self.path), self.lat_first)
            if place is cell is not None and not isinstance(cell, Point):
                raise misfit(cell, "a position")
            return place and (as_point(place) if self.column.type == "point" else as_geometry(place))
        except InvalidInputError as error:
            raise column_error(self.source.lstrip("$"), error) from None


class Beside(NamedTuple):
    """A position that nobody asked for. Its source stays in the record, so a row is not refused for a bad one."""

    position: PositionColumns | PositionCell

    @property
    def source(self) -> str:
        return self.position.source

    @property
    def column(self) -> Column:
        return self.position.column

    def value(self, cells: Cells) -> Any:
        try:
            return self.position.value(cells)
        except InvalidInputError:
            return None


Filler = CellReader | PositionColumns | PositionCell | Beside
