"""Reading CSV and TSV: finding the separator and the header, then the rows."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice

from keyrange import InvalidInputError
from keyrange.tools.importing.formats import Row, unguard

SEPARATORS = "\t;,|"
SAMPLE_LINES = 200
MAX_CELL = 64 << 20
# A first line such as `sep=;`, by which a file tells spreadsheets its separator.
ANNOUNCED = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)
NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?")


def _split(lines: Iterable[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """The line on which each row starts, and its cells. Empty rows are left out."""
    csv.field_size_limit(MAX_CELL)
    # Strict, or a quote that is never closed would swallow the rows after it.
    reader, start = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ", strict=True), 1
    try:
        for row in reader:
            cells = [unguard(cell.strip()) for cell in row]
            if any(cells):
                yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise InvalidInputError(f"line {start}: a quoted cell is not closed properly ({error})") from None


def _sampled(sample: list[str], separator: str) -> list[tuple[int, list[str]]]:
    rows = []
    with suppress(InvalidInputError):  # The sample may end inside a quoted cell.
        for row in _split(sample, separator):
            rows.append(row)
    return rows


def _commonest_width(rows: list[tuple[int, list[str]]]) -> tuple[int, int]:
    """(how many rows have it, the width) for the commonest number of cells, among rows with more than one."""
    widths = Counter(len(cells) for _, cells in rows if len(cells) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 1))


def _find_separator(sample: list[str]) -> str:
    if sample and (announced := ANNOUNCED.fullmatch(sample[0])):
        return announced[1]
    scores = {separator: _commonest_width(_sampled(sample, separator)) for separator in SEPARATORS}
    # On a tie, commas are likelier to be inside the cells than semicolons or tabs.
    best = max(SEPARATORS, key=lambda separator: scores[separator][0])
    return best if scores[best][0] else ","


def _find_header(rows: list[tuple[int, list[str]]]) -> int:
    """The line of the first row that names the columns in use. A title or a note above it has fewer cells."""
    width = _commonest_width(rows)[1]
    used = {index for _, cells in rows if len(cells) == width for index, cell in enumerate(cells) if cell}
    if sum(len(cells) == 1 for _, cells in rows) > max(10, len(rows) // 2):
        return rows[0][0]
    # One name may be missing: that of the row numbers which data frames write.
    least = max(len(used) - 1, min(2, len(used)))
    full = (number for number, cells in rows if len(cells) >= len(used) and sum(map(bool, cells)) >= least)
    return next(full, rows[0][0])


class Delimited:
    def __init__(self, lines: Iterator[str], separator: str | None, header_line: int | None) -> None:
        if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
            raise InvalidInputError("the separator must be one character, and no quote or line break")
        above = sum(1 for _ in islice(lines, (header_line or 1) - 1))
        sample = list(islice(lines, SAMPLE_LINES))
        self.separator = separator or _find_separator(sample)
        if sample and ANNOUNCED.fullmatch(sample[0]):
            sample[0] = "\n"
        rows = _sampled(sample, self.separator)
        self._rows = _split(chain(("\n" for _ in range(above)), sample, lines), self.separator)
        start = above + (_find_header(rows) if rows and header_line is None else 0)
        self.skipped = 0
        for self.header_line, self._header in self._rows:  # noqa: B020
            if self.header_line >= start:
                break
            self.skipped += 1
        else:
            raise InvalidInputError("there is no header row")
        self._names = [name or f"column_{index}" for index, name in enumerate(self._header, 1)]
        self._check_header(header_line is not None)

    def _check_header(self, is_named: bool) -> None:
        place = f"line {self.header_line}"
        if repeated := [name for name, count in Counter(self._names).items() if count > 1]:
            raise InvalidInputError(f"{place}: the header has {repeated[0]!r} twice; rename one, or give --header-line")
        if not is_named and (numbers := [name for name in self._names if NUMBER.fullmatch(name)]):
            raise InvalidInputError(
                f"{place} has the number {numbers[0]}, so it looks like data; add a header, "
                f"or give --header-line {self.header_line} if it is one"
            )

    def __iter__(self) -> Iterator[Row]:
        names, header = self._names, self._header
        least = max(index for index, name in enumerate(header, 1) if name)
        for number, cells in self._rows:
            if cells == header:
                continue
            if len(cells) < least or any(cells[len(names) :]):
                yield Row(number, {}, f"there are {len(cells)} cells, and the header has {least}")
            else:
                named = zip(names, cells, header, strict=False)
                yield Row(number, {name: cell or None for name, cell, title in named if title or cell})
