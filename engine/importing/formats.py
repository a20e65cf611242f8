"""The file formats, and what all their readers give."""

import re
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto
from pathlib import PurePath
from typing import Any, NamedTuple

from keyrange import InvalidInputError
from keyrange.records.columns import SPARE_ID

# The names of the cells that hold a feature's id and geometry, beside those of its properties.
FEATURE_ID, FEATURE_GEOMETRY = SPARE_ID, "$geometry"
# A spreadsheet would run a cell that starts like this, unless an apostrophe comes first.
FORMULA = re.compile(r"'*\s*[=+\-@＝＋－＠]|'*[\t\r\n]")
# JSON Lines has no place for metadata, so an export marks itself by ending its first line with this white space.
JSONL_MARK = "\t\n"
# The member of an exported FeatureCollection that has the types of the columns, and the name of the geometry's.
GEOJSON_MEMBER = "keyrange"


class Format(StrEnum):
    CSV = "csv"
    TSV = "tsv"
    JSONL = "jsonl"
    GEOJSON = "geojson"
    JSON = "json"
    XLSX = "xlsx"
    PARQUET = "parquet"

    @property
    def is_delimited(self) -> bool:
        return self in (Format.CSV, Format.TSV)


SUFFIXES = {f".{each}": each for each in Format} | {
    ".txt": Format.CSV,
    ".tab": Format.TSV,
    ".ndjson": Format.JSONL,
    ".geojsonl": Format.JSONL,
    ".geojsons": Format.JSONL,
    ".xlsm": Format.XLSX,
    ".geoparquet": Format.PARQUET,
    ".pq": Format.PARQUET,
}
GZIP_SUFFIXES = ".gz", ".gzip"


class Texts(Enum):
    """What a cell that is a `str` may stand for."""

    # Any value, as a person would type it: in CSV and in a workbook.
    SPELLED = auto()
    # Only what JSON has no type for: a time with its zone, or WKT.
    JSON = auto()
    # Only what an exported CSV has to quote: JSON, or WKT.
    QUOTED = auto()


class FileRow(NamedTuple):
    """`number` counts in the file's `unit`. A row with a `fault` could not be split into cells."""

    number: int
    cells: dict[str, Any]
    fault: str | None = None


class Notes:
    """What the user should know of choices that they might not expect. The first on each topic is kept."""

    def __init__(self) -> None:
        self._by_topic: dict[object, str] = {}

    def add(self, note: str, topic: object = None) -> None:
        self._by_topic.setdefault(topic or note, note)

    def as_list(self) -> list[str]:
        return list(self._by_topic.values())


@dataclass
class Traits:
    """What a reader has found out about its file, by the time that it gives the first row."""

    unit: str = "line"
    texts: Texts = Texts.JSON
    separator: str | None = None
    # A workbook tells a number from the same digits as text.
    has_number_cells: bool = False
    # An export's columns are those of its collection, so none is to be added or merged, and null means None.
    is_export: bool = False
    # The types that the file itself states, as for `--type`, and what it calls the column of FEATURE_GEOMETRY.
    types: dict[str, str] = field(default_factory=dict)
    geometry_name: str | None = None
    # The number of a last row that may have totals, but was not left out.
    totals_row: int | None = None
    notes: Notes = field(default_factory=Notes)


def is_gzip_name(name: str) -> bool:
    return name.lower().endswith(GZIP_SUFFIXES)


def format_of(name: str, given: Format | None) -> Format:
    path = PurePath(name.lower())
    found = given or SUFFIXES.get(PurePath(path.stem).suffix if is_gzip_name(name) else path.suffix)
    if found is None:
        cause = f"the name {PurePath(name).name!r} does not tell" if name else "the file has no name that tells"
        raise InvalidInputError(f"{cause} the format; give --format {'|'.join(Format)}")
    return found


def guard(text: str) -> str:
    """Puts an apostrophe before text that a spreadsheet would run as a formula. `unguard` takes it off."""
    return "'" + text if FORMULA.match(text) else text


def unguard(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell, 1) else cell
