"""A file's rows, read once and sorted on disk by tenant and id, with the evidence that they gave on the way."""

import pickle
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

from keyrange import InvalidInputError
from keyrange.checks import column_error, encode_id, encode_name, misfit, value_too_large
from keyrange.importing.conversion import Cells, as_name
from keyrange.importing.evidence import Evidence
from keyrange.importing.formats import FEATURE_ID, FileRow, Texts, Traits
from keyrange.importing.options import ImportOptions, match_name, require_name
from keyrange.importing.places import is_nothing
from keyrange.importing.report import RowTally
from keyrange.importing.totals import without_totals
from keyrange.keyfile import Keyfile, KeyfileWriter
from keyrange.limits import MAX_COLUMNS, MAX_VALUE

OTHER_IDS = "give --id with a column that every row has, or --number-rows"

# A row's tenant, id, number and cells.
Spooled = tuple[str, str, int, Cells]


class Spool:
    """`tenant` is that of all rows, or None if a column names each one's. Only this process may reach `folder`."""

    def __init__(
        self, rows: Iterable[FileRow], folder: Path, tenant: str | None, options: ImportOptions, traits: Traits
    ) -> None:
        self._tenant, self._options, self._traits = tenant, options, traits
        self.evidence: dict[str, Evidence] = {}
        self.id_column: str | None = None
        self.tenant_column: str | None = None
        self.bad, self.rows = RowTally(), 0
        with KeyfileWriter(folder / "rows") as writer:
            self._extent = writer.add_range(b"rows", self._pairs(without_totals(rows, self.evidence, traits)))
        self._file = Keyfile(folder / "rows")

    def _spooled(self) -> Iterator[Spooled]:
        return map(pickle.loads, map(itemgetter(1), self._file.scan(self._extent)))

    def by_tenant(self) -> Iterator[tuple[str, Iterator[Spooled]]]:
        """The rows of one id come together, in the file's order."""
        return groupby(self._spooled(), itemgetter(0))

    def numbered_cells(self) -> Iterator[tuple[int, Cells]]:
        return map(itemgetter(2, 3), self._spooled())

    def _pairs(self, rows: Iterable[FileRow]) -> Iterator[tuple[bytes, bytes]]:
        for number, cells, fault in rows:
            if fault is not None:
                self.bad.add(number, f": {fault}")
                continue
            if not self.rows:
                self._find_key_columns(cells)
                self._note_if_blank(number, cells)
            self.rows += 1
            try:
                tenant = self._tenant or self._name(cells, self.tenant_column)
                id = str(self.rows) if self.id_column is None else self._name(cells, self.id_column)
                encoded, owner = encode_id(id), encode_name(tenant, "tenant")
                key = len(owner).to_bytes(1) + owner + len(encoded).to_bytes(2) + encoded + number.to_bytes(8)
                if len(packed := pickle.dumps((tenant, id, number, cells))) > MAX_VALUE:
                    raise value_too_large(len(packed))
            except (ValueError, RecursionError) as error:
                self.bad.add(number, f", {error}")
                continue
            self._see(number, cells)
            yield key, packed

    def _find_key_columns(self, cells: Cells) -> None:
        options = self._options
        if options.id is not None and not (options.id == "id" and FEATURE_ID in cells and "id" not in cells):
            self.id_column = require_name(options.id, cells, "--id")
        elif not options.number_rows:
            self.id_column = FEATURE_ID if FEATURE_ID in cells else match_name("id", cells)
        if options.tenant_column is not None:
            self.tenant_column = require_name(options.tenant_column, cells, "--tenant-column")

    def _note_if_blank(self, number: int, cells: Cells) -> None:
        if self._traits.texts is Texts.SPELLED and all(map(is_nothing, cells.values())):
            place = f"{self._traits.unit} {number}"
            self._traits.notes.add(f"{place} has no values, and is taken for a record; remove it if it is for units")

    def _name(self, cells: Cells, column: str | None) -> str:
        cell: Any = cells.get(column or "")
        if (name := as_name(cell)) is not None:
            return name
        problem = misfit(cell, "text or a number") if isinstance(cell, list | dict | bytes) else "a value is required"
        raise column_error(str(column).lstrip("$"), f"{problem}; {OTHER_IDS}" if column == self.id_column else problem)

    def _see(self, number: int, cells: Cells) -> None:
        evidence = self.evidence
        for name, cell in cells.items():
            if name not in evidence:
                if len(evidence) > MAX_COLUMNS + 2:
                    raise InvalidInputError(f"a collection is limited to {MAX_COLUMNS} columns")
                evidence[name] = Evidence(self._traits.texts)
            evidence[name].see(number, cell)
