"""Telling a quoted cell of several lines from several rows that two stray quotes have merged.

    1,"Blue Door Cafe,3
    2,Pizza 12",5

By the rules of CSV this is one row. Its writer meant two, and what gives that away is that each line would make a row.
"""

import re

from keyrange import InvalidInputError
from keyrange.geo.wellknown import WKT
from keyrange.importing.formats import Notes
from keyrange.importing.places import is_nothing
from keyrange.importing.readers.tabular import NUMBER

LINE_BREAK = re.compile(r"\r\n?|\n")
DIGIT = re.compile(r"\d")
LITERAL_HINT = "if quotes are part of the text, give --quotes literal"


def _are_like(cells: list[str], figure: str) -> bool:
    """Whether those that are not empty, and they are several, could stand in one column with a cell that has digits."""
    is_like = NUMBER.fullmatch if NUMBER.fullmatch(figure.strip()) else DIGIT.search
    filled = [cell.strip() for cell in cells if not is_nothing(cell.strip())]
    return len(filled) > 1 and all(map(is_like, filled))


def _is_all_quoted(cells: list[str], raw: str) -> bool:
    return len(cells) > 1 and raw.count('"') - 2 * "".join(cells).count('"') == 2 * len(cells)


def _has_doubled_quotes(lines: list[list[str]]) -> bool:
    """A quote that is a cell by itself is only what is left of an empty one, "", in a row that was swallowed."""
    return any('"' in cell and cell.strip() != '"' for line in lines for cell in line)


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
        """For a row of several lines, which `raw` has as the file does. It is passed, noted, doubted or refused."""
        separator, long = self._separator, [cell for cell in cells if LINE_BREAK.search(cell)]
        rejoined = separator.join(cell if cell in long else cell.replace(separator, " ") for cell in cells)
        lines = [line.split(separator) for line in LINE_BREAK.split(rejoined) if line.strip()]
        if not self._could_be_rows(lines) or _is_all_quoted(cells, raw) or all(map(_is_structure, long)):
            self.quotes_properly = True
            return
        self._notes.add(
            f"line {number} has a quoted cell of {len(lines)} lines that could each be a row; {LITERAL_HINT}", "quotes"
        )
        whole = [line for line in lines if len(line) in self._widths]
        figures = [at for at, cell in enumerate(cells[: self._widths.start]) if cell not in long and DIGIT.search(cell)]
        figures_agree = any(_are_like([line[at] for line in whole], cells[at]) for at in figures)
        if not (figures_agree and whole == lines) and (_has_doubled_quotes(lines) or self._is_prose(long, raw)):
            return
        # The lines of a text may have just the right number of commas by chance, but hardly of tabs.
        if len(cells) not in self._widths or (whole == lines and (figures_agree or separator != ",")):
            raise self._stray(number)
        if figures_agree or (whole == lines and (not figures or len(lines) > 2)):
            self._doubtful = self._doubtful or number

    def _could_be_rows(self, lines: list[list[str]]) -> bool:
        """One has a row's number of cells, and most have no fewer."""
        sizes = [len(line) for line in lines]
        wide = sum(size >= self._widths.start for size in sizes)
        return 1 < len(lines) < 2 * wide and any(size in self._widths for size in sizes)

    def _is_prose(self, long: list[str], raw: str) -> bool:
        """A person puts a space or a line break after a comma, and the program that wrote the file does not."""
        allowed = (" ", "\r", "\n") if self._separator == "," else (" ",)
        rests = (rest for cell in long for rest in cell.split(self._separator)[1:])
        return all(rest.startswith(allowed) for rest in rests) and self._separator + ' "' not in raw

    def finish(self) -> None:
        if self._doubtful is not None and not self.quotes_properly:
            raise self._stray(self._doubtful)

    def _stray(self, number: int) -> InvalidInputError:
        return InvalidInputError(
            f'line {number}: a quote (") opens a cell that takes in the next lines, which look like rows of their own; '
            f"{LITERAL_HINT}, and if it is one cell, --quotes standard"
        )
