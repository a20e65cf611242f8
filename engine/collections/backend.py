"""What stands behind a Collection: the records in one store, on a cluster's shard, or spread over many of either."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from keyrange.indexing.bulk import RecordPairs
from keyrange.indexing.changes import Edit
from keyrange.indexing.compounds import Compound
from keyrange.records.definition import SynonymGroups
from keyrange.records.schema import Record, Schema
from keyrange.search.arguments import Conditions, PageRequest
from keyrange.search.page import Subject
from keyrange.search.summary import Found
from keyrange.tables.scope import Scope

Parameters = ParamSpec("Parameters")
Answer = TypeVar("Answer")
Where = Mapping[str, Any]


class Routing(Enum):
    """Which parts of a spread collection a call goes to, and how their answers become one."""

    # The first argument is an id, and that id's part answers.
    ONE_ID = auto()
    # The first argument is ids. Each part gets its own, and answers with a list, or with a number to add up.
    IDS_IN_ORDER = auto()
    IDS_SUMMED = auto()
    # Every part answers with a number to add up.
    SUMMED = auto()


@dataclass(frozen=True)
class RecordCall(Generic[Parameters, Answer]):
    """An operation on records, which `function` does on a LocalBackend.

    `name` is what a cluster's streams store, so it can never change.
    """

    name: str
    function: Callable[Concatenate[Any, Parameters], Answer]
    routing: Routing
    writes: bool


@dataclass(frozen=True)
class SearchCall(Generic[Answer]):
    """A question about the matches of some conditions. `combine` makes one of all the parts' answers, by a deadline.

    `function` takes a LocalBackend, the conditions, the call's own arguments and a timeout. Only if it is `timed` is
    the timeout sent to a node.
    """

    name: str
    function: Callable[..., Answer]
    combine: Callable[[Sequence[Answer], float | None], Answer]
    timed: bool


class Backend(ABC):
    """Most operations are described in calls.py, and come through `run` or `ask`. The rest differ by kind."""

    subject: Subject
    # Whether the tenant had analytics at the last `find`. It is an attribute so that other searches are spared a call.
    has_analytics = False

    @abstractmethod
    def run(self, call: RecordCall[Parameters, Answer], *arguments: Parameters.args, **_: Parameters.kwargs) -> Answer:
        """Runs an operation. Its arguments must be given by position, since that is how they are sent to a node."""

    @abstractmethod
    def ask(
        self, call: SearchCall[Answer], conditions: Conditions, arguments: tuple[Any, ...], timeout: float | None
    ) -> Answer: ...

    @abstractmethod
    def schema(self) -> Schema: ...

    @abstractmethod
    def get(self, id: str) -> Record | None: ...

    @abstractmethod
    def scan(self, where: Where | None, start: bytes = b"") -> Iterator[tuple[str, Record]]: ...

    @abstractmethod
    def put_many(self, pairs: RecordPairs) -> None: ...

    @abstractmethod
    def load(self, pairs: RecordPairs) -> None: ...

    @abstractmethod
    def change_columns(self, edit: Edit, *, rebuild: bool = False) -> None: ...

    @abstractmethod
    def switch_index(self, compound: Compound, is_wanted: bool) -> None:
        """Adds or drops it, unless it is so already."""

    @abstractmethod
    def switch_publishing(self, published: bool) -> None: ...

    @abstractmethod
    def set_synonyms(self, synonyms: SynonymGroups) -> None: ...

    @abstractmethod
    def find(self, conditions: Conditions, request: PageRequest) -> Found: ...

    def note_search(self, conditions: Conditions, matches: int, started: float) -> None:  # noqa: B027
        """Adds a search that has ended to the tenant's analytics. `started` is a time.perf_counter()."""

    def refund_search(self) -> None:  # noqa: B027
        """Gives one search back to the tenant's rate. A spread collection has none, and a replica does this itself."""

    def showing(self, columns: frozenset[str]) -> "Backend":
        """The same collection as though it had no other columns, for reading only."""
        raise NotImplementedError

    def local_scope(self) -> Scope | None:
        """The scope that its writes go through, if there is one: none for a spread or a remote collection."""
        return None

    def may_block(self) -> bool:
        """Whether a search can outlast a short timeout: by waiting for a lock or the network, or in one long test."""
        return True
