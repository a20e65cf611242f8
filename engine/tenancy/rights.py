"""The public Rights: what an access key allows. And checking the arguments that ask for them."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import islice

from keyrange.checks import encode_name, require_flag
from keyrange.errors import InvalidInputError

# The collections, and the columns, that one key can name. Its row is read whenever it is authenticated.
MAX_NAMES = 1000


@dataclass(frozen=True)
class Rights:
    """What a tenant's handle may do. None is no restriction, and the defaults are those of a handle without a key."""

    readonly: bool = False
    search_only: bool = False
    collections: tuple[str, ...] | None = None
    columns: tuple[str, ...] | None = None
    expires: datetime | None = None

    @property
    def is_narrow(self) -> bool:
        """Whether the key is for collections alone, and so has no tables, snapshots or facts about the tenant."""
        return self.search_only or self.collections is not None or self.columns is not None


ALL_RIGHTS = Rights()


def checked_rights(
    readonly: bool,
    search_only: bool,
    collections: Iterable[str] | None,
    columns: Iterable[str] | None,
    expires: datetime | timedelta | None,
) -> Rights:
    require_flag(search_only, "search_only")
    # A put replaces a whole record, and so would erase the columns that the key cannot see.
    readonly = bool(readonly) or search_only or columns is not None
    return Rights(readonly, search_only, _names(collections, "collection"), _names(columns, "column"), _moment(expires))


def _names(given: Iterable[str] | None, kind: str) -> tuple[str, ...] | None:
    if given is None:
        return None
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        raise TypeError(f"{kind}s takes a list of names, or None for all; not {given!r:.60}")
    names = [encode_name(name, kind).decode() for name in islice(given, MAX_NAMES + 1)]
    if not 1 <= len(names) <= MAX_NAMES:
        raise InvalidInputError(f"{kind}s must have 1 to {MAX_NAMES:,} names, or be None for all")
    return tuple(dict.fromkeys(names))


def _moment(expires: datetime | timedelta | None) -> datetime | None:
    if expires is None:
        return None
    if not isinstance(expires, datetime | timedelta):
        raise TypeError(f"expires must be a datetime, a timedelta from now or None, not {type(expires).__name__}")
    if isinstance(expires, datetime) and expires.utcoffset() is None:
        raise InvalidInputError("expires needs a time zone, as in datetime(2030, 1, 31, tzinfo=UTC)")
    try:
        moment = expires if isinstance(expires, datetime) else datetime.fromtimestamp(time.time(), UTC) + expires
        # A subclass, such as a data frame's timestamp, becomes a plain datetime.
        return datetime.combine((moment := moment.astimezone(UTC)).date(), moment.timetz())
    except OverflowError:
        raise InvalidInputError("expires must be within the years 1 to 9999") from None
