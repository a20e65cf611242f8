"""An export in any format that is written."""

import gzip
import io
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import IO, Any, NamedTuple, TextIO

from keyrange import Column, InvalidInputError
from keyrange.arrow import needing_arrow
from keyrange.importing.formats import Format
from keyrange.importing.writers.delimited import write_delimited
from keyrange.importing.writers.documents import Records, write_features, write_json_lines


class Exported(NamedTuple):
    records: int
    notes: list[str]


class Exporter:
    def __init__(self, format: Format, columns: list[Column], records: Records) -> None:
        if format == Format.XLSX:
            raise InvalidInputError("xlsx is read but not written, as it would round numbers; spreadsheets open CSV")
        self._format, self._columns, self._count = format, columns, 0
        self._records = self._counted(records)

    def _counted(self, records: Iterable[Any]) -> Iterator[Any]:
        for self._count, record in enumerate(records, 1):
            yield record

    def write_text(self, out: TextIO) -> Exported:
        """For any format but Parquet."""
        notes = []
        if self._format.is_delimited:
            separator = "," if self._format == Format.CSV else "\t"
            notes = write_delimited(out, separator, self._columns, self._records).notes()
        elif self._format == Format.JSONL:
            notes = write_json_lines(out, self._columns, self._records).notes()
        else:
            write_features(out, self._columns, self._records)
        return Exported(self._count, notes)

    def write_file(self, out: IO[bytes], as_gzip: bool) -> Exported:
        with ExitStack() as opened:
            stream: Any = opened.enter_context(gzip.GzipFile("", "wb", 6, out)) if as_gzip else out
            if self._format != Format.PARQUET:
                # Without the mark at the start, spreadsheets take UTF-8 for the local code page.
                text = io.TextIOWrapper(stream, "utf-8-sig" if self._format.is_delimited else "utf-8", newline="")
                opened.callback(text.detach)
                return self.write_text(text)
            with needing_arrow():
                from keyrange.importing.writers.parquet import write_parquet
            write_parquet(stream, self._columns, self._records)
            return Exported(self._count, [])
