"""An import: read the whole file, check every row, and only then load."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from keyrange import (
    AbstractStore,
    AbstractTenant,
    Collection,
    Column,
    ConflictError,
    Error,
    InvalidInputError,
    NotFoundError,
)
from keyrange.checks import column_error, encode_name
from keyrange.importing.conversion import CellReader
from keyrange.importing.fillers import Filler
from keyrange.importing.formats import Traits
from keyrange.importing.options import ImportOptions
from keyrange.importing.planning import FieldPlanner
from keyrange.importing.readers.source import REPORT_EVERY, ShowProgress, rows_of
from keyrange.importing.readers.streams import Readable
from keyrange.importing.report import ImportReport, RowTally
from keyrange.importing.spool import Spool, Spooled

Records = Iterator[tuple[str, dict[str, Any]]]
# A store takes the rows of any tenants, and a tenant its own.
Destination = AbstractStore | AbstractTenant


class ImportPlan(NamedTuple):
    """`columns` are all of the collection's, and `fields` fill some of them."""

    fields: list[Filler]
    columns: list[Column]
    is_new: bool


def _tenant_in(destination: Destination, name: str) -> AbstractTenant:
    return destination.tenant(name) if isinstance(destination, AbstractStore) else destination


class Import:
    """A file that has been read, to be checked and then loaded."""

    def __init__(self, spool: Spool, collection: str, options: ImportOptions, traits: Traits) -> None:
        self._spool, self._collection, self._options, self._traits = spool, collection, options, traits
        self._planner = FieldPlanner(spool, options, traits)
        self._plans_by_columns: dict[str, ImportPlan] = {}
        self._plans: dict[str, ImportPlan] = {}
        self._repeated, self._count = RowTally(), 0

    def check(self, destination: Destination | None) -> None:
        """Chooses each tenant's columns and converts every row. It only reads the store, which need not exist yet."""
        bad = self._spool.bad
        for name, rows in self._spool.by_tenant():
            existing = None if destination is None else self._existing(_tenant_in(destination, name))
            self._plans[name] = plan = self._plan(existing)
            self._count += sum(1 for _ in self._records(plan, rows, bad, self._repeated))
        if bad.count and not self._options.skip_bad_rows:
            raise InvalidInputError(
                f"{bad.listed(self._traits.unit).first[0]} ({bad.count:,} bad row{'s' * (bad.count > 1)} in all; "
                "--skip-bad-rows imports the rest)"
            )

    def load(self, destination: Destination, progress: ShowProgress) -> ImportReport:
        created: list[AbstractTenant] = []
        done = 0

        def counted(collection: Collection, records: Records) -> Records:
            nonlocal done
            for record in records:
                if (done := done + 1) % REPORT_EVERY == 0:
                    progress(done, self._count)
                yield record
            self._require_ids(collection)

        def loads() -> Iterator[tuple[Collection, Records]]:
            for name, rows in self._spool.by_tenant():
                plan = self._plans[name]
                collection = self._opened(_tenant_in(destination, name), plan, created)
                yield collection, counted(collection, self._records(plan, rows, RowTally(), RowTally()))

        try:
            if isinstance(destination, AbstractStore):
                destination.load(loads())
            else:
                for collection, records in loads():
                    collection.load(records)
        except BaseException:
            for tenant in created:
                with suppress(Error):
                    if not len(tenant.collection(self._collection)):
                        tenant.drop_collection(self._collection)
            raise
        return self._report()

    def _opened(self, tenant: AbstractTenant, plan: ImportPlan, created: list[AbstractTenant]) -> Collection:
        """Another import may have created the collection since the check, and be about to fill it."""
        if not plan.is_new:
            return tenant.collection(self._collection)
        try:
            collection = tenant.create_collection(
                self._collection, plan.columns, published=not self._options.unpublished
            )
        except InvalidInputError:
            if (existing := self._existing(tenant)) is None:
                raise
            if self._spool.id_column is None or existing.columns != plan.columns:
                raise ConflictError(
                    f"the collection {self._collection!r} has just been created; import again"
                ) from None
            return existing
        created.append(tenant)
        return collection

    def _require_ids(self, collection: Collection) -> None:
        if self._spool.id_column is None and len(collection):
            raise InvalidInputError("the collection has records, which row numbers as ids would replace; give --id")

    def _report(self) -> ImportReport:
        fields, unit = next(iter(self._plans.values())).fields, self._traits.unit
        return ImportReport(
            records=self._count,
            tenants=len(self._plans),
            id=self._spool.id_column,
            columns=[field.column for field in fields],
            sources={field.column.name: field.source.lstrip("$") for field in fields},
            notes=self._traits.notes.as_list(),
            repeated_ids=self._repeated.listed(unit),
            skipped_rows=self._spool.bad.listed(unit),
        )

    def _existing(self, tenant: AbstractTenant) -> Collection | None:
        try:
            return tenant.collection(self._collection)
        except NotFoundError:
            return None

    def _plan(self, collection: Collection | None) -> ImportPlan:
        """Tenants whose collections have the same columns share one, unless it depends on their records."""
        if collection is not None:
            self._require_ids(collection)
        columns = [] if collection is None else collection.columns
        if (key := repr(None if collection is None else columns)) not in self._plans_by_columns:
            fields = self._planner.for_new() if collection is None else self._planner.for_existing(columns)
            self._plans_by_columns[key] = ImportPlan(
                fields, columns or [field.column for field in fields], collection is None
            )
        plan = self._plans_by_columns[key]
        resumed = None if collection is None else self._planner.resumed(collection, plan.fields, columns)
        return plan if resumed is None else plan._replace(fields=[*plan.fields, resumed])

    def _converter(self, plan: ImportPlan) -> Callable[[dict[str, Any]], dict[str, Any]]:
        """Empty cells are left out so that defaults apply, but for an export's, which stand for None."""
        fillers = [(field.column.name, field.value) for field in plan.fields]
        required = {column.name for column in plan.columns if column.required and column.default is None}
        own = (field.column for field in plan.fields if isinstance(field, CellReader) and self._traits.is_export)
        blank = {column.name: None for column in own if column.default is not None and not column.required}

        def convert(cells: dict[str, Any]) -> dict[str, Any]:
            record = {name: value for name, read in fillers if (value := read(cells)) is not None}
            if required and (missing := required - record.keys()):
                raise column_error(min(missing), "a value is required")
            return blank | record if blank else record

        return convert

    def _records(self, plan: ImportPlan, rows: Iterable[Spooled], bad: RowTally, repeated: RowTally) -> Records:
        """Yields each id's record, from the last of its rows that converts. The others go to `bad` or `repeated`."""
        convert = self._converter(plan)
        for id, same in groupby(rows, itemgetter(1)):
            kept = None
            for _, _, number, cells in same:
                try:
                    record = convert(cells)
                except InvalidInputError as error:
                    bad.add(number, f", {error}" + "; is it a row of totals?" * (number == self._traits.totals_row))
                    continue
                if kept is not None:
                    repeated.add(number, f" replaces {self._traits.unit} {kept[0]}: id {id!r}")
                kept = number, record
            if kept is not None:
                yield id, kept[1]


@contextmanager
def reading(
    file: Path | Readable, tenant: str | None, collection: str, options: ImportOptions, progress: ShowProgress
) -> Iterator[Import]:
    """`tenant` is None if the options name a column of tenants."""
    encode_name(collection, "collection")
    if tenant is not None:
        encode_name(tenant, "tenant")
    traits = Traits()
    with TemporaryDirectory(prefix="keyrange-import-") as folder:
        spool = Spool(rows_of(file, options, traits, progress), Path(folder), tenant, options, traits)
        if not spool.evidence:
            raise InvalidInputError(
                "; ".join(["there are no rows to import", *spool.bad.listed(traits.unit).first[:1]])
            )
        yield Import(spool, collection, options, traits)
