"""What a write adds to its tenant's history. finisher.pyx has the bytes of a row, and changes/ reads them.

The history is a hidden table with a row for each commit, written in that commit's own frame. So it is flushed, merged,
moved and recovered with the rows that it tells of, and can never disagree with them.
"""

from collections.abc import Callable, Iterable
from enum import IntEnum

from keyrange.encoding.expiry import wall_clock
from keyrange.instance.fileset import FileSet
from keyrange.layers.scan import last_key
from keyrange.meta.names import HIDDEN, HISTORY, RECORDS, SPREAD, STATE, holds_records, is_hidden, is_tenant, prefix_of
from keyrange.meta.rows import Identity
from keyrange.tables.finishing.finisher import entry

STAMP_SIZE = TIME_SIZE = 8


class EntryKind(IntEnum):
    """The lowest byte of an entry's code. For ROWS, the next two are the kinds of the table's keys and values."""

    ROWS = 1
    RECORDS = 2  # A collection's first entry in a row has its definition as a preface.
    DROP = 3
    RELOAD = 4


def history_end(fileset: FileSet, prefix: bytes, tag: int, offset: int) -> tuple[Identity, int] | None:
    """The identity of the tenant's history, and its last stamp."""
    if (identity := fileset.identity(prefix + HISTORY, tag, offset)) is None:
        return None
    last = last_key(fileset.logged_table(prefix + HISTORY, tag, identity.id).at(offset))
    return identity, int.from_bytes(last or b"")


def history_row(last_stamp: int, entries: bytes) -> tuple[bytes, bytes]:
    """A row for a writer that has the tenant to itself, and so needs no stamp from the journal."""
    now = wall_clock()
    return max(now, last_stamp + 1).to_bytes(STAMP_SIZE), now.to_bytes(TIME_SIZE, "little") + entries


def _name_of(key: bytes) -> bytes:
    """What users call the table, or the collection that it is the records, state or marker of."""
    return key[1 + key[0] :].removeprefix(SPREAD).removeprefix(HIDDEN).removesuffix(RECORDS).removesuffix(STATE)


def entry_starts(key: bytes, identity: Identity, definition_in: Callable[[bytes], bytes]) -> tuple[bytes, bytes]:
    """For `Finisher.record`, of a table that `holds_records`. `definition_in` reads a collection's state."""
    if is_hidden(key):
        definition = definition_in(key.removesuffix(RECORDS) + STATE)
        return entry(EntryKind.RECORDS, _name_of(key), definition), entry(EntryKind.RECORDS, _name_of(key))
    start = entry(EntryKind.ROWS | identity.keys << 8 | identity.value_kind << 16, _name_of(key))
    return start, start


def drop_entries(dropped: Iterable[bytes]) -> bytes:
    """For the tables that a transaction drops. The parts of a spread collection leave that to its marker."""
    return b"".join(
        entry(EntryKind.DROP, _name_of(key), b"")
        for key in dropped
        if is_tenant(prefix_of(key)) and (holds_records(key) or key.startswith(SPREAD, 1 + key[0]))
    )


def reload_entries(loaded: Iterable[bytes]) -> bytes:
    return b"".join(entry(EntryKind.RELOAD, _name_of(key), b"") for key in loaded if holds_records(key))
