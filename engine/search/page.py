"""Page, and the cursor that leads to the next."""

import base64
import binascii
from collections.abc import Mapping
from typing import Any

import msgpack
from xxhash import xxh3_64_digest

from keyrange.errors import InvalidInputError
from keyrange.geo.point import Point
from keyrange.pydanticforms import object_schema
from keyrange.search.arguments import Conditions, Weights, listed
from keyrange.search.hit import Hit, sort_key
from keyrange.search.summary import Facets, commonest_first

# The tenant and the collection, so that a cursor is of no use on another.
Subject = tuple[str, str]
SPELLED_ONE_WAY = str, bytes, bool


def _plain(value: Any) -> Any:
    """A form of `value` for hashing, which is the same for equal conditions however they are spelled."""
    if value is None or isinstance(value, SPELLED_ONE_WAY):
        return value
    if type(value) is Point:
        return [(value.lat + 0.0).hex(), (value.lon + 0.0).hex()]
    if isinstance(value, int | float):
        return hex(int(value)) if isinstance(value, int) or value.is_integer() else value.hex()
    if isinstance(value, Mapping):
        return sorted([str(key), _plain(item)] for key, item in value.items())
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(_plain, value), key=repr)
    if hasattr(value, "__geo_interface__"):
        return _plain(value.__geo_interface__)
    return _plain(value.tolist()) if hasattr(value, "tolist") else repr(value)


def _seal(subject: Subject, conditions: Conditions, body: bytes) -> bytes:
    """`body` behind a checksum that also covers the collection and the conditions, so no other search accepts it."""
    asked = [None if each is None else _plain(each) for each in listed(conditions)]
    return xxh3_64_digest(ascii([subject, asked]).encode() + body) + body


def read_cursor(subject: Subject, conditions: Conditions, cursor: str) -> tuple[bytes, Weights | None]:
    """The last hit's sort key, and the weights of the first page: with new ones, hits could move between pages."""
    if not isinstance(cursor, str):
        raise TypeError(f"after must be a page's cursor, not {type(cursor).__name__}")
    try:
        sealed = base64.urlsafe_b64decode(cursor + "==")
        key, weights = msgpack.unpackb(sealed[8:])
        sound = isinstance(key, bytes) and all(type(each) is float and 0 < each < 1e9 for each in weights or ())
        if sound and sealed == _seal(subject, conditions, sealed[8:]):
            return key, weights
    except (ValueError, TypeError, RecursionError, binascii.Error):
        pass
    raise InvalidInputError("after is not a cursor of this search; only limit, columns and timeout may differ")


class Page(list[Hit]):
    """The hits of a search, in order."""

    __slots__ = "_facets", "_next", "_total"

    # The cursor; or what it will be made from when it is first asked for; or None on the last page.
    _next: tuple[Subject, Conditions, Any, bytes, Weights | None] | str | None

    # These are set only if they were asked for.
    _total: int | None
    _facets: Facets | None

    @property
    def total(self) -> int | None:
        """The number of all the search's matches, with `total=True`."""
        return getattr(self, "_total", None)

    @property
    def facets(self) -> Facets | None:
        """For each column in `facets`, how many of all the matches have each value, commonest first."""
        return getattr(self, "_facets", None)

    @property
    def cursor(self) -> str | None:
        """What to pass as `after` to the same search for the next page. None on the last page."""
        # `_next` is read only once, because another thread may replace the tuple with the cursor at any moment.
        following = self._next
        if isinstance(following, tuple):
            subject, conditions, where, key, weights = following
            sealed = _seal(subject, conditions._replace(where=where), msgpack.packb([key, weights]))
            following = self._next = base64.urlsafe_b64encode(sealed).rstrip(b"=").decode()
        return following

    def __reduce__(self) -> tuple[Any, ...]:
        return Page, (list(self),), (None, {"_next": self.cursor, "_total": self.total, "_facets": self.facets})

    @classmethod
    def __get_pydantic_core_schema__(cls, _source: object, handler: object) -> Any:
        """Where it is annotated as a Page, and not as a list, its JSON has the cursor beside the hits."""
        fields = {"hits": list[Hit], "cursor": str | None}
        optional = {"total": int, "facets": dict[str, dict[Any, int]]}
        return object_schema(cls, handler, fields, optional=optional, build=_page_of, take_apart=_fields_of)


def with_summary(page: Page, total: int | None, facets: Facets, deadline: float | None) -> Page:
    ordered = {name: commonest_first(counts, deadline) for name, counts in facets.items()}
    page._total, page._facets = total, ordered or None  # noqa: SLF001 - See `new_page`.
    return page


def _page_of(hits: list[Hit], cursor: str | None, total: int | None = None, facets: Facets | None = None) -> Page:
    page = Page(hits)
    page._next = cursor  # noqa: SLF001 - Page has no constructor of its own; see `new_page`.
    page._total, page._facets = total, facets  # noqa: SLF001
    return page


def _fields_of(page: Page) -> dict[str, Any]:
    # A Page that a user has made from a list has no cursor.
    fields: dict[str, Any] = {"hits": list(page), "cursor": getattr(page, "cursor", None)}
    if page.total is not None:
        fields["total"] = page.total
    if page.facets is not None:
        # As in a hit's record, bytes are in base64.
        fields["facets"] = {
            name: {
                base64.b64encode(value).decode() if type(value) is bytes else value: n for value, n in counts.items()
            }
            for name, counts in page.facets.items()
        }
    return fields


def new_page(hits: list[Hit], more: bool, subject: Subject, conditions: Conditions, weights: Weights | None) -> Page:
    """The cursor is made only if it is asked for, since most pages are never continued."""
    following = None
    if more and hits:
        # Copied, since the caller may change its `where` before it asks for the cursor.
        where = None if conditions.where is None else _copied(conditions.where)
        following = subject, conditions, where, sort_key(hits[-1]), weights
    page = Page(hits)
    page._next = following  # noqa: SLF001 - A constructor in Python would cost each search as much again as the list.
    return page


def _copied(value: Any) -> Any:
    if type(value) is dict:
        copy = value.copy()
        for key, item in value.items():
            if type(item) is dict or type(item) is list:
                copy[key] = _copied(item)
        return copy
    return [_copied(item) for item in value] if type(value) is list else value
