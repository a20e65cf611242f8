"""A cursor: a place in each of a tenant's streams, as URL-safe text."""

import struct
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Iterable
from typing import NamedTuple

from keyrange.errors import InvalidInputError
from keyrange.limits import MAX_SHARDS

# Its size is a multiple of 3, so that each place has its own characters and the text needs no padding.
PLACE = struct.Struct("<QQII")
PLACE_CHARACTERS = PLACE.size // 3 * 4


class StreamPlace(NamedTuple):
    """After the row with this `stamp`; or, if `done` is not 0, after that many of its changes.

    `history` is the part of the table's id that outlasts a move, and 0 for a stream that is yet to be made. `check` is
    from the row's time. It tells the row from one that has taken its stamp, after a power cut or in a backup.
    """

    history: int = 0
    stamp: int = 0
    check: int = 0
    done: int = 0

    def text(self) -> str:
        return urlsafe_b64encode(PLACE.pack(*self)).decode()


def cursor_of(places: Iterable[StreamPlace]) -> str:
    return "".join(place.text() for place in places)


def places_in(cursor: str) -> list[StreamPlace]:
    if not isinstance(cursor, str):
        raise TypeError(f"after must be a cursor, which is a str; not {type(cursor).__name__}")
    try:
        if 0 < len(cursor) <= PLACE_CHARACTERS * (1 + MAX_SHARDS):
            places = list(map(StreamPlace._make, PLACE.iter_unpack(urlsafe_b64decode(cursor))))
            if cursor_of(places) == cursor and places[0].history:
                return places
    except (ValueError, struct.error):
        pass
    raise InvalidInputError(f"{cursor!r:.80} is not a cursor of changes")
