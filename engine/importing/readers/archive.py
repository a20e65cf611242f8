"""Looking through the zip archive of an xlsx file before openpyxl does, which holds much of it in memory."""

import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass

from keyrange import InvalidInputError
from keyrange.importing.readers.streams import CHUNK, Content

# The texts are held at about their size, and the XML of the other parts but for sheets at many times its size.
MOST_TEXTS, MOST_OTHER = 512 << 20, 32 << 20
NEVER_HELD = re.compile("/(worksheets|media|pivotCache|embeddings|model)/|calcChain")
# A row of a sheet is held whole. No spreadsheet has more columns.
MOST_ROW_CELLS = 16384
ROW_END, CELL, FORMULA = (re.compile(each) for each in (rb"</(?:\w+:)?row>", rb"<(?:\w+:)?c\b", rb"<(?:\w+:)?f\b"))
MERGED_DOWN = re.compile(rb'mergeCell ref="[A-Z]+(\d+):[A-Z]+(?!\1")\d')


@dataclass
class Archive:
    """What any of its sheets has."""

    awaits_calculation: bool = False
    has_formulas: bool = False
    merges_rows: bool = False


def _pieces(archive: zipfile.ZipFile, name: str) -> Iterator[bytes]:
    """Each ends with a tag, unless that is very long."""
    with archive.open(name) as part:
        rest = b""
        while chunk := part.read(CHUNK):
            whole, _, after = (rest + chunk).rpartition(b">")
            yield whole + b">"
            rest = after[-CHUNK:]


def _survey_sheet(pieces: Iterator[bytes], found: Archive) -> None:
    cells = 0
    for piece in pieces:
        found.has_formulas |= FORMULA.search(piece) is not None
        found.merges_rows |= MERGED_DOWN.search(piece) is not None
        first, *others = ROW_END.split(piece)
        if (cells := cells + len(CELL.findall(first))) > MOST_ROW_CELLS:
            raise InvalidInputError(f"a row of a sheet is limited to {MOST_ROW_CELLS:,} cells")
        cells = len(CELL.findall(others[-1])) if others else cells


def survey(content: Content) -> Archive:
    """It goes by the sizes that the archive lists, beyond which zipfile never expands a part."""
    found = Archive()
    with zipfile.ZipFile(content.on_disk()) as archive:
        sizes = {part.filename: part.file_size for part in archive.infolist()}
        if "[Content_Types].xml" not in sizes:
            raise InvalidInputError("this is a zip archive, and no xlsx workbook; unpack it first")
        content.limit.check(sum(sizes.values()), content.stored_size)
        for name, size in sizes.items():
            most = MOST_TEXTS if "sharedstrings" in name.lower() else MOST_OTHER
            if size > most and not NEVER_HELD.search(name):
                raise InvalidInputError(f"the part {name!r:.60} is limited to {most >> 20} MiB; save the sheet as CSV")
            if "/worksheets/" in name:
                _survey_sheet(_pieces(archive, name), found)
            elif name.endswith("/workbook.xml"):
                found.awaits_calculation = any(b'fullCalcOnLoad="1"' in piece for piece in _pieces(archive, name))
    return found
