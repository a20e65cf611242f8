"""Telling a quoted cell of several lines from several rows that two stray quotes have merged.

    1,"Blue Door Cafe,3
    2,Pizza 12",5

By the rules of CSV this is one row. Its writer meant two, and what gives that away is that each line would make a row.
"""

import re

from keyrange import InvalidInputError
from keyrange.importing.formats import Notes
from keyrange.importing.spellings import NOTHING

LINE_BREAK = re.compile(r"\r\n?|\n")
DIGIT = re.compile(r"\d")
LITERAL_HINT = "if quotes are part of the text, give --quotes literal"


def _could_be_figure(cell: str) -> bool:
    return not (cell := cell.strip()) or cell.lower() in NOTHING or DIGIT.search(cell) is not None


class StrayQuotes:
    """Sees a file's rows as they are read. `width` is how many cells a row has."""

    def __init__(self, separator: str, width: int, notes: Notes) -> None:
        self._separator, self._width, self._notes = separator, width, notes
        # Whether some cell is quoted beyond doubt, which shows that the file's writer knows the rules.
        self.quotes_properly = False
        self._doubtful: int | None = None

    def see_long_row(self, number: int, cells: list[str], raw: str) -> None:
        """For a row of several lines, which `raw` has as the file does."""
        separator, long = self._separator, [cell for cell in cells if LINE_BREAK.search(cell)]
        rejoined = separator.join(cell if cell in long else cell.replace(separator, " ") for cell in cells)
        lines = [line.split(separator) for line in LINE_BREAK.split(rejoined) if line.strip()]
        whole = [line for line in lines if len(line) == self._width]
        is_wide = len(lines) > 1 and whole and 2 * sum(len(line) >= self._width for line in lines) > len(lines)
        if not is_wide or any('"' in cell for cell in long):
            self.quotes_properly = True
            return
        self._notes.add(
            f"line {number} has a quoted cell of {len(lines)} lines that could each be a row; {LITERAL_HINT}", "quotes"
        )
        if self._is_prose(long, raw):
            return
        figures = [place for place, cell in enumerate(cells[: self._width]) if cell not in long and DIGIT.search(cell)]
        if len(cells) != self._width or any(all(_could_be_figure(line[at]) for line in whole) for at in figures):
            raise self._stray(number)
        if not figures:
            self._doubtful = self._doubtful or number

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
