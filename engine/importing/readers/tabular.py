"""Rows under a header, as CSV and workbooks have them: finding the header, and naming each row's cells."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from keyrange import InvalidInputError
from keyrange.importing.formats import FileRow, Traits
from keyrange.importing.spellings import NOTHING

SAMPLE_ROWS, LONGEST_PREAMBLE = 200, 20
NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?")
# No name of a column ends in a colon, or starts with a digit or #.
DETAIL = re.compile(r"^#|:,|,\d")

# The number of a row, and its cells, with None for the empty ones. A row with no other cells is never given.
NumberedRow = tuple[int, list[Any]]


def commonest_width(rows: list[NumberedRow]) -> tuple[int, int]:
    """(how many rows have it, the width) for the commonest number of cells, among rows with more than one."""
    widths = Counter(len(cells) for _, cells in rows if len(cells) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 1))


def filled(cells: list[Any]) -> int:
    return len(cells) - cells.count(None)


def _is_number(cell: Any) -> bool:
    return NUMBER.fullmatch(str(cell)) is not None


def _heads_numbers(rows: list[NumberedRow], used: int) -> bool:
    """Whether the first row has a word for every column, one of them above nothing but numbers."""
    (_, names), *below = rows
    if filled(names) < used or any(_is_number(name) or str(name).lower() in NOTHING for name in names):
        return False
    return any(all(map(_is_number, cells)) for cells in zip(*(cells for _, cells in below), strict=False))


def find_header(rows: list[NumberedRow]) -> int:
    """The number of the first row that names the columns in use. A title or a note above it has fewer cells."""
    width = commonest_width(rows)[1]
    used = {place for _, cells in rows if len(cells) == width for place, cell in enumerate(cells) if cell is not None}
    if sum(len(cells) == 1 for _, cells in rows) > max(10, len(rows) // 2):
        return rows[0][0]
    # One name may be missing: that of the row numbers which data frames write.
    least = max(len(used) - 1, min(2, len(used)))
    fitting = [row for row in rows if len(row[1]) >= len(used) and filled(row[1]) >= least] or rows
    # In a narrow table, a line such as "Exported, 2 May", or one that names groups of columns, lacks only one name too.
    whole = next((place for place, (_, cells) in enumerate(fitting) if filled(cells) >= len(used)), 0)
    is_detail = DETAIL.search(",".join(map(str, fitting[0][1])))
    is_group = fitting[0][1][0] is not None and all(filled(cells) >= len(used) for _, cells in fitting[whole:])
    found = fitting[whole if (is_detail or is_group) and _heads_numbers(fitting[whole:], len(used)) else 0][0]
    return _full_row_above(rows, found) or found


def _full_row_above(rows: list[NumberedRow], found: int) -> int | None:
    """Remarks beside one row of a table make it the widest. The header is then the first row that fills the table.

    A title may fill it too, so the widest row must be shown to be data: by the many rows above it, or by a value that
    another row has as well.
    """
    counts = Counter(place for _, cells in rows for place, cell in enumerate(cells) if cell is not None)
    usual = [place for place, count in counts.items() if count > 1 and 5 * count >= len(rows)]
    full = {number: cells for number, cells in rows if all(at < len(cells) and cells[at] is not None for at in usual)}
    above = [number for number in full if number < found]
    wide_below = [filled(cells) > len(usual) for number, cells in rows if number > found]
    if len(usual) < 2 or found not in full or not above or 2 * sum(wide_below) > len(wide_below):
        return None
    others = [cells for number, cells in full.items() if number > above[0] and cells != full[found]]
    is_data = len(above) > LONGEST_PREAMBLE or any(cells[at] == full[found][at] for cells in others for at in usual)
    return above[0] if is_data else None


def widths_under(header: list[Any]) -> range:
    """The numbers of cells that a row may have, since the last columns may have neither a name nor values."""
    return range(max(index for index, name in enumerate(header, 1) if name is not None), len(header) + 1)


def _names_in(header: list[Any], place: str, number: int, is_certain: bool) -> list[str]:
    names = [f"column_{index}" if name is None else str(name) for index, name in enumerate(header, 1)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InvalidInputError(f"{place}: the header has {repeated[0]!r} twice; rename one, or give --header-line")
    if not is_certain and (numbers := [name for name in names if _is_number(name)]):
        raise InvalidInputError(
            f"{place} has the number {numbers[0]}, so it looks like data; add a header, "
            f"or give --header-line {number} if it is one"
        )
    return names


def named_rows(rows: Iterator[NumberedRow], start: int, is_certain: bool, traits: Traits) -> Iterator[FileRow]:
    """The header is the first row from `start` on. Unless that `is_certain`, one with a number in it is refused."""
    has_skipped = False
    for number, header in rows:  # noqa: B007
        if number >= start:
            break
        has_skipped = True
    else:
        raise InvalidInputError("there is no header row")
    names = _names_in(header, f"{traits.unit} {number}", number, is_certain)
    if has_skipped:
        traits.notes.add(f"the header is {traits.unit} {number}; what stands above it was left out")
    least = widths_under(header).start
    untitled = [name for name, title in zip(names, header, strict=True) if title is None]
    for number, cells in rows:
        if cells == header and not traits.is_export:
            traits.notes.add(f"{traits.unit} {number} repeats the header, and such rows were left out", "header again")
        elif len(cells) != len(names) and (len(cells) < least or filled(cells[len(names) :])):
            first = next(cell for cell in cells if cell is not None)
            yield FileRow(
                number, {}, f"there are {len(cells)} cells, from {first!r:.30} on, and the header has {least}"
            )
        else:
            named = dict(zip(names, cells, strict=False))
            for name in untitled:
                if named.get(name) is None:
                    named.pop(name, None)
            yield FileRow(number, named)
