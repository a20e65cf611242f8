"""What a kind of index provides. The writer and the planner know the kinds only through these classes.

A new kind is a subclass of Index, AccessPath, Clause and IndexKind in a folder of its own, and a line in kinds.py.
A new index for conditions that exist is an Index and an AccessPath in the folder of those conditions.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple

from keyrange.checks import column_error
from keyrange.chunks.chunk import Chunk
from keyrange.chunks.chunkset import ChunkSet
from keyrange.chunks.tuning import LEAST_CHUNKED, MARKS_FOR_READERS, QUIET_SEARCHES
from keyrange.chunks.writer import ChunkWriter
from keyrange.errors import InvalidInputError
from keyrange.layers.layer import Layer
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
# What the names of all indexes' counters start with.
COUNTERS = b"count"


def counter_of(index_number: int) -> bytes:
    """The name of an index's counter in the collection's state table."""
    return COUNTERS + index_number.to_bytes(4)


class Index(ABC):
    """One index of a collection, as the writer sees it: a table whose keys are its entries, and that has no values."""

    # The name under which a collection's definition stores this kind, so it can never change.
    kind: ClassVar[str]
    # A kind that this one is built in place of. An existing index of that kind serves until it is rebuilt.
    succeeds: ClassVar[str | None] = None
    # Whether a search can answer differently with the kind that succeeds it. Then only `reindex` brings that in.
    decides_answers: ClassVar[bool] = False
    # Whether the entry of a long value has a hash of it.
    is_hashed: ClassVar[bool] = False
    # Whether one index of this kind covers all the columns that ask for it. Those are numbered after the others.
    spans_columns: ClassVar[bool] = False
    # Whether testing one of its candidates can take any length of time.
    is_slow: ClassVar[bool] = False

    # From a record's id and its stored bytes, its entries, which must all be different.
    entries: Callable[[bytes, bytes], list[bytes]]
    # For an index that keeps a counter of its records and their total size: a record's size, from any of its entries.
    size_in: Callable[[bytes], int] | None = None

    def __init__(self, plan: IndexPlan, columns: dict[int, Column], fills: bytes, ready: bool) -> None:
        """An index that is not `ready` is still being built. It takes writes, but no searches."""
        self.number, _, self.columns, self.unique = plan
        self.ready, self.fills, self.counter = ready, fills, counter_of(plan.number)
        self.label = ", ".join(columns[number].name for number in self.columns)
        self.types = [TYPE_CODES[columns[number].type] for number in self.columns]

    @classmethod
    @abstractmethod
    def wanted(cls, columns: dict[int, Column]) -> Iterator[tuple[tuple[int, ...], bool]]:
        """For each index of this kind that the columns ask for: the numbers of those it covers, and if it is unique."""

    @classmethod
    def options_of(cls, numbers: Sequence[int], columns: dict[int, Column]) -> Hashable:
        """What its entries depend on of these columns' options. It is built anew when that changes."""
        return None


class ChunkedIndex(Index):
    """An index that keeps most records in chunks; see chunks/. `entries` are those of a record that is in none yet."""

    # What the chunks depend on of the columns, beyond the index's own. One of another variant is written anew.
    variant: int
    # A hash of what the index has of a stored record, or 0 if that is nothing.
    digest: Callable[[bytes], int]
    # The same for the record's point, if chunks have a copy of that.
    place_digest: Callable[[bytes], int] = staticmethod(lambda stored: 0)

    @abstractmethod
    def writer(self) -> ChunkWriter: ...

    @abstractmethod
    def checker(self, entries: Layer, chunk: Chunk) -> Callable[[int, bytes], bool]:
        """Tells whether the chunk has, under a number, just what it should of a stored record."""

    def note_search(self, chunks: ChunkSet, records: int) -> bool:
        """Returns whether searches such as this one would gain enough from new chunks. It has about `records`."""
        if chunks.version is None:
            return records >= LEAST_CHUNKED
        chunks.searches = searches = chunks.searches + 1
        if searches < QUIET_SEARCHES:
            return chunks.marks >= MARKS_FOR_READERS
        if searches % QUIET_SEARCHES:
            return False
        return chunks.marks > 0 or any(chunk.variant != self.variant for chunk in chunks.chunks)


class Circle(NamedTuple):
    """A search's `near` and `radius_m`, on the point column with this number. The radius may be infinite."""

    column: int
    lat: float
    lon: float
    radius: float
    # About how many records are inside.
    crowd: Callable[[], int]


class AccessPath(ABC):
    """One way to come by a search's candidates. The sieve tests each, so a path may offer too many, never too few."""

    __slots__ = ()
    # What `explain` calls it.
    driver: ClassVar[str]
    # Whether it goes in the order asked for, and so can stop once the page is certain.
    ordered = False
    # `repeats`: it may offer an id twice. `complete`: it offers every match, and not only those that sort first.
    repeats, complete = False, True
    # Whether it may miss a match, to be quick. It is not worth more than a scan, then.
    is_approximate = False

    @property
    def columns(self) -> str | None:
        """The names of its index's columns, for `explain`."""
        return None

    @abstractmethod
    def estimate(self) -> int:
        """About how many candidates it has."""

    def cost(self, estimate: int, alone: bool) -> int:
        """The cost of a whole walk, in index steps. `alone` says that the search has no other clause and no order."""
        return estimate * FETCH_COST

    def within(self, circle: Circle, nearest_first: bool) -> "AccessPath":
        """A path that uses the search's place as well, if this one's index can. It may be `ordered` by distance."""
        return self

    @abstractmethod
    def walk(self, sieve: Sieve) -> None: ...


class Clause(ABC):
    """Those conditions of one search that one kind of index understands, such as its words or its place."""

    __slots__ = ()
    # The order that it gives the hits when none is asked for.
    order: SortKey | None = None
    # Whether testing a record is so much work that a long scan should give up the GIL.
    is_heavy = False
    # Whether its index should get new chunks.
    wants_chunks = False

    @abstractmethod
    def criterion(self, weights: Weights | None) -> Criterion: ...

    @abstractmethod
    def paths(self, ranks: bool) -> Sequence[AccessPath]:
        """Access paths that each find all the clause's matches. `ranks` says that hits are wanted in its `order`."""

    def sole_path(self, order: Sequence[SortKey], after: bytes | None) -> AccessPath | None:
        """A path that offers just the clause's matches, in this order or else that of ids, and so needs no rival."""
        return None

    def test_cost(self) -> int:
        """The steps that its criterion adds to each record of a scan."""
        return 0

    def circle(self) -> Circle | None:
        return None

    def statistics(self) -> Statistics | None:
        """The collection-wide counts that the clause's scores depend on, or None if they depend on none."""
        return None

    def weights(self, given: Weights | None) -> Weights | None:
        """The weights for its criterion: those `given` by a cursor or for all shards, or else from `statistics`."""
        return None

    def count(self) -> int | None:
        """The exact number of its matches, if its index can tell without testing records."""
        return None

    def bitmap(self, path: AccessPath) -> IdBitmap | None:
        """One with the ids of all the clause's matches, from another index than `path` walks, to spare it fetches."""
        return None


ClauseMaker = Callable[[Reading, Conditions], Clause | None]


class IndexKind(ABC):
    """One kind of index and of condition, for one schema. `indexes` are those of its own that are ready."""

    index_types: ClassVar[Sequence[type[Index]]] = ()

    def __init__(self, schema: Schema, indexes: list[Index]) -> None:
        self.schema, self.indexes = schema, {index.columns[0]: index for index in indexes}

    @abstractmethod
    def clause(self, reading: Reading, conditions: Conditions) -> Clause | None:
        """Checks the arguments that are this kind's. None if the search uses none of them."""

    def clause_makers(self) -> Sequence[ClauseMaker]:
        """What every search calls for this kind's clauses. Few kinds need more than one."""
        return (self.clause,)

    @staticmethod
    def weigher(conditions: Conditions) -> Callable[[Statistics], Weights] | None:
        """If its clause may have `statistics`: what makes weights of their sums over a spread collection's parts."""
        return None

    @staticmethod
    def work_per_record(schema: Callable[[], Schema], conditions: Conditions) -> int:
        """About how many multiplications testing a record takes without the GIL. Enough of them are worth threads."""
        return 0

    def ordered_columns(self) -> Iterable[int]:
        """The numbers of the columns that `in_order` can be asked for."""
        return ()

    def in_order(
        self, reading: Reading, clauses: list[Clause], order: Sequence[SortKey], after: bytes | None
    ) -> Sequence[AccessPath]:
        """Access paths in the order of the first key's column, from the sort key `after` on.

        The last is the one to rely on. Any before it either end at once or take very long, and get a short trial.
        """
        return ()

    def tally(self, reading: Reading, number: int, deadline: float | None) -> dict[Any, int] | None:
        """How many records have each value in one of `ordered_columns`, if an index tells that sooner than a scan."""
        return None


def only_column(schema: Schema, candidates: list[str], named: str | None, kind: str) -> tuple[int, Column]:
    """The number and column that a search means: the one `named`, or the only candidate if it names none."""
    if named is None and len(candidates) == 1:
        return schema.columns[candidates[0]]
    if named is None:
        problem = f"several {kind} columns; name one with {kind}_column" if candidates else f"no {kind} column"
        raise InvalidInputError(f"this collection has {problem}")
    found = schema.column(named)
    if named not in candidates:
        raise column_error(named, f"it is no {kind} column")
    return found
