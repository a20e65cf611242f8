"""The file formats, and what all their readers yield."""

import re
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

from keyrange import InvalidInputError

# The names of the cells that hold a GeoJSON feature's id and geometry, beside those of its properties.
FEATURE_ID, FEATURE_GEOMETRY = "$id", "$geometry"
# A spreadsheet would run a cell that starts like this, unless an apostrophe comes first.
FORMULA = re.compile(r"'*\s*[=+\-@＝＋－＠]|'*[\t\r\n]")


class Format(StrEnum):
    CSV = "csv"
    TSV = "tsv"
    JSONL = "jsonl"
    GEOJSON = "geojson"

    @property
    def is_delimited(self) -> bool:
        return self in (Format.CSV, Format.TSV)


SUFFIXES = {f".{each}": each for each in Format} | {
    ".txt": Format.CSV,
    ".tab": Format.TSV,
    ".ndjson": Format.JSONL,
    ".json": Format.GEOJSON,
}


class Row(NamedTuple):
    """`number` counts lines, or a GeoJSON file's features. A row with a `fault` could not be split into cells."""

    number: int
    cells: dict[str, Any]
    fault: str | None = None


def format_of(path: Path, named: Format | None) -> Format:
    found = named or SUFFIXES.get(path.suffix.lower())
    if found is None:
        raise InvalidInputError(f"the name {path.name!r} does not tell the format; give --format {'|'.join(Format)}")
    return found


def guard(text: str) -> str:
    """Puts an apostrophe before text that a spreadsheet would run as a formula. `unguard` takes it off."""
    return "'" + text if FORMULA.match(text) else text


def unguard(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell, 1) else cell
