"""An export's tables as items: [name, identity] begins a table, and each [rows] after that has some of its rows.

Rows travel in the place of a file, so a replica can begin to answer at once, and never parses a file of a user's.
"""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from keyrange.errors import CorruptionError, InvalidInputError
from keyrange.keyfile.cursor import cursor_over
from keyrange.keyfile.reader import Range
from keyrange.meta.names import DICTIONARIES
from keyrange.meta.rows import Identity
from keyrange.tables.finishing.dictionaries import UNTRAINED, Training, header_size
from keyrange.tenancy.transfer import Export, Rows, TableRows

# An item is full once its rows take this many bytes. A row counts for its key, its value and ROW_BYTES.
ITEM_BYTES, ROW_BYTES = 128 << 10, 16


def as_items(tables: Iterable[TableRows]) -> Iterator[list[Any]]:
    for name, identity, rows in tables:
        yield [name, identity.encode()]
        batch, size = list[bytes | None](), 0
        for key, value in rows:
            batch += key, value
            if (size := size + len(key) + len(value or b"") + ROW_BYTES) >= ITEM_BYTES:
                yield [batch]
                batch, size = [], 0
        if batch:
            yield [batch]


def from_items(items: Iterable[list[Any]]) -> Iterator[TableRows]:
    """Each table's rows must be read before the next table is taken."""
    begun = 0

    def table_number(item: list[Any]) -> int:
        nonlocal begun
        return (begun := begun + (len(item) == 2))

    return (_table_in(own) for _, own in groupby(items, table_number))


def _table_in(items: Iterator[list[Any]]) -> TableRows:
    name, identity = next(items)
    return TableRows(name, _identity_in(identity), _rows_in(items))


def _identity_in(encoded: bytes) -> Identity:
    try:
        identity = Identity.decode(encoded)
    except CorruptionError:
        identity = None
    # Not as damage, which a replica would take for its own.
    if identity is None or identity.compress:
        raise InvalidInputError("a table has options that this release does not offer in a cluster")
    return identity


def _rows_in(items: Iterable[list[Any]]) -> Rows:
    for (batch,) in items:
        yield from zip(batch[::2], batch[1::2], strict=True)


def uncompressed_tables(export: Export) -> Iterator[TableRows]:
    """A cluster does not offer compression, so a compressed table becomes an ordinary one with the same rows."""
    ranges = {name: rows for name, _, rows in export.tables}
    for name, identity, rows in export.tables:
        if identity.compress:
            expanded = _expanded(name, identity, rows, ranges.get(DICTIONARIES + name))
            yield TableRows(name, identity._replace(compress=False), expanded)
        elif not name.startswith(DICTIONARIES):
            yield TableRows(name, identity, cursor_over(rows).rows(b""))


def _expanded(name: bytes, identity: Identity, rows: Range, companion: Range | None) -> Rows:
    stored = None if companion is None else companion.get(b"")
    dictionaries = (UNTRAINED if stored is None else Training.decode(stored)).dictionaries(b"\0" + name)
    header = header_size(identity)
    for key, value in cursor_over(rows).rows(b""):
        if value is not None:
            yield key, value[:header] + dictionaries.expanded(value[header:])
