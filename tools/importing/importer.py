"""An import: read the whole file, check every row, and only then load."""

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from keyrange import AbstractStore, AbstractTenant, Collection, Column, Error, InvalidInputError, NotFoundError
from keyrange.checks import column_error
from keyrange.tools.importing.conversion import Field, Position, record_from
from keyrange.tools.importing.delimited import Delimited
from keyrange.tools.importing.documents import features, json_lines
from keyrange.tools.importing.formats import Format, Row
from keyrange.tools.importing.inference import Inference
from keyrange.tools.importing.options import Options
from keyrange.tools.importing.spool import Spool, Spooled, Tally
from keyrange.tools.pairfiles import REPORT_EVERY, Report, not_in_encoding, open_text

MAX_LINE = 128 << 20


class Source:
    """A file's rows. `notes` and `separator` are known once they have been read."""

    def __init__(self, path: Path, format: Format, encoding: str, separator: str | None, header_line: int | None):
        self.path, self.format, self.separator = path, format, separator
        self._encoding, self._header_line = encoding, header_line
        self.unit = "feature" if format == Format.GEOJSON else "line"
        self.notes: list[str] = []

    def rows(self, report: Report) -> Iterator[Row]:
        with open_text(self.path, self._encoding, newline="") as (text, size):
            try:
                for count, row in enumerate(self._read(text)):
                    if size and count % REPORT_EVERY == 0:
                        report(text.buffer.tell(), size)
                    yield row
            except UnicodeError as error:
                raise not_in_encoding(text, error) from None

    def _read(self, text: io.TextIOWrapper) -> Iterable[Row]:
        if self.format == Format.GEOJSON:
            return features(text)
        if self.format == Format.JSONL:
            return json_lines(_lines(text))
        table = Delimited(_lines(text), self.separator, self._header_line)
        self.separator = table.separator
        if table.skipped:
            self.notes.append(f"the header is line {table.header_line}; what stands above it was left out")
        return table


def _lines(text: io.TextIOWrapper) -> Iterator[str]:
    while line := text.readline(MAX_LINE):
        if len(line) == MAX_LINE:
            raise InvalidInputError(f"a line is limited to {MAX_LINE >> 20} MiB")
        if "\0" in line:
            raise InvalidInputError("the file holds zero bytes, so it is no text in this encoding; give --encoding")
        yield line


class Import:
    def __init__(self, source: Source, spool: Spool, collection: str, options: Options) -> None:
        self._source, self._spool, self._collection = source, spool, collection
        self._inference = Inference(spool.evidence, options, source.separator, source.unit)
        self._plans: dict[str, tuple[list[Field | Position], list[Column]]] = {}
        self.fields: dict[str, list[Field | Position]] = {}
        self._columns: dict[str, list[Column]] = {}
        self.bad, self.repeated, self.records = spool.bad, Tally(), 0

    @property
    def id_column(self) -> str | None:
        return self._spool.id_column

    @property
    def notes(self) -> list[str]:
        return [*self._source.notes, *self._inference.notes]

    def check(self, store: AbstractStore | None) -> None:
        """Chooses each tenant's columns and converts every row, counting the bad ones. It only reads the store."""
        for tenant, rows in self._spool.by_tenant():
            self._plan(tenant, None if store is None else self._existing(store.tenant(tenant)))
            self.records += sum(1 for _ in self._records(tenant, rows, self.bad, self.repeated))

    def load(self, store: AbstractStore, report: Report, *, published: bool = True) -> None:
        created: list[AbstractTenant] = []
        done = 0

        def counted(records: Iterator[tuple[str, dict[str, Any]]]) -> Iterator[tuple[str, dict[str, Any]]]:
            nonlocal done
            for record in records:
                if (done := done + 1) % REPORT_EVERY == 0:
                    report(done, self.records)
                yield record

        def loads() -> Iterator[tuple[Collection, Iterator[tuple[str, dict[str, Any]]]]]:
            for name, rows in self._spool.by_tenant():
                tenant = store.tenant(name)
                collection = self._existing(tenant)
                if collection is None:
                    collection = tenant.create_collection(self._collection, self._columns[name], published=published)
                    created.append(tenant)
                yield collection, counted(self._records(name, rows, Tally(), Tally()))

        try:
            store.load(loads())
        except BaseException:
            for tenant in created:
                with suppress(Error):
                    if not len(tenant.collection(self._collection)):
                        tenant.drop_collection(self._collection)
            raise

    def _existing(self, tenant: AbstractTenant) -> Collection | None:
        try:
            return tenant.collection(self._collection)
        except NotFoundError:
            return None

    def _plan(self, tenant: str, collection: Collection | None) -> None:
        if collection is not None and self.id_column is None and len(collection):
            raise InvalidInputError("the collection has records, which row numbers as ids would replace; give --id")
        existing = None if collection is None else collection.columns
        if repr(existing) not in self._plans:
            keys = {name for name in (self.id_column, self._spool.tenant_column) if name is not None}
            fields = self._inference.fields(keys, existing)
            self._plans[repr(existing)] = fields, existing or [field.column for field in fields]
        self.fields[tenant], self._columns[tenant] = self._plans[repr(existing)]

    def _records(
        self, tenant: str, rows: Iterator[Spooled], bad: Tally, repeated: Tally
    ) -> Iterator[tuple[str, dict[str, Any]]]:
        """Yields each id's record, from the last of its rows that converts.

        The other rows go to `bad` or `repeated`.
        """
        required = {column.name for column in self._columns[tenant] if column.required and column.default is None}
        for id, same in groupby(rows, lambda row: row.id):
            kept = None
            for row in same:
                try:
                    record = record_from(row.cells, self.fields[tenant], self._source.format.is_delimited)
                    if missing := required - set(record):
                        raise column_error(min(missing), "a value is required")
                except InvalidInputError as error:
                    bad.add(row.number, f", {error}")
                    continue
                if kept is not None:
                    repeated.add(row.number, f" replaces {self._source.unit} {kept[0]}: id {id!r}")
                kept = row.number, record
            if kept is not None:
                yield id, kept[1]


@contextmanager
def reading(source: Source, tenant: str | None, collection: str, options: Options, report: Report) -> Iterator[Import]:
    with TemporaryDirectory(prefix="keyrange-import-") as folder:
        spool = Spool(source.rows(report), Path(folder), tenant, options, source.format.is_delimited)
        if not spool.evidence:
            first = "".join(f"; {source.unit} {number}{message}" for number, message in spool.bad.first[:1])
            raise InvalidInputError(f"there are no rows to import{first}")
        yield Import(source, spool, collection, options)
