"""What a write adds to its tenant's history. finisher.pyx has the bytes of a row, and changes/ reads them.

The history is a hidden table with a row for each commit, written in that commit's own frame. So it is flushed, merged,
moved and recovered with the rows that it tells of, and can never disagree with them.
"""

from collections.abc import Iterable
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from keyrange.caches import remember
from keyrange.encoding.expiry import wall_clock
from keyrange.instance.engine import Engine
from keyrange.instance.fileset import FileSet
from keyrange.layers.scan import last_key
from keyrange.log.control import Control
from keyrange.log.logfiles import split_position
from keyrange.meta.names import HIDDEN, HISTORY, RECORDS, SPREAD, STATE, holds_records, is_hidden, is_tenant, prefix_of
from keyrange.meta.rows import Identity
from keyrange.tables.finishing.finisher import entry

STAMP_SIZE = TIME_SIZE = 8
CACHED_ENDS = 1 << 14


class EntryKind(IntEnum):
    """The lowest byte of an entry's code. For ROWS, the next two are the kinds of the table's keys and values."""

    ROWS = 1
    RECORDS = 2  # A collection's first entry in a row has its definition as a preface.
    DROP = 3
    RELOAD = 4


# Added to the code of a DROP or a RELOAD.
OF_COLLECTION = 0x100


class HistoryEnd(NamedTuple):
    """A tenant's history table, and its last stamp at `position` under this control page."""

    identity: Identity
    stamp: int
    control: Control
    position: int


def history_end(engine: Engine, fileset: FileSet, prefix: bytes, tag: int, position: int) -> HistoryEnd | None:
    """Its stamp may be an earlier one, if all since were given by the journal, which then keeps above them itself.

    Any other way for a history to change involves a drop.
    """
    known: HistoryEnd | None = engine.history_ends.get(prefix)
    control = fileset.control
    if known is not None and known.control is control and control.last_drop <= min(known.position, position):
        return known
    if (end := exact_history_end(fileset, prefix, tag, position)) is not None:
        remember(engine.history_ends, prefix, end, CACHED_ENDS)
    return end


def exact_history_end(fileset: FileSet, prefix: bytes, tag: int, position: int) -> HistoryEnd | None:
    offset = split_position(position)[1]
    if (identity := fileset.identity(prefix + HISTORY, tag, offset)) is None:
        return None
    last = last_key(fileset.logged_table(prefix + HISTORY, tag, identity.id).at(offset))
    return HistoryEnd(identity, int.from_bytes(last or b""), fileset.control, position)


def history_row(last_stamp: int, entries: bytes) -> tuple[bytes, bytes]:
    """A row for a writer that has the tenant to itself, and so needs no stamp from the journal."""
    now = wall_clock()
    return max(now, last_stamp + 1).to_bytes(STAMP_SIZE), now.to_bytes(TIME_SIZE, "little") + entries


def _name_of(key: bytes) -> bytes:
    """What users call the table, or the collection that it is the records, state or marker of."""
    return key[1 + key[0] :].removeprefix(SPREAD).removeprefix(HIDDEN).removesuffix(RECORDS).removesuffix(STATE)


@lru_cache(maxsize=1024)
def table_entry_starts(key: bytes, identity: Identity) -> tuple[bytes, bytes]:
    """For `Finisher.record`."""
    start = entry(EntryKind.ROWS | identity.keys << 8 | identity.value_kind << 16, _name_of(key))
    return start, start


@lru_cache(maxsize=1024)
def records_entry_starts(key: bytes, definition: bytes) -> tuple[bytes, bytes]:
    return entry(EntryKind.RECORDS, _name_of(key), definition), entry(EntryKind.RECORDS, _name_of(key))


def _event(kind: EntryKind, key: bytes) -> bytes:
    return entry(kind | OF_COLLECTION * is_hidden(key), _name_of(key), b"")


def drop_entries(dropped: Iterable[bytes]) -> bytes:
    """For the tables that a transaction drops. The parts of a spread collection leave that to its marker."""
    return b"".join(
        _event(EntryKind.DROP, key)
        for key in dropped
        if is_tenant(prefix_of(key)) and (holds_records(key) or key.startswith(SPREAD, 1 + key[0]))
    )


def reload_entries(loaded: Iterable[bytes]) -> bytes:
    return b"".join(_event(EntryKind.RELOAD, key) for key in loaded if holds_records(key))
