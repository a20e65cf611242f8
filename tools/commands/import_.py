import sys
import warnings
from contextlib import nullcontext, suppress
from dataclasses import asdict
from enum import StrEnum
from itertools import zip_longest
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from keyrange import AbstractStore, ImportReport, InvalidInputError, NotFoundError
from keyrange.importing.formats import Format
from keyrange.importing.importer import reading
from keyrange.importing.locating import NO_POSITION
from keyrange.importing.options import ImportOptions, zone_named
from keyrange.tools.arguments import Encoding, Json, StorePath, open_store
from keyrange.tools.terminal import counted, print_json, print_table, printable, progress_bar


class ImportCommand(TyperCommand):
    """Lets `--latlon` and `--lonlat` stand without a column, which Typer has no way to declare."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        filled = [
            f"{each}=" if each in ("--latlon", "--lonlat") and following.startswith("--") else each
            for each, following in zip_longest(args, args[1:], fillvalue="--")
        ]
        return super().parse_args(ctx, filled)


class Quotes(StrEnum):
    STANDARD = "standard"
    LITERAL = "literal"


class Decimal(StrEnum):
    POINT = "point"
    COMMA = "comma"


class Dates(StrEnum):
    DMY = "dmy"
    MDY = "mdy"


def _column(help: str, name: str) -> Any:
    return typer.Option(name, metavar="COL", help=help)


def _pair(help: str, name: str) -> Any:
    return typer.Option(name, metavar="[COL]", help=help)


def import_(
    store: StorePath,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="It may be gzipped; - for stdin.")],
    collection: Annotated[str, typer.Option(help="It is created if need be.")],
    tenant: Annotated[str | None, typer.Option(help="The tenant of all rows.")] = None,
    tenant_column: Annotated[str | None, _column("The column that names each row's tenant.", "--tenant-column")] = None,
    id: Annotated[str | None, _column("The ids. By default the column `id`, or else row numbers.", "--id")] = None,
    number_rows: Annotated[bool, typer.Option("--number-rows", help="Row numbers are the ids.")] = False,
    search: Annotated[list[str] | None, _column("Make its words searchable. Repeatable.", "--search")] = None,
    index: Annotated[list[str] | None, _column("Index it. Repeatable.", "--index")] = None,
    lat: Annotated[str | None, _column("The latitudes.", "--lat")] = None,
    lon: Annotated[str | None, _column("The longitudes.", "--lon")] = None,
    latlon: Annotated[str | None, _pair("The column of both, with the latitude first.", "--latlon")] = None,
    lonlat: Annotated[str | None, _pair("The column of both, with the longitude first.", "--lonlat")] = None,
    types: Annotated[
        list[str] | None, typer.Option("--type", metavar="COL=TYPE", help="Such as zip=text or v=vector:384.")
    ] = None,
    format: Annotated[Format | None, typer.Option(help="By default, what the file's name says.")] = None,
    encoding: Encoding = "utf-8-sig",
    separator: Annotated[str | None, typer.Option(help="By default, found from the first rows.")] = None,
    quotes: Annotated[Quotes | None, typer.Option(help="Whether quotes enclose cells, or are part of them.")] = None,
    header_line: Annotated[int | None, typer.Option(min=1, max=10**6, help="The line with the names.")] = None,
    records: Annotated[str | None, typer.Option(metavar="KEY", help="The JSON key with the records: a.b.")] = None,
    sheet: Annotated[str | None, typer.Option(help="The sheet of a workbook.")] = None,
    decimal: Annotated[Decimal | None, typer.Option(help="The mark before the decimals.")] = None,
    dates: Annotated[Dates | None, typer.Option(help="Whether the day or the month comes first.")] = None,
    timezone: Annotated[str | None, typer.Option(help="For times without one.", show_default="UTC")] = None,
    skip_bad_rows: Annotated[bool, typer.Option("--skip-bad-rows", help="Import the rest, and list them.")] = False,
    unpublished: Annotated[bool, typer.Option("--unpublished", help="A new collection gets no indexes yet.")] = False,
    max_bytes: Annotated[int | None, typer.Option(min=1, help="The most that the file may expand to.")] = None,
    as_json: Json = False,
) -> None:
    """Import records from CSV, TSV, JSON, GeoJSON, xlsx or Parquet: all of them, or none."""
    if (tenant is None) == (tenant_column is None):
        raise typer.BadParameter("give either --tenant or --tenant-column")
    if not all("=" in each for each in types or ()):
        raise typer.BadParameter("--type takes COL=TYPE")
    try:
        options = ImportOptions(
            id=id,
            number_rows=number_rows,
            tenant_column=tenant_column,
            search=search or (),
            index=index or (),
            types={name: kind for name, _, kind in (each.rpartition("=") for each in types or ())},
            lat=lat,
            lon=lon,
            latlon=latlon or latlon == "",
            lonlat=lonlat or lonlat == "",
            format=format,
            encoding=encoding,
            separator="\t" if separator == r"\t" else separator,
            quotes=quotes,
            header_line=header_line,
            records=records,
            sheet=sheet,
            decimal=decimal,
            dates=dates,
            zone=zone_named(timezone),
            skip_bad_rows=skip_bad_rows,
            unpublished=unpublished,
            max_bytes=max_bytes,
        )
    except InvalidInputError as error:
        raise typer.BadParameter(str(error)) from None
    # It warns of charts, styles and the like that it would not write back, and nothing is written back.
    warnings.filterwarnings("ignore", module="openpyxl")
    source = sys.stdin.buffer if str(file) == "-" else file
    try:
        with progress_bar("Importing") as progress, reading(source, tenant, collection, options, progress) as work:
            with _if_there(store) as existing:
                work.check(existing)
            with open_store(store, create=True, readonly=False) as opened:
                report = work.load(opened, progress)
    except InvalidInputError as error:
        raise InvalidInputError(f"{file}: {error}. Nothing was imported") from None
    if as_json:
        print_json(_as_json(report))
    else:
        _print(report)


def _if_there(path: Path) -> AbstractStore | nullcontext[None]:
    with suppress(NotFoundError):
        return open_store(path)
    return nullcontext()


def _as_json(report: ImportReport) -> dict[str, Any]:
    """Programs take a note for something to look at, which a file with no trace of a position is not."""
    shown = asdict(report)
    shown["columns"] = [{key: each[key] for key in ("name", "type", "search", "index")} for each in shown["columns"]]
    shown["notes"] = [note for note in report.notes if note != NO_POSITION]
    return shown | {"no_position": next((note for note in report.notes if NO_POSITION in note), None)}


def _print(report: ImportReport) -> None:
    rows = [["(id)", "text", "", (report.id or "the row's number").lstrip("$")]]
    for column in report.columns:
        options = " ".join(option for option in ("search", "index") if getattr(column, option))
        rows.append([column.name, column.type, options, report.sources[column.name]])
    print_table(["Column", "Type", "Options", "From"], rows, "<<<<")
    for note in report.notes:
        print(f"Note: {printable(note)}.")
    for title, listed in (
        ("Repeated ids (the last row is kept)", report.repeated_ids),
        ("Skipped rows", report.skipped_rows),
    ):
        if listed.count:
            print(f"{title}: {listed.count:,}", *map(printable, listed.first), sep="\n  ")
    print(f"Imported {counted(report.records, 'record')} for {counted(report.tenants, 'tenant')}.")
