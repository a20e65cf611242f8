import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from keyrange import InvalidInputError
from keyrange.tools.arguments import CollectionName, Json, StorePath, TenantName, Where, open_store, parse_where
from keyrange.tools.importing.exporter import write_records
from keyrange.tools.importing.formats import Format, format_of
from keyrange.tools.terminal import counted, print_json


def export(
    store: StorePath,
    tenant: TenantName,
    collection: CollectionName,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="CSV, TSV, JSON Lines or GeoJSON; - for stdout.")],
    format: Annotated[Format | None, typer.Option(help="By default, what the file's name says.")] = None,
    where: Where = None,
    as_json: Json = False,
) -> None:
    """Write a collection's records to a file, which appears only once it is whole."""
    to_stdout = str(file) == "-"
    chosen = format or Format.JSONL if to_stdout else format_of(file, format)
    with open_store(store) as opened:
        source = opened.tenant(tenant).collection(collection)
        records = source.scan(parse_where(where, source))
        if to_stdout:
            write_records(sys.stdout, chosen, source.columns, records)
            return
        if file.exists() and not file.is_file():
            raise InvalidInputError(f"{file} is not a regular file; give - to write to stdout")
        draft = file.with_name(f".{file.name}.{os.getpid()}")
        try:
            # Without the mark at the start, spreadsheets take UTF-8 for the local code page.
            with draft.open("x", encoding="utf-8-sig" if chosen.is_delimited else "utf-8", newline="") as out:
                count = write_records(out, chosen, source.columns, records)
            draft.replace(file)
        finally:
            draft.unlink(missing_ok=True)
    if as_json:
        print_json({"records": count})
    else:
        print(f"Exported {counted(count, 'record')}.")
