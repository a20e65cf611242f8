"""The arguments of a search as they were given, and how they are written into cursors and messages.

To add one, give it a field with a default at the end of a tuple here. Then give Collection.search the parameter, and
have it put that last into the same tuple. Cursors and nodes need no edit.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from keyrange.checks import from_later_release

# The counts that text scores are worked out from. Those of a spread collection's parts add up to the whole's.
Statistics = Sequence[int]
# The scoring factors made from Statistics. A cursor carries them, or writes could move hits between pages.
Weights = Sequence[float]


class Conditions(NamedTuple):
    """What decides which records match and in what order, and so must stay the same from page to page."""

    text: str | None = None
    match: str = "all"
    near: Any = None
    radius_m: float | None = None
    within: Any = None
    vector: Any = None
    where: Mapping[str, Any] | None = None
    order_by: str | Sequence[str] | None = None
    geo_column: str | None = None
    vector_column: str | None = None
    exact: bool = True
    prefix: bool = False
    typos: bool = False
    rank: str | None = None


class PageRequest(NamedTuple):
    """What may differ from page to page. `after` is the sort key of the last hit before the page."""

    columns: Iterable[str] | None = None
    limit: int | None = None
    after: bytes | None = None
    weights: Weights | None = None
    timeout: float | None = None
    facets: list[str] | None = None
    total: bool = False
    max_bytes: int | None = None
    # Set only beside `max_bytes`, for the weight of the hits. The highlights themselves are added by the caller.
    highlight: bool = False

    def repeatable(self) -> "PageRequest":
        """With `columns` as a list, to be sent or used more than once. A string is left for the schema to refuse."""
        columns = self.columns
        return self if columns is None or isinstance(columns, str) else self._replace(columns=list(columns))


Arguments = TypeVar("Arguments", Conditions, PageRequest)

# Version 0.1.0 wrote these fields by position, and its cursors and nodes must still be understood. Never change them.
BY_POSITION: dict[type, list[str]] = {
    Conditions: "text match near radius_m within vector where order_by geo_column vector_column".split(),  # noqa: SIM905
    PageRequest: ["columns", "limit", "after", "weights", "timeout"],
}


def listed(arguments: Arguments) -> list[Any]:
    """The arguments as a list for a cursor or a message.

    First come the fields of BY_POSITION, and then a dict of any others that are not at their defaults. So a search that
    uses no later argument keeps its cursor from release to release, and any node can answer it.
    """
    named, defaults = arguments._asdict(), arguments._field_defaults
    oldest: list[Any] = [named.pop(name) for name in BY_POSITION[type(arguments)]]
    later = {
        name: value
        for name, value in named.items()
        if type(value) is not type(defaults[name]) or value != defaults[name]
    }
    return [*oldest, later] if later else oldest


def from_listed(kind: type[Arguments], values: Sequence[Any]) -> Arguments:
    """The reverse of `listed`. An unknown argument raises StorageError, since ignoring it would change the answer."""
    placed = BY_POSITION[kind]
    named = dict(zip(placed, values, strict=False))
    for later in values[len(placed) :]:
        named |= later
    if unknown := named.keys() - kind._fields:
        raise from_later_release(f"the search argument {min(unknown)!r}")
    return kind(**named)
