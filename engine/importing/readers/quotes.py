"""Telling a quoted cell of several lines from several rows that two stray quotes have merged.

    1,"Blue Door Cafe,3
    2,Pizza 12",5

By the rules of CSV this is one row. Its writer meant two, and what gives that away is that each line would make a row.
"""

import re

from keyrange import InvalidInputError
from keyrange.geo.wellknown import WKT
from keyrange.importing.formats import Notes
from keyrange.importing.readers.tabular import NUMBER
from keyrange.importing.spellings import NOTHING

LINE_BREAK = re.compile(r"\r\n?|\n")
DIGIT = re.compile(r"\d")
LITERAL_HINT = "if quotes are part of the text, give --quotes literal"


def _is_like(cell: str, figure: str) -> bool:
    """Whether the cell could stand in one column with a cell that has digits."""
    if not (cell := cell.strip()) or cell.lower() in NOTHING:
        return True
    return bool(NUMBER.fullmatch(cell) if NUMBER.fullmatch(figure.strip()) else DIGIT.search(cell))


def _is_structure(cell: str) -> bool:
    return (cell[:1], cell[-1:]) in (("[", "]"), ("{", "}")) or (cell.endswith(")") and WKT.match(cell) is not None)


class StrayQuotes:
    """Sees a file's rows as they are read. `widths` are the numbers of cells that a row may have."""

    def __init__(self, separator: str, widths: range, notes: Notes) -> None:
        self._separator, self._widths, self._notes = separator, widths, notes
        # Whether some cell is quoted beyond doubt, which shows that the file's writer knows the rules.
        self.quotes_properly = False
        self._doubtful: int | None = None

    def see_long_row(self, number: int, cells: list[str], raw: str) -> None:
        """For a row of several lines, which `raw` has as the file does."""
        separator, long = self._separator, [cell for cell in cells if LINE_BREAK.search(cell)]
        rejoined = separator.join(cell if cell in long else cell.replace(separator, " ") for cell in cells)
        lines = [line.split(separator) for line in LINE_BREAK.split(rejoined) if line.strip()]
        whole = [line for line in lines if len(line) in self._widths]
        is_wide = len(lines) > 1 and whole and 2 * sum(len(line) >= self._widths.start for line in lines) > len(lines)
        if not is_wide or self._is_meant(cells, long, lines, raw):
            self.quotes_properly = True
            return
        self._notes.add(
            f"line {number} has a quoted cell of {len(lines)} lines that could each be a row; {LITERAL_HINT}", "quotes"
        )
        if self._is_prose(long, raw):
            return
        figures = [at for at, cell in enumerate(cells[: self._widths.start]) if cell not in long and DIGIT.search(cell)]
        figures_agree = any(all(_is_like(line[at], cells[at]) for line in whole) for at in figures)
        # Two lines of a text may have just the right number of commas by chance, but hardly three, or of tabs.
        is_no_chance = figures_agree or len(lines) > 2 or separator != ","
        if len(cells) not in self._widths or (whole == lines and is_no_chance):
            raise self._stray(number)
        if figures_agree or (whole == lines and not figures):
            self._doubtful = self._doubtful or number

    def _is_meant(self, cells: list[str], long: list[str], lines: list[list[str]], raw: str) -> bool:
        """By a writer that quotes every cell, or doubles the quotes inside one, or for JSON or WKT."""
        is_all_quoted = len(cells) > 1 and raw.count('"') - 2 * "".join(cells).count('"') == 2 * len(cells)
        # A quote that is a cell by itself is what is left of an empty one, "", in a row that was swallowed.
        has_doubled = any('"' in cell and cell.strip() != '"' for line in lines for cell in line)
        return is_all_quoted or has_doubled or all(map(_is_structure, long))

    def _is_prose(self, long: list[str], raw: str) -> bool:
        """A person puts a space after a comma, and the program that wrote the file does not."""
        inside, spaced = "".join(long), self._separator + " "
        return inside.count(self._separator) == inside.count(spaced) and spaced + '"' not in raw

    def finish(self) -> None:
        if self._doubtful is not None and not self.quotes_properly:
            raise self._stray(self._doubtful)

    def _stray(self, number: int) -> InvalidInputError:
        return InvalidInputError(
            f'line {number}: a quote (") opens a cell that takes in the next lines, which look like rows of their own; '
            f"{LITERAL_HINT}, and if it is one cell, --quotes standard"
        )
