"""Leaving out the row of totals that a spreadsheet has under its data."""

import re
from collections.abc import Iterable, Iterator

from keyrange.importing.evidence import Evidence
from keyrange.importing.formats import FileRow, Texts, Traits

LABEL = re.compile(
    r"(grand )?(totals?|totale|totaal|totalt|sum|summe|suma|gesamt|insgesamt|razem|toplam|"
    r"итого|всего|合计|合計|总计|합계):?",
    re.IGNORECASE,
)


def _is_left_out(row: FileRow, evidence: dict[str, Evidence], traits: Traits, rows_above: int) -> bool:
    """A shop or a sum of money may be called Total too.

    So the other cells must be the sums of their columns, and one must be empty that no other row leaves empty.
    """
    cells = [(name, cell) for name, cell in row.cells.items() if cell is not None]
    if not cells or not LABEL.fullmatch(label := str(cells[0][1])):
        return False
    are_sums = [name in evidence and evidence[name].numbers.is_sum(cell) for name, cell in cells[1:]]
    always_filled = (name for name, each in evidence.items() if sum(each.counts.values()) == rows_above)
    place = f"{traits.unit} {row.number}"
    if are_sums and all(are_sums) and any(row.cells.get(name) is None for name in always_filled):
        traits.notes.add(f"{place} has the totals of the rows above it, and was left out")
        return True
    traits.notes.add(f"{place} starts with {label!r}, and is taken for a record; remove it if it has totals")
    traits.totals_row = row.number
    return False


def without_totals(rows: Iterable[FileRow], evidence: dict[str, Evidence], traits: Traits) -> Iterator[FileRow]:
    """The caller must have added each row to `evidence` when it asks for the next."""
    last, count = None, 0
    for count, row in enumerate(rows):  # noqa: B007
        if last is not None:
            yield last
        last = row
    if last is not None and not (traits.texts is Texts.SPELLED and _is_left_out(last, evidence, traits, count)):
        yield last
