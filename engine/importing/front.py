"""The public `import_file`."""

import os
from collections.abc import Iterable, Mapping
from datetime import tzinfo
from pathlib import Path

from keyrange import AbstractStore, AbstractTenant, InvalidInputError
from keyrange.importing.formats import SUFFIXES, Format
from keyrange.importing.importer import reading
from keyrange.importing.options import ImportOptions, zone_named
from keyrange.importing.readers.source import ShowProgress
from keyrange.importing.readers.streams import Readable
from keyrange.importing.report import ImportReport


def _names(given: str | Iterable[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def _format(name: str | None) -> Format | None:
    if name is not None and f".{name}".lower() not in SUFFIXES:
        raise InvalidInputError(f"the format is one of {', '.join(Format)}; not {name!r:.40}")
    return SUFFIXES.get(f".{name}".lower())


def import_file(
    tenant: AbstractTenant | AbstractStore,
    collection: str,
    file: str | os.PathLike[str] | Readable,
    *,
    id: str | None = None,
    number_rows: bool = False,
    tenant_column: str | None = None,
    search: str | Iterable[str] = (),
    index: str | Iterable[str] = (),
    types: Mapping[str, str] | None = None,
    lat: str | None = None,
    lon: str | None = None,
    latlon: str | bool | None = None,
    lonlat: str | bool | None = None,
    format: str | None = None,
    encoding: str = "utf-8-sig",
    separator: str | None = None,
    quotes: str | None = None,
    header_line: int | None = None,
    records: str | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    timezone: str | tzinfo | None = None,
    skip_bad_rows: bool = False,
    unpublished: bool = False,
    max_bytes: int | None = None,
    progress: ShowProgress | None = None,
) -> ImportReport:
    """Imports a file's records into a collection, which is created if need be: all of them, or none.

    `file` is a path, or an open file, which is read from where it stands and left open. The options are the flags of
    `engine import`, by which messages name them; docs/importing.md describes them. With `tenant_column`, the first
    argument is a store. It needs bounded memory, and room in the temporary folder for about twice the expanded file.
    """
    if not isinstance(tenant, AbstractTenant if tenant_column is None else AbstractStore):
        raise TypeError(f"import_file takes a tenant, or with tenant_column a store; not {tenant!r:.60}")
    if not isinstance(file, str | os.PathLike) and not hasattr(file, "read"):
        raise TypeError(f"file must be a path or an open file, such as io.BytesIO; not {type(file).__name__}")
    if not isinstance(types, Mapping | None):
        raise TypeError(f"types takes a dict of the columns' types by their names, not {type(types).__name__}")
    options = ImportOptions(
        id=id,
        number_rows=number_rows,
        tenant_column=tenant_column,
        search=_names(search),
        index=_names(index),
        types=types or {},
        lat=lat,
        lon=lon,
        latlon=latlon or False,
        lonlat=lonlat or False,
        format=_format(format),
        encoding=encoding,
        separator=separator,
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
    source = Path(file) if isinstance(file, str | os.PathLike) else file
    name, show = tenant.name if isinstance(tenant, AbstractTenant) else None, progress or (lambda done, total: None)
    with reading(source, name, collection, options, show) as work:
        work.check(tenant)
        return work.load(tenant, show)
