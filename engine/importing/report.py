"""What an import tells its user."""

from dataclasses import dataclass, field

from keyrange import Column

EXAMPLES = 5


@dataclass(frozen=True)
class ListedRows:
    """How many rows something happened to, and a sentence on each of the first few."""

    count: int = 0
    first: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class ImportReport:
    """`id` is the file's column of ids, or None for row numbers. With several tenants, `columns` are the first's.

    `sources` has, by column, the file's columns that filled it. `notes` tell of choices that might not be expected.
    """

    records: int
    tenants: int
    id: str | None
    columns: list[Column]
    sources: dict[str, str]
    notes: list[str]
    repeated_ids: ListedRows
    skipped_rows: ListedRows


class RowTally:
    """How often something happened, and the first few times in the file's order."""

    def __init__(self) -> None:
        self.count = 0
        self._first: list[tuple[int, str]] = []

    def add(self, number: int, message: str) -> None:
        """The message goes on from the row's number, so it starts with a comma, a colon or a space."""
        self.count += 1
        self._first = sorted([*self._first, (number, message)])[:EXAMPLES]

    def listed(self, unit: str) -> ListedRows:
        return ListedRows(self.count, [f"{unit} {number}{message}" for number, message in self._first])
