"""The page of `engine inspect --html`: each file drawn as its tenants' ranges. It has no scripts."""

from collections import defaultdict
from collections.abc import Iterator
from html import escape
from importlib.resources import files
from string import Template
from typing import NamedTuple

from keyrange import FileLayout, TableLayout
from keyrange.tools.inspection import Inspection
from keyrange.tools.inspection_lists import Listing, collection_listing, left_out, table_notes, tenant_listing
from keyrange.tools.terminal import counted, printable, size
from keyrange.tools.totals import Totals, worth_listing

TENANTS_LISTED, COLLECTIONS_LISTED, TABLES_LISTED = 1000, 1000, 100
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


def _draw_files(inspection: Inspection, drawn: list[FileLayout], colours: dict[str, str]) -> Iterator[str]:
    ranges = defaultdict(list)
    for table in inspection.tables:
        for file, offset, length in table.extents:
            ranges[file].append(Band(offset, length, [table]))
    for file_layout in drawn:
        name, file_size, unlisted = file_layout.name, file_layout.size, file_layout.unlisted_bytes
        facts = f"{size(file_size)}, {counted(len(ranges[name]), 'range')}"
        yield f"<h3>{_text(name)} <small>{facts}{f', {size(unlisted)} unlisted' if unlisted else ''}</small></h3>"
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


def _table_listing(inspection: Inspection) -> Listing:
    listed, rest = worth_listing(inspection.tables, TABLES_LISTED, lambda table: table.dead_bytes)
    has_notes = any(map(table_notes, listed))
    rows: list[tuple[str, ...]] = [
        (
            each.tenant,
            each.table,
            f"{each.rows:,}",
            size(each.live_bytes),
            size(each.dead_bytes),
            f"{len(each.extents):,}",
            *[table_notes(each)] * has_notes,
        )
        for each in listed
    ]
    notes = left_out("table", [Totals.of([table]) for table in rest])
    return Listing(("tenant", "table", "rows", "live", "dead", "extents", *["notes"] * has_notes), 2, rows, notes)


def _draw_listing(listing: Listing, colours: dict[str, str]) -> Iterator[str]:
    if not listing.rows:
        return
    yield f'<table class="names{listing.names}">'
    yield f"<tr>{''.join(f'<th>{title.capitalize()}</th>' for title in listing.header)}</tr>"
    for tenant, *cells in listing.rows:
        swatch = f'<i class="{colours.get(tenant, "other")}"></i>'
        yield f"<tr><td>{swatch}{_text(tenant)}</td>{''.join(f'<td>{_text(cell)}</td>' for cell in cells)}</tr>"
    for note in listing.notes:
        yield f'<tr><td colspan="{len(listing.header)}">{_text(note)}</td></tr>'
    yield "</table>"


def render_page(inspection: Inspection) -> str:
    colours = {each.tenant: f"c{rank}" for rank, each in enumerate(inspection.tenants[:COLOURS])}
    sections = {
        "problems": (f'<p class="problem">{_text(each.message)}</p>' for each in inspection.survey.problems),
        "tenants": _draw_listing(tenant_listing(inspection, TENANTS_LISTED), colours),
        "collections": _draw_listing(collection_listing(inspection, COLLECTIONS_LISTED), colours),
        "volumes": _draw_files(inspection, inspection.volumes, colours),
        "segments": _draw_files(inspection, inspection.segments, colours),
        "tables": _draw_listing(_table_listing(inspection), colours),
    }
    return Template((files("keyrange.tools") / "inspection_page.html").read_text(encoding="utf-8")).substitute(
        {name: "\n".join(lines) or '<p class="note">None.</p>' for name, lines in sections.items()},
        path=_text(inspection.path),
        summary="<br>".join(map(_text, inspection.summary())),
    )
