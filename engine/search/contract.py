"""What a kind of index provides. The writer and the planner know the kinds only through these four classes.

A new kind is a subclass of each in a folder of its own, and a line in kinds.py. A new index for conditions that exist,
such as one over several columns, is an Index and an AccessPath in the folder of those conditions.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import ClassVar

from keyrange.checks import column_error
from keyrange.errors import InvalidInputError
from keyrange.records.columns import Column
from keyrange.records.definition import IndexPlan
from keyrange.records.fields import TYPE_CODES
from keyrange.records.reading import Reading
from keyrange.records.schema import Schema
from keyrange.search.arguments import Conditions, Statistics, Weights
from keyrange.search.ranking.bitmap import IdBitmap
from keyrange.search.ranking.criterion import Criterion
from keyrange.search.ranking.sieve import DISTANCE_KEY, SCORE_KEY, Sieve
from keyrange.search.tuning import FETCH_COST

# A column's number or one of the sieve's special keys, the column's type, and whether it descends.
SortKey = tuple[int, int, bool]
NEAREST_FIRST: SortKey = DISTANCE_KEY, 0, False
BEST_FIRST: SortKey = SCORE_KEY, 0, True


def counter_of(index_number: int) -> bytes:
    """The name of an index's counter in the collection's state table."""
    return b"count" + index_number.to_bytes(4)


class Index(ABC):
    """One index of a collection, as the writer sees it: a table whose keys are its entries, and that has no values."""

    # What the collection's definition stores for it, so it can never change.
    kind: ClassVar[str]
    # Whether one index of this kind covers all the columns that ask for it. Those are numbered after the others.
    spans_columns: ClassVar[bool] = False
    # Whether testing one of its candidates can take any length of time.
    is_slow: ClassVar[bool] = False

    # From a record's id and its stored bytes, its entries, which must all be different.
    entries: Callable[[bytes, bytes], list[bytes]]
    # For an index that keeps a counter of its records and their total size: a record's size, from any of its entries.
    size_in: Callable[[bytes], int] | None = None

    def __init__(self, plan: IndexPlan, columns: dict[int, Column], fills: bytes, ready: bool) -> None:
        """One that is not `ready` is still being built. It takes writes, but no searches."""
        self.number, _, self.columns, self.unique = plan
        self.ready, self.fills, self.counter = ready, fills, counter_of(plan.number)
        self.label = ", ".join(columns[number].name for number in self.columns)
        self.types = [TYPE_CODES[columns[number].type] for number in self.columns]

    @classmethod
    @abstractmethod
    def wanted(cls, columns: dict[int, Column]) -> Iterator[tuple[tuple[int, ...], bool]]:
        """For each index of this kind that the columns ask for: the numbers of those it covers, and if it is unique."""


class AccessPath(ABC):
    """One way to come by a search's candidates. The sieve tests each, so a path may offer too many, never too few."""

    # What `explain` calls it.
    driver: ClassVar[str]
    # Whether it goes in the order asked for, and so can stop once the page is certain.
    ordered = False
    # Whether it may offer an id twice, and whether it has every match and not only those that come first.
    repeats, complete = False, True

    @property
    def columns(self) -> str | None:
        """Those of its index, for `explain`."""
        return None

    @abstractmethod
    def estimate(self) -> int:
        """About how many candidates it has."""

    def cost(self, estimate: int, alone: bool) -> int:
        """Of a whole walk, in steps. `alone` says that the search has no other clause and no order."""
        return estimate * FETCH_COST

    @abstractmethod
    def walk(self, sieve: Sieve) -> None: ...


class Clause(ABC):
    """The part of one search that one kind of index understands, such as its words or its place."""

    # The order that it gives the hits when none is asked for.
    order: SortKey | None = None
    # Whether testing a record is so much work that a long scan should give up the GIL.
    is_heavy = False

    @abstractmethod
    def criterion(self, weights: Weights | None) -> Criterion: ...

    @abstractmethod
    def paths(self, ranks: bool) -> Sequence[AccessPath]:
        """Each of these finds all of its matches. `ranks` says that the hits are wanted in this clause's `order`."""

    def statistics(self) -> Statistics | None:
        """For a clause whose scores depend on the whole collection."""
        return None

    def weights(self, given: Weights | None) -> Weights | None:
        """What its criterion needs of those. They are `given` if they come from a cursor, or from all shards."""
        return None

    def count(self) -> int | None:
        """The exact number of its matches, if its index can tell without testing records."""
        return None

    def bitmap(self, path: AccessPath) -> IdBitmap | None:
        """Of ids among which all its matches are, to spare `path` some fetches."""
        return None


class IndexKind(ABC):
    """One kind of index and of condition, for one schema. `indexes` are those of its own that are ready."""

    index_types: ClassVar[Sequence[type[Index]]] = ()

    def __init__(self, schema: Schema, indexes: list[Index]) -> None:
        self.schema, self.indexes = schema, {index.columns[0]: index for index in indexes}

    @abstractmethod
    def clause(self, reading: Reading, conditions: Conditions) -> Clause | None:
        """Checks the arguments that are this kind's. None if the search uses none of them."""

    def in_order(self, reading: Reading, clauses: list[Clause], key: SortKey, after: bytes | None) -> AccessPath | None:
        """A path in the order of the column of `key`, from the hit with the sort key `after` on; if it has one."""
        return None


def only_column(schema: Schema, candidates: list[str], named: str | None, kind: str) -> tuple[int, Column]:
    """The column that a search has `named`, which it need not do if there is only one candidate."""
    if named is None and len(candidates) == 1:
        return schema.columns[candidates[0]]
    if named is None:
        problem = f"several {kind} columns; name one with {kind}_column" if candidates else f"no {kind} column"
        raise InvalidInputError(f"this collection has {problem}")
    found = schema.column(named)
    if named not in candidates:
        raise column_error(named, f"it is no {kind} column")
    return found
