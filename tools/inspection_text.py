"""`engine inspect` as text."""

from collections.abc import Sequence

from keyrange import FileLayout, Problem, TableLayout
from keyrange.tools.inspection import Inspection
from keyrange.tools.inspection_lists import Listing, collection_listing, table_notes, tenant_listing
from keyrange.tools.terminal import counted, print_table, printable, size
from keyrange.tools.totals import worth_listing

FILES_LISTED = 20


def print_inspection(inspection: Inspection, top: int) -> None:
    print(printable(inspection.path), *inspection.summary(), sep="\n")
    _print_problems(inspection.survey.problems)
    _print_files(inspection)
    _print_listing(tenant_listing(inspection, top))
    _print_listing(collection_listing(inspection, top))
    _print_tables(inspection, top)


def _print_problems(problems: Sequence[Problem]) -> None:
    if problems:
        print(f"\n{counted(len(problems), 'problem')}:", *(printable(each.message) for each in problems), sep="\n")


def _print_files(inspection: Inspection) -> None:
    listed: list[FileLayout] = []
    notes = []
    for kind, files in ("volume", inspection.volumes), ("segment", inspection.segments):
        shown, rest = worth_listing(files, FILES_LISTED, lambda file: file.unlisted_bytes)
        listed += shown
        if rest:
            notes.append(f"and {counted(len(rest), f'more {kind}')}")
    rows: list[tuple[str, ...]] = [
        (file.name, size(file.size), f"{inspection.ranges[file.name]:,}", size(file.unlisted_bytes)) for file in listed
    ]
    _print_listing(Listing(("file", "size", "ranges", "unlisted"), 1, rows, notes))


def _print_listing(listing: Listing) -> None:
    if listing.rows:
        print()
        print_table(listing.header, listing.rows, ("<" * listing.names).ljust(len(listing.header), ">"))
        for note in listing.notes:
            print(note)


def _print_tables(inspection: Inspection, top: int) -> None:
    if listed := inspection.tables[:top]:
        has_notes, every_extent = any(map(table_notes, listed)), inspection.tenant is not None
        print()
        print_table(
            ("tenant", "table", "rows", "live", "dead", *["notes"] * has_notes, "extents (file @ offset + length)"),
            (row for table in listed for row in _table_rows(table, has_notes, every_extent)),
            "<<>>><" + "<" * has_notes,
        )
    if rest := inspection.tables[top:]:
        live = size(sum(table.live_bytes for table in rest))
        print(f"and {counted(len(rest), 'more table')} with {live} live; see --top, --tenant and --json")


def _table_rows(table: TableLayout, has_notes: bool, every_extent: bool) -> list[tuple[str, ...]]:
    extents = [f"{file} @ {offset:,} + {length:,}" for file, offset, length in table.extents] or ["in the log"]
    if len(extents) > 3 and not every_extent:
        extents[2:] = [f"and {len(extents) - 2} more"]
    figures = [table.tenant, table.table, f"{table.rows:,}", size(table.live_bytes), size(table.dead_bytes)]
    figures += [table_notes(table)] * has_notes
    return [(*figures, extents[0]), *((*[""] * len(figures), extent) for extent in extents[1:])]
