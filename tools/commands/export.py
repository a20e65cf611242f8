import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from keyrange import InvalidInputError
from keyrange.importing.formats import Format, format_of, is_gzip_name
from keyrange.importing.writers.exporter import Exported, Exporter
from keyrange.tools.arguments import CollectionName, Json, StorePath, TenantName, Where, open_store, parse_where
from keyrange.tools.terminal import counted, print_json, printable


def export(
    store: StorePath,
    tenant: TenantName,
    collection: CollectionName,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="It may end in .gz; - for stdout.")],
    format: Annotated[Format | None, typer.Option(help="By default, what the file's name says.")] = None,
    where: Where = None,
    as_json: Json = False,
) -> None:
    """Write a collection's records as CSV, TSV, JSON Lines, GeoJSON or Parquet. The file appears once it is whole."""
    to_stdout = str(file) == "-"
    chosen = format or Format.JSONL if to_stdout else format_of(file.name, format)
    with open_store(store) as opened:
        source = opened.tenant(tenant).collection(collection)
        exporter = Exporter(chosen, source.columns, source.scan(parse_where(where, source)))
        if not to_stdout:
            done = _write_whole(exporter, file)
        elif chosen == Format.PARQUET:
            done = exporter.write_file(sys.stdout.buffer, as_gzip=False)
        else:
            done = exporter.write_text(sys.stdout)
    for note in done.notes:
        print(f"note: {printable(note)}", file=sys.stderr)
    if as_json and not to_stdout:
        print_json({"records": done.records})
    elif not to_stdout:
        print(f"Exported {counted(done.records, 'record')}.")


def _write_whole(exporter: Exporter, file: Path) -> Exported:
    if file.exists() and not file.is_file():
        raise InvalidInputError(f"{file} is not a regular file; give - to write to stdout")
    draft = file.with_name(f".{file.name}.{os.getpid()}")
    try:
        with draft.open("xb") as out:
            done = exporter.write_file(out, is_gzip_name(file.name))
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)
    return done
