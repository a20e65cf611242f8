"""The page of `engine inspect --html`: each file drawn as its tenants' ranges. It has no scripts."""

from collections import defaultdict
from collections.abc import Iterator
from html import escape
from importlib.resources import files
from string import Template
from typing import NamedTuple

from keyrange import TableLayout
from keyrange.tools.inspection import Inspection
from keyrange.tools.terminal import counted, printable, size

TABLES_LISTED = 100
COLOURS = 10
# Neighbouring ranges thinner than this share of their file are drawn as one.
THINNEST = 1 / 500


class Band(NamedTuple):
    """One block in the drawing of a file: a table's range, or several thin neighbours together."""

    offset: int
    length: int
    tables: list[TableLayout]


def _text(text: str) -> str:
    return escape(printable(text))


def _bands(ranges: list[Band], file_size: int) -> list[Band]:
    thin = THINNEST * file_size
    bands: list[Band] = []
    for band in sorted(ranges, key=lambda each: each.offset):
        last = bands[-1] if bands else None
        if last and max(last.length, band.length) < thin and band.offset - last.offset - last.length < thin:
            last.tables.extend(band.tables)
            bands[-1] = last._replace(length=band.offset + band.length - last.offset)
        else:
            bands.append(band)
    return bands


def _draw_files(inspection: Inspection, colours: dict[str, str]) -> Iterator[str]:
    ranges = defaultdict(list)
    for table in inspection.tables:
        for file, offset, length in table.extents:
            ranges[file].append(Band(offset, length, [table]))
    for name, file_size in inspection.stats.files.items():
        yield f"<h3>{name} <small>{size(file_size)}, {counted(len(ranges[name]), 'range')}</small></h3>"
        yield '<div class="file">'
        for offset, length, tables in _bands(ranges[name], file_size):
            first, alone = tables[0], len(tables) == 1
            title = f"{first.tenant} / {first.table}" if alone else counted(len(tables), "small range")
            yield (
                f'<span class="{colours.get(first.tenant, "other") if alone else "other"}" '
                f'style="left:{offset / file_size:.3%};width:{length / file_size:.3%}" '
                f'title="{_text(title)}: {size(length)} at offset {offset:,}">'
                f"{_text(first.tenant) if alone and length > file_size / 50 else ''}</span>"
            )
        yield "</div>"


def _list_tables(inspection: Inspection, colours: dict[str, str]) -> Iterator[str]:
    for table in inspection.tables[:TABLES_LISTED]:
        figures = f"{table.rows:,}", size(table.live_bytes), size(table.dead_bytes), str(len(table.extents))
        swatch = f'<i class="{colours.get(table.tenant, "other")}"></i>'
        cells = "".join(f"<td>{cell}</td>" for cell in (swatch + _text(table.tenant), _text(table.table), *figures))
        yield f"<tr>{cells}</tr>"
    if (more := len(inspection.tables) - TABLES_LISTED) > 0:
        yield f'<tr><td colspan="6">and {counted(more, "more table")}</td></tr>'


def render_page(inspection: Inspection) -> str:
    largest = inspection.tenant_sizes.most_common(COLOURS)
    colours = {tenant: f"c{rank}" for rank, (tenant, _) in enumerate(largest)}
    return Template((files("keyrange.tools") / "inspection_page.html").read_text(encoding="utf-8")).substitute(
        path=_text(inspection.path),
        summary="<br>".join(map(_text, inspection.summary())),
        files="\n".join(_draw_files(inspection, colours)),
        tables="\n".join(_list_tables(inspection, colours)),
    )
