"""Change, and making one from its stored form."""

from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any, Literal

from keyrange.changes.rows import DELETE_KIND, PUT_KIND
from keyrange.changes.stream import LONGEST_COMMIT, StoredChange
from keyrange.encoding.bounds import key_at
from keyrange.encoding.codec import Codec
from keyrange.encoding.expiry import moment_of
from keyrange.host.forks import Unforkable
from keyrange.tables.finishing.history import OF_COLLECTION, EntryKind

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


@lru_cache(maxsize=64)
def codec_for(code: int) -> Codec:
    return Codec(code >> 8 & 0xFF, code >> 16)


def change_of(stored: StoredChange, cursor: str) -> Change:
    stamp, own_time, _, code, encoded_name, kind, key, value, definition = stored
    # The stamp is nearer to the commit, and never goes back.
    time = moment_of(stamp if stamp - own_time < LONGEST_COMMIT else own_time)
    assert time is not None
    name, entry = encoded_name.decode(), code & 0xFF
    if entry in (EntryKind.DROP, EntryKind.RELOAD):
        event: Kind = "drop" if entry == EntryKind.DROP else "reload"
        return Change(cursor, time, name, event, of_collection=bool(code & OF_COLLECTION))
    if definition is not None:
        if kind == DELETE_KIND:
            return Change(cursor, time, name, "delete", key.decode(), of_collection=True)
        return Change(cursor, time, name, "put", key.decode(), schema_from(definition).whole(value), of_collection=True)
    codec = codec_for(code)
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
