"""A file's rows, read once and sorted on disk by tenant and id, with the evidence that they gave on the way."""

import marshal
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from keyrange import InvalidInputError
from keyrange.checks import column_error, encode_id, encode_name
from keyrange.keyfile import Keyfile, KeyfileWriter
from keyrange.limits import MAX_COLUMNS
from keyrange.tools.importing.conversion import as_name
from keyrange.tools.importing.evidence import Evidence
from keyrange.tools.importing.formats import FEATURE_ID, Row
from keyrange.tools.importing.options import Options, match_name, require_name

EXAMPLES = 5


class Spooled(NamedTuple):
    tenant: str
    id: str
    number: int
    cells: dict[str, Any]


class Tally:
    """How often something happened, and the first few times in the file's order."""

    def __init__(self) -> None:
        self.count = 0
        self.first: list[tuple[int, str]] = []

    def add(self, number: int, message: str) -> None:
        self.count += 1
        self.first = sorted([*self.first, (number, message)])[:EXAMPLES]


class Spool:
    def __init__(
        self, rows: Iterable[Row], folder: Path, tenant: str | None, options: Options, is_delimited: bool
    ) -> None:
        self._tenant, self._options, self._is_delimited = tenant, options, is_delimited
        self.evidence: dict[str, Evidence] = {}
        self.id_column: str | None = None
        self.tenant_column: str | None = None
        self.bad, self.rows = Tally(), 0
        with KeyfileWriter(folder / "rows") as writer:
            self._extent = writer.add_range(b"rows", self._pairs(rows))
        self._file = Keyfile(folder / "rows")

    def by_tenant(self) -> Iterator[tuple[str, Iterator[Spooled]]]:
        """The rows of one id come together, in the file's order."""
        rows = (Spooled._make(marshal.loads(value)) for _, value in self._file.scan(self._extent))
        return groupby(rows, lambda row: row.tenant)

    def _pairs(self, rows: Iterable[Row]) -> Iterator[tuple[bytes, bytes]]:
        for number, cells, fault in rows:
            if fault is not None:
                self.bad.add(number, f": {fault}")
                continue
            if not self.rows:
                self._find_key_columns(cells)
            self.rows += 1
            try:
                tenant = self._tenant or self._name(cells, self.tenant_column)
                id = str(self.rows) if self.id_column is None else self._name(cells, self.id_column)
                encoded, owner = encode_id(id), encode_name(tenant, "tenant")
                key = len(owner).to_bytes(1) + owner + len(encoded).to_bytes(2) + encoded + number.to_bytes(8)
                packed = marshal.dumps((tenant, id, number, cells))
            except ValueError as error:
                self.bad.add(number, f", {error}")
                continue
            self._see(number, cells)
            yield key, packed

    def _find_key_columns(self, cells: dict[str, Any]) -> None:
        options = self._options
        if options.id is not None and not (options.id == "id" and FEATURE_ID in cells and "id" not in cells):
            self.id_column = require_name(options.id, cells, "--id")
        else:
            self.id_column = FEATURE_ID if FEATURE_ID in cells else match_name("id", cells)
        if options.tenant_column is not None:
            self.tenant_column = require_name(options.tenant_column, cells, "--tenant-column")

    def _name(self, cells: dict[str, Any], column: str | None) -> str:
        name = as_name(cells.get(column or ""))
        if name is None:
            raise column_error(str(column), "a value is required")
        return name

    def _see(self, number: int, cells: dict[str, Any]) -> None:
        for name, cell in cells.items():
            if name not in self.evidence:
                if len(self.evidence) > MAX_COLUMNS + 2:
                    raise InvalidInputError(f"a collection is limited to {MAX_COLUMNS} columns")
                self.evidence[name] = Evidence(self._is_delimited)
            self.evidence[name].see(number, cell)
