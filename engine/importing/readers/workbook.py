"""Reading a sheet of an xlsx file a row at a time, with each cell as the value that the sheet shows.

openpyxl is used because it gives a cell's error, its number format and its formula. Without those, #DIV/0! would
become an empty cell, and the postcode 01067 the number 1067.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, datetime, time, timedelta
from functools import cached_property
from itertools import islice
from typing import Any

import openpyxl
from openpyxl.cell.read_only import EMPTY_CELL

from keyrange import Error, InvalidInputError
from keyrange.importing.formats import FileRow, Texts, Traits, unguard
from keyrange.importing.options import ImportOptions, listed_names, match_name
from keyrange.importing.readers.archive import Archive, survey
from keyrange.importing.readers.numberformats import as_code
from keyrange.importing.readers.streams import Content
from keyrange.importing.readers.tabular import SAMPLE_ROWS, NumberedRow, filled, find_header, named_rows
from keyrange.limits import MAX_COLUMNS

MOST_ROWS = 1 << 20
# A table of the most columns may stand a little to the right.
MOST_CELLS = MAX_COLUMNS + 100
# How XML holds a control character, such as the carriage return of a line break.
ESCAPED = re.compile(r"_x(00[01][0-9A-Fa-f])_")


@contextmanager
def _damage_refused() -> Iterator[None]:
    """openpyxl has no errors of its own: a damaged file raises whatever its XML or its archive happens to."""
    try:
        yield
    except (Error, MemoryError):
        raise
    except Exception as error:
        raise InvalidInputError(f"this is no xlsx workbook, or a damaged one ({error!s:.100})") from None


def _value(cell: Any) -> Any:
    value = cell.value
    if isinstance(value, str):
        return unguard(ESCAPED.sub(lambda code: chr(int(code[1], 16)), value).strip()) or None
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        value = int(value)
    if type(value) is int and (code := as_code(value, cell.number_format)) is not None:
        return code
    if type(value) is date:
        return datetime.combine(value, time())
    return str(value) if isinstance(value, time | timedelta) else value


def _cells_by_row(sheet: Any) -> Iterator[tuple[Any, ...]]:
    # Some writers state too small a size for the sheet, and the rest would be left out.
    sheet.reset_dimensions()
    rows: Iterator[tuple[Any, ...]] = sheet.iter_rows()
    return rows


class SheetReader:
    def __init__(self, content: Content, archive: Archive, sheet: Any) -> None:
        self._content, self._archive, self._sheet = content, archive, sheet
        self._formula_row: tuple[int, tuple[Any, ...]] = 0, ()

    @cached_property
    def _formulas(self) -> Iterator[tuple[int, tuple[Any, ...]]]:
        """openpyxl gives either formulas or their results, so the sheet may have to be read a second time."""
        book = openpyxl.load_workbook(self._content.stream, read_only=True, keep_links=False)
        return enumerate(_cells_by_row(book[self._sheet.title]), 1)

    def _require_results(self, number: int, cells: tuple[Any, ...]) -> None:
        """Libraries that cannot calculate store no result, or a 0 and the wish that it be calculated on opening."""
        unknown = (None, 0) if self._archive.awaits_calculation else (None,)
        for place, cell in enumerate(cells):
            if cell is not EMPTY_CELL and cell.value in unknown and cell.data_type == "n":
                while self._formula_row[0] < number:
                    self._formula_row = next(self._formulas)
                if self._formula_row[1][place].data_type == "f":
                    raise InvalidInputError(
                        f"cell {cell.coordinate} has a formula that was never calculated; "
                        "open the file in a spreadsheet and save it"
                    )

    def rows(self, is_sample: bool) -> Iterator[NumberedRow]:
        """Each ends at its last value."""
        size, stored = 0, self._content.stored_size
        with _damage_refused():
            for number, cells in enumerate(_cells_by_row(self._sheet), 1):
                if number > MOST_ROWS:
                    raise InvalidInputError(f"a sheet is limited to {MOST_ROWS:,} rows")
                if any(cell.value is not None for cell in cells[MOST_CELLS:] if cell is not EMPTY_CELL):
                    raise InvalidInputError(f"row {number}: a collection is limited to {MAX_COLUMNS} columns")
                values = [None if cell is EMPTY_CELL else _value(cell) for cell in cells[:MOST_CELLS]]
                # The file holds each text once, however many cells have it, and nothing for the gaps between cells.
                size += len(cells) // 8 + sum(len(value) for value in values if type(value) is str)
                self._content.limit.check(size, stored)
                if not is_sample and self._archive.has_formulas:
                    self._require_results(number, cells[:MOST_CELLS])
                while values and values[-1] is None:
                    values.pop()
                if values:
                    yield number, values

    @cached_property
    def sample(self) -> list[NumberedRow]:
        rows = list(islice(self.rows(True), SAMPLE_ROWS))
        width = max((len(cells) for _, cells in rows), default=0)
        return [(number, _widened(cells, width)) for number, cells in rows]

    @property
    def table_width(self) -> int:
        """How many cells are filled in two rows at least, as in a header and a row under it."""
        counts = sorted(filled(cells) for _, cells in self.sample)
        return counts[-2] if len(counts) > 1 else 0


def _widened(cells: list[Any], width: int) -> list[Any]:
    return cells + [None] * (width - len(cells))


def _choose(sheets: dict[str, SheetReader], book: Any, wanted: str | None, traits: Traits) -> SheetReader:
    """Of several sheets, the only one that is wider than notes are, or else the only one with rows."""
    if wanted is not None:
        if (name := match_name(wanted, sheets)) is None:
            raise InvalidInputError(f"--sheet: there is no sheet {wanted!r}; there are {listed_names(sheets)}")
        return sheets[name]
    used = [name for name, sheet in sheets.items() if book[name].sheet_state == "visible" and sheet.sample]
    if not used:
        raise InvalidInputError("there are no rows to import")
    tables = next(filter(None, ([name for name in used if sheets[name].table_width >= n] for n in (3, 2, 1))), used)
    if len(tables) > 1:
        raise InvalidInputError(f"several sheets have rows; give --sheet with one of {listed_names(tables)}")
    if others := [name for name in used if name != tables[0]]:
        traits.notes.add(f"the sheet {tables[0]!r} was read, and not {listed_names(others)}; --sheet names another")
    return sheets[tables[0]]


def sheet_rows(content: Content, options: ImportOptions, traits: Traits) -> Iterator[FileRow]:
    traits.unit, traits.texts, traits.has_number_cells = "row", Texts.SPELLED, True
    with _damage_refused():
        archive = survey(content)
        book = openpyxl.load_workbook(content.stream, read_only=True, data_only=True, keep_links=False)
    sheets = {sheet.title: SheetReader(content, archive, sheet) for sheet in book.worksheets}
    sheet = _choose(sheets, book, options.sheet, traits)
    if archive.merges_rows:
        traits.notes.add(
            "the workbook has cells that are merged down over several rows, and only the first has the value"
        )
    width = len(sheet.sample[0][1]) if sheet.sample else 0
    start = options.header_line or (find_header(sheet.sample) if sheet.sample else 1)
    rows = ((number, _widened(cells, width)) for number, cells in sheet.rows(False))
    if options.header_line is not None:
        rows = (row for row in rows if row[0] >= start)
    return named_rows(rows, start, options.header_line is not None, traits)
