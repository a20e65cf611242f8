"""The commonest filter, {column: value, ...}, for which the choice of an index is made once and remembered.

Compiling a `where` and planning take longer than a short walk does. Which index serves such a filter depends only on
its columns and the order, so the first search makes that choice in the usual way, and later ones fill in their values.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from keyrange.caches import remember
from keyrange.records.columns import ORDERED
from keyrange.records.fields import TYPE_CODES
from keyrange.records.reading import Reading
from keyrange.records.schema import Schema
from keyrange.records.values import STORERS
from keyrange.search.arguments import Weights
from keyrange.search.contract import AccessPath, Clause, SortKey
from keyrange.search.ranking.bitmap import IdBitmap
from keyrange.search.ranking.sieve import Sieve
from keyrange.search.values.clause import ValueIndexes, WhereClause
from keyrange.search.values.compound import CompoundScan
from keyrange.search.values.filters import Equals
from keyrange.search.values.indexes import CompoundIndex, ValueIndex
from keyrange.search.values.single import ValueScans
from keyrange.search.values.walk import walk_values

KEPT_ROUTES = 64
# Whatever follows the given values in an entry sorts between these.
ALL_ENDINGS = [(b"", b"\xff")]


class Route(NamedTuple):
    """A walk of an index, less the values.

    `places` says which of the filter's values go into the index's first columns. Each of `endings` is an interval of
    what follows those. The last two are as `walk_values` takes them.
    """

    walked: ValueIndex | CompoundIndex
    places: list[int]
    endings: Sequence[tuple[bytes, bytes | None]]
    matched: int
    descending: bool


class Pattern:
    """The columns of such a filter, in its order. `routes` are by the order of the search, and by None for a count."""

    __slots__ = "columns", "routes"

    def __init__(self, columns: list[tuple[int, int, Any]]) -> None:
        self.columns = columns
        self.routes: dict[Sequence[SortKey] | None, Route | None] = {}

    def learn(self, order: Sequence[SortKey] | None, path: AccessPath | None) -> Route | None:
        """`path` is the one that was chosen for some values."""
        numbers, route = [number for number, _, _ in self.columns], None
        if type(path) is ValueScans:
            route = Route(path.scans[0][0], [0], ALL_ENDINGS, 0, False)
        elif type(path) is CompoundScan and path.fixed == len(numbers):
            places = [numbers.index(number) for number in path.index.columns[: path.fixed]]
            route = Route(path.index, places, path.keys_under(b"") if order else ALL_ENDINGS, *path.sort_keys())
        return remember(self.routes, order, route, KEPT_ROUTES)


def pattern_of(schema: Schema, indexes: ValueIndexes, names: tuple[Any, ...]) -> Pattern | None:
    """None unless the columns have an order, and some index starts with them."""
    found = [schema.columns[name] for name in names]
    if any(column.type not in ORDERED for _, column in found):
        return None
    numbers = {number for number, _ in found}
    if not any(
        set(index.columns[: len(found)]) == numbers for index in (*indexes.singles.values(), *indexes.compounds)
    ):
        return None
    return Pattern([(number, TYPE_CODES[column.type], STORERS[column.type]) for number, column in found])


class EqualitiesClause(Clause, AccessPath):
    """Whatever no route answers is left to the clause that any other filter gets."""

    __slots__ = "_filter", "_general", "_indexes", "_pattern", "_reading", "_route", "_where"
    driver, ordered = "index", True

    def __init__(self, reading: Reading, where: Any, indexes: ValueIndexes, pattern: Pattern, filter: Equals) -> None:
        self._reading, self._where, self._indexes, self._pattern, self._filter = (
            reading,
            where,
            indexes,
            pattern,
            filter,
        )
        self._general: WhereClause | None = None

    def general(self) -> WhereClause:
        if self._general is None:
            self._general = WhereClause(self._reading, self._where, self._indexes)
        return self._general

    def criterion(self, weights: Weights | None) -> Equals:
        return self._filter

    def paths(self, ranks: bool) -> Sequence[AccessPath]:
        return self.general().paths(ranks)

    def bitmap(self, path: AccessPath) -> IdBitmap | None:
        return None if path is self else self.general().bitmap(path)

    def sole_path(self, order: Sequence[SortKey], after: bytes | None) -> AccessPath | None:
        route = self._pattern.routes.get(order)
        if route is None and order not in self._pattern.routes:
            route = self._pattern.learn(order, self.general().sole_path(order, None))
        if route is None or after is not None:
            return self.general().sole_path(order, after)
        self._route = route
        return self

    def count(self) -> int | None:
        route = self._pattern.routes.get(None) or self._pattern.learn(None, self.general().deciding_path())
        if route is None:
            return None
        index = route.walked
        return self._reading.layer(index.number).count(
            *self._filter.keys(route.places, index.has_nulls, ALL_ENDINGS)[0]
        )

    @property
    def columns(self) -> str:
        return self._route.walked.label

    def estimate(self) -> int:
        index, places, endings, _, _ = self._route
        entries = self._reading.layer(index.number)
        return sum(entries.estimate(*keys) for keys in self._filter.keys(places, index.has_nulls, endings))

    def walk(self, sieve: Sieve) -> None:
        index, places, endings, matched, descending = self._route
        entries, keys = self._reading.layer(index.number).first(), self._filter.keys(places, index.has_nulls, endings)
        walk_values(sieve, entries, index.form, keys, not matched, True, len(places), matched, descending)
