"""Change, and the changes in a row of history."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from keyrange.changes.stream import HistoryRow
from keyrange.encoding.bounds import key_at
from keyrange.encoding.codec import Codec
from keyrange.encoding.expiry import moment_of
from keyrange.host.forks import Unforkable
from keyrange.tables.finishing.finisher import DELETE_KIND, PUT_KIND, operations_in
from keyrange.tables.finishing.history import OF_COLLECTION, EntryKind

# A stamp that is more than this many microseconds ahead of its writer's clock is from before the clock was put back.
LONGEST_COMMIT = 60_000_000

Kind = Literal["put", "delete", "delete_range", "drop", "reload"]


@dataclass(slots=True)
class Change:
    """One change of the table or collection `name`. `changes(after=cursor)` goes on with the next.

    A "put" has the `key` and the `value`, which for a collection are the id and the whole record, and for a row that
    `expires` the time of that. A "delete" has the key. A "delete_range" has its start as the key and its stop as the
    value, with None for no bound. A "drop" has neither, nor has a "reload", which stands for a bulk load.
    """

    cursor: str
    time: datetime
    name: str
    kind: Kind
    key: Any = None
    value: Any = None
    expires: datetime | None = None
    # A table and a collection may have the same name.
    of_collection: bool = False


class StoredChange(NamedTuple):
    """A change as it is stored. `definition` is its collection's, and None for a table."""

    code: int
    name: bytes
    kind: int
    key: bytes
    value: bytes
    definition: bytes | None

    @property
    def entry(self) -> int:
        return self.code & 0xFF

    @property
    def codec(self) -> Codec:
        return _codec_for(self.code)


@lru_cache(maxsize=64)
def _codec_for(code: int) -> Codec:
    return Codec(code >> 8 & 0xFF, code >> 16)


def operations_of(row: HistoryRow) -> Iterator[StoredChange]:
    definitions: dict[bytes, bytes] = {}
    for code, name, kind, key, value in operations_in(row.stored):
        if code != EntryKind.RECORDS:
            yield StoredChange(code, name, kind, key, value, None)
        elif key:
            yield StoredChange(code, name, kind, key, value, definitions[name])
        else:
            definitions[name] = value


def time_of(row: HistoryRow) -> datetime:
    """The stamp if that is plausible, since it is nearer to the commit, and never goes back."""
    moment = moment_of(row.stamp if row.stamp - row.time < LONGEST_COMMIT else row.time)
    assert moment is not None
    return moment


def change_of(operation: StoredChange, cursor: str, time: datetime) -> Change:
    code, _, kind, key, value, definition = operation
    name, entry = operation.name.decode(), operation.entry
    if entry in (EntryKind.DROP, EntryKind.RELOAD):
        event: Kind = "drop" if entry == EntryKind.DROP else "reload"
        return Change(cursor, time, name, event, of_collection=bool(code & OF_COLLECTION))
    if definition is not None:
        if kind == DELETE_KIND:
            return Change(cursor, time, name, "delete", key.decode(), of_collection=True)
        return Change(cursor, time, name, "put", key.decode(), schema_from(definition).whole(value), of_collection=True)
    codec = operation.codec
    if kind == PUT_KIND:
        expires = None if (expiry := codec.expiry_in(value)) is None else moment_of(expiry)
        return Change(cursor, time, name, "put", codec.decode_key(key), codec.decode_value(value), expires)
    if kind == DELETE_KIND:
        return Change(cursor, time, name, "delete", codec.decode_key(key))
    start, stop = (key_at(code >> 8 & 0xFF, bound) if bound else None for bound in (key, value))
    return Change(cursor, time, name, "delete_range", start, stop)


def schema_from(definition: bytes) -> Any:
    # Collections are slow to import, and a program with only tables has no need of them.
    with Unforkable():
        from keyrange.records.schema import schema_of

    return schema_of(definition)
