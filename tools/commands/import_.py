from contextlib import nullcontext, suppress
from datetime import UTC
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any
from zoneinfo import ZoneInfo

import typer

from keyrange import AbstractStore, InvalidInputError, NotFoundError
from keyrange.checks import encode_name
from keyrange.tools.arguments import Encoding, Json, StorePath, open_store
from keyrange.tools.importing.formats import Format, format_of
from keyrange.tools.importing.importer import Import, Source, reading
from keyrange.tools.importing.options import Options
from keyrange.tools.importing.spool import Tally
from keyrange.tools.terminal import counted, print_json, print_table, printable, progress_bar


class Decimal(StrEnum):
    POINT = "point"
    COMMA = "comma"


class Dates(StrEnum):
    DMY = "dmy"
    MDY = "mdy"


def _column(help: str, name: str) -> Any:
    return typer.Option(name, metavar="COL", help=help)


def import_(
    store: StorePath,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="CSV, TSV, JSON Lines or GeoJSON; - for stdin.")],
    collection: Annotated[str, typer.Option(help="It is created if need be.")],
    tenant: Annotated[str | None, typer.Option(help="The tenant of all rows.")] = None,
    tenant_column: Annotated[str | None, _column("The column that names each row's tenant.", "--tenant-column")] = None,
    id: Annotated[str | None, _column("The ids. By default the column `id`, or else row numbers.", "--id")] = None,
    search: Annotated[list[str] | None, _column("Make its words searchable. Repeatable.", "--search")] = None,
    index: Annotated[list[str] | None, _column("Index it. Repeatable.", "--index")] = None,
    lat: Annotated[str | None, _column("The latitudes.", "--lat")] = None,
    lon: Annotated[str | None, _column("The longitudes.", "--lon")] = None,
    types: Annotated[
        list[str] | None, typer.Option("--type", metavar="COL=TYPE", help="Such as zip=text or v=vector:384.")
    ] = None,
    format: Annotated[Format | None, typer.Option(help="By default, what the file's name says.")] = None,
    encoding: Encoding = "utf-8-sig",
    separator: Annotated[str | None, typer.Option(help="By default, found from the first rows.")] = None,
    header_line: Annotated[int | None, typer.Option(min=1, max=10**6, help="The line with the names.")] = None,
    decimal: Annotated[Decimal | None, typer.Option(help="The mark before the decimals.")] = None,
    dates: Annotated[Dates | None, typer.Option(help="Whether the day or the month comes first.")] = None,
    timezone: Annotated[str | None, typer.Option(help="For times without one.", show_default="UTC")] = None,
    skip_bad_rows: Annotated[bool, typer.Option("--skip-bad-rows", help="Import the rest, and list them.")] = False,
    unpublished: Annotated[bool, typer.Option("--unpublished", help="A new collection gets no indexes yet.")] = False,
    as_json: Json = False,
) -> None:
    """Import records from a file: all of them, or none."""
    if (tenant is None) == (tenant_column is None):
        raise typer.BadParameter("give either --tenant or --tenant-column")
    if (lat is None) != (lon is None):
        raise typer.BadParameter("--lat and --lon go together")
    if not all("=" in each for each in types or ()):
        raise typer.BadParameter("--type takes COL=TYPE")
    try:
        zone = UTC if timezone is None else ZoneInfo(timezone)
    except (KeyError, ValueError, OSError):
        raise typer.BadParameter(f"there is no time zone {timezone!r}; write one like Europe/Berlin") from None
    encode_name(collection, "collection")
    if tenant is not None:
        encode_name(tenant, "tenant")
    chosen = {name: kind for name, _, kind in (each.rpartition("=") for each in types or ())}
    options = Options(id, tenant_column, lat, lon, search or (), index or (), chosen, decimal, dates, zone)
    source = Source(file, format_of(file, format), encoding, "\t" if separator == r"\t" else separator, header_line)
    try:
        with progress_bar("Importing") as report, reading(source, tenant, collection, options, report) as work:
            with _if_there(store) as existing:
                work.check(existing)
            if work.bad.count and not skip_bad_rows:
                raise InvalidInputError(
                    f"{_listed(work.bad, source.unit)[0]} ({counted(work.bad.count, 'bad row')} in all; "
                    "--skip-bad-rows imports the rest)"
                )
            with open_store(store, create=True, readonly=False) as opened:
                work.load(opened, report, published=not unpublished)
    except InvalidInputError as error:
        raise InvalidInputError(f"{file}: {error}. Nothing was imported") from None
    _report(work, source.unit, as_json)


def _if_there(path: Path) -> AbstractStore | nullcontext[None]:
    with suppress(NotFoundError):
        return open_store(path)
    return nullcontext()


def _listed(tally: Tally, unit: str) -> list[str]:
    return [f"{unit} {number}{message}" for number, message in tally.first]


def _report(work: Import, unit: str, as_json: bool) -> None:
    fields = next(iter(work.fields.values()))
    columns = [
        {"name": each.column.name, "type": each.column.type, "search": each.column.search, "index": each.column.index}
        for each in fields
    ]
    tallies = {"repeated_ids": work.repeated, "skipped_rows": work.bad}
    if as_json:
        details = {name: {"count": each.count, "first": _listed(each, unit)} for name, each in tallies.items()}
        counts = {"records": work.records, "tenants": len(work.fields)}
        print_json(counts | {"id": work.id_column, "columns": columns, "notes": work.notes} | details)
        return
    rows = [["(id)", "text", "", (work.id_column or "the row's number").lstrip("$")]]
    for field, column in zip(fields, columns, strict=True):
        options = " ".join(option for option in ("search", "index") if column[option])
        rows.append([field.column.name, field.column.type, options, field.source.lstrip("$")])
    print_table(["Column", "Type", "Options", "From"], rows, "<<<<")
    for note in work.notes:
        print(f"Note: {printable(note)}.")
    for heading, tally in ("Repeated ids (the last row is kept)", work.repeated), ("Skipped rows", work.bad):
        if tally.count:
            print(f"{heading}: {tally.count:,}", *map(printable, _listed(tally, unit)), sep="\n  ")
    print(f"Imported {counted(work.records, 'record')} for {counted(len(work.fields), 'tenant')}.")
