"""A file of any format as rows."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from inspect import iscoroutinefunction
from pathlib import Path
from typing import Any

from keyrange import InvalidInputError
from keyrange.arrow import needing_arrow
from keyrange.extras import require
from keyrange.host.forks import Unforkable
from keyrange.importing.formats import FileRow, Format, Traits, format_of
from keyrange.importing.options import ImportOptions
from keyrange.importing.readers.delimited import delimited_rows
from keyrange.importing.readers.documents import document_rows, json_lines
from keyrange.importing.readers.streams import (
    PARQUET_START,
    ZIP_START,
    Content,
    Readable,
    SizeLimit,
    lines_of,
    not_in_encoding,
)

# It is told how much is done, and of how much.
ShowProgress = Callable[[int, int], object]
REPORT_EVERY = 16384


def _name_of(file: Path | Readable) -> str:
    """Web frameworks give an upload a `filename`. A temporary file's `name` may be a number."""
    names = (getattr(file, attribute, None) for attribute in ("filename", "name"))
    return next((os.fspath(name) for name in names if name and isinstance(name, str | Path)), "")


def _blocking(file: Any) -> Any:
    """Starlette's uploads are read with `await`, and have the file itself as `file`."""
    if not iscoroutinefunction(getattr(file, "read", None)):
        return file
    if not hasattr(file, "file"):
        raise TypeError("the file's read is async; give one that blocks, such as an io.BytesIO")
    return file.file


def _format_of(content: Content, name: str, given: Format | None) -> Format:
    """A binary format is known by its first bytes, whatever the file is called."""
    if content.start.startswith(ZIP_START):
        return Format.XLSX
    return Format.PARQUET if content.start.startswith(PARQUET_START) else format_of(name, given)


def _read(content: Content, format: Format, options: ImportOptions, traits: Traits) -> Iterable[FileRow]:
    if options.records is not None and format not in (Format.GEOJSON, Format.JSON):
        raise InvalidInputError(f"--records is for a JSON document, and this is {format}")
    if options.sheet is not None and format != Format.XLSX:
        raise InvalidInputError(f"--sheet is for xlsx, and this is {format}")
    if format == Format.XLSX:
        require("openpyxl", "xlsx")
        with Unforkable():
            from keyrange.importing.readers.workbook import sheet_rows
        return sheet_rows(content, options, traits)
    if format == Format.PARQUET:
        with needing_arrow():
            from keyrange.importing.readers.parquet import parquet_rows
        return parquet_rows(content, traits)
    if format in (Format.GEOJSON, Format.JSON):
        content.on_disk()
        return document_rows(content.text(options.encoding), options.records, traits)
    lines = lines_of(content.text(options.encoding))
    return json_lines(lines, traits) if format == Format.JSONL else delimited_rows(lines, options, traits)


def rows_of(file: Path | Readable, options: ImportOptions, traits: Traits, progress: ShowProgress) -> Iterator[FileRow]:
    """It fills in `traits` before the first row, and adds to their notes until the last."""
    with ExitStack() as opened:
        try:
            content = Content(_blocking(file), SizeLimit(options.max_bytes), opened)
            rows = _read(content, _format_of(content, _name_of(file), options.format), options, traits)
            for count, row in enumerate(rows):
                if count % REPORT_EVERY == 0 and (size := content.stored_size):
                    progress(content.stored_position, size)
                yield row
        except UnicodeError as error:
            # UTF-16 without its mark, or a file that was opened as text and has its own decoder.
            raise not_in_encoding(getattr(error, "encoding", options.encoding), "line 1 or later: ") from None
