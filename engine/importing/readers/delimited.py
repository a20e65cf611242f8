"""Reading CSV and TSV: finding the separator, and splitting the lines into cells."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from importlib.util import find_spec, module_from_spec
from itertools import chain, islice, repeat
from typing import Any

from keyrange import InvalidInputError, Point
from keyrange.importing.formats import FileRow, Texts, Traits, unguard
from keyrange.importing.options import ImportOptions
from keyrange.importing.readers.quotes import LITERAL_HINT, StrayQuotes
from keyrange.importing.readers.streams import zero_byte
from keyrange.importing.readers.tabular import (
    SAMPLE_ROWS,
    NumberedRow,
    commonest_width,
    find_header,
    named_rows,
    widths_under,
)
from keyrange.records.coercion import json_number

SEPARATORS = "\t;,|"
MAX_CELL = 64 << 20
# A first line such as `sep=;`, by which a file tells spreadsheets its separator.
ANNOUNCED = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)
# An export marks itself by quoting every name but that of the ids, and then the first id, as no other writer does.
EXPORT_START = re.compile(r'\$?id([,\t])"(?:[^"]|"\1"|"")*+"\r\n"')
# What an export leaves unquoted: the values that need no quotes and are no text.
EXPORTED_VALUE = re.compile(
    r"(?P<bool>true|false)|(?P<int>-?(?:0|[1-9]\d{0,18}))|(?P<float>-?(?:0|[1-9]\d*)(?:\.\d+)?(?:e[-+]\d{1,3})?)"
    r"|(?P<time>[\d-]{10}T[\d:.]+\+00:00)|(?P<point>POINT \((?P<lon>\S+) (?P<lat>\S+)\))",
    re.ASCII,
)


def _own_parser() -> Any:
    """The limit on a cell's size belongs to the parser's module, so with a copy of that the host keeps its own."""
    spec = find_spec("_csv")
    assert spec is not None and spec.loader is not None
    spec.loader.exec_module(parser := module_from_spec(spec))
    parser.field_size_limit(MAX_CELL)
    return parser


PARSER = _own_parser()


def _split(lines: Iterable[str], separator: str, is_literal: bool) -> Iterator[tuple[int, list[str], list[str]]]:
    """The line on which each row starts, its cells, and its lines as the file has them."""
    taken: list[str] = []

    def taking() -> Iterator[str]:
        for line in lines:
            taken.append(line)
            yield line

    quoting, start = csv.QUOTE_NONE if is_literal else csv.QUOTE_MINIMAL, 1
    # Strict, or a quote that is never closed would swallow the rows after it.
    reader = PARSER.reader(
        taking(), delimiter=separator, quoting=quoting, skipinitialspace=separator != " ", strict=True
    )
    try:
        for cells in reader:
            yield start, cells, taken
            start, taken = start + len(taken), []
    except PARSER.Error as error:
        if "field limit" in str(error):
            raise InvalidInputError(
                f"line {start}: a cell is limited to {MAX_CELL >> 20} MiB; is a quote open?"
            ) from None
        raise InvalidInputError(
            f"line {start}: a quoted cell is not closed properly ({error}); {LITERAL_HINT}"
        ) from None


def _typed_by_people(
    lines: Iterable[str], separator: str, is_literal: bool, strays: StrayQuotes | None = None
) -> Iterator[NumberedRow]:
    for number, row, taken in _split(lines, separator, is_literal):
        raw = "".join(taken)
        if "\0" in raw:
            raise zero_byte(number)
        if strays is not None and len(taken) > 1:
            strays.see_long_row(number, row, raw)
        elif strays is not None and not strays.quotes_properly:
            strays.quotes_properly = raw.startswith('"') or separator + '"' in raw
        cells = [cell.strip() or None for cell in row]
        if any(cells):
            yield number, [cell and unguard(cell) for cell in cells] if "'" in raw else cells
    if strays is not None:
        strays.finish()


def _exported_value(text: str) -> Any:
    """What is none of those values has been added by hand, and is text."""
    found = EXPORTED_VALUE.fullmatch(text)
    with suppress(ValueError):
        match found and found.lastgroup:
            case "bool":
                return text == "true"
            case "int":
                return int(text)
            case "float":
                return json_number(text)
            case "time":
                return datetime.fromisoformat(text)
            case "point" if found:
                return Point(lat=float(found["lat"]), lon=float(found["lon"]))
    return text or None


def _exported(lines: Iterable[str], separator: str) -> Iterator[NumberedRow]:
    """A quoted cell is a text to the letter, even an empty one. The parser does not say which were quoted."""
    for number, row, taken in _split(lines, separator, False):
        raw, place, cells = "".join(taken), 0, []
        for cell in row:
            while raw.startswith(" ", place):
                place += 1
            is_quoted = raw.startswith('"', place)
            cells.append(unguard(cell) if is_quoted else _exported_value(cell))
            place += len(cell) + 1 + (2 + cell.count('"') if is_quoted else 0)
        if cells.count(None) < len(cells):
            yield number, cells


def _sampled(sample: list[str], separator: str, is_literal: bool) -> list[NumberedRow]:
    rows = []
    with suppress(InvalidInputError):  # The sample may end inside a quoted cell.
        for row in _typed_by_people(sample, separator, is_literal):
            rows.append(row)
    return rows


def _find_separator(sample: list[str], is_literal: bool) -> str:
    if sample and (announced := ANNOUNCED.fullmatch(sample[0])) and announced[1] != '"':
        return announced[1]
    scores = {separator: commonest_width(_sampled(sample, separator, is_literal)) for separator in SEPARATORS}
    # On a tie, commas are likelier to be inside the cells than semicolons or tabs.
    best = max(SEPARATORS, key=lambda separator: scores[separator][0])
    return best if scores[best][0] else ","


def _sample_of(lines: Iterator[str]) -> list[str]:
    """Fewer lines if they are very long, since the sample is held in memory."""
    sample, size = [], 0
    for line in islice(lines, SAMPLE_ROWS):
        sample.append(line)
        if (size := size + len(line)) > MAX_CELL and len(sample) > 1:
            break
    return sample


def delimited_rows(lines: Iterator[str], options: ImportOptions, traits: Traits) -> Iterator[FileRow]:
    separator, header_line, is_literal = options.separator, options.header_line, options.quotes == "literal"
    if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
        raise InvalidInputError("the separator must be one character, and no quote or line break")
    above = sum(1 for _ in islice(lines, (header_line or 1) - 1))
    sample = _sample_of(lines)
    if (
        not above
        and options.quotes is None
        and (start := EXPORT_START.match("".join(sample)))
        and separator in (None, start[1])
    ):
        traits.is_export, traits.texts, traits.separator = True, Texts.QUOTED, start[1]
        return named_rows(_exported(chain(sample, lines), start[1]), 1, True, traits)
    traits.texts = Texts.SPELLED
    traits.separator = separator = separator or _find_separator(sample, is_literal)
    if sample and ANNOUNCED.fullmatch(sample[0]):
        sample[0] = "\n"
    sampled = _sampled(sample, separator, is_literal)
    first = find_header(sampled) if sampled and header_line is None else 0
    header = next((cells for number, cells in sampled if number >= first), [""])
    strays = StrayQuotes(separator, widths_under(header), traits.notes) if options.quotes is None else None
    rows = _typed_by_people(chain(repeat("\n", above), sample, lines), separator, is_literal, strays)
    return named_rows(rows, above + first, header_line is not None, traits)
