"""Collection: what one on a store, one spread over shards and one in a cluster all offer."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from typing import Any

from keyrange.errors import InvalidInputError
from keyrange.indexing import changes
from keyrange.indexing.bulk import RecordPairs
from keyrange.records.columns import Column
from keyrange.records.schema import Record, Schema
from keyrange.search.deadline import check_in
from keyrange.search.execution import Statistics, Weights
from keyrange.search.hit import Hit
from keyrange.search.page import Page, Subject, read_cursor
from keyrange.search.query import Conditions
from keyrange.tables.loading import Load

Where = Mapping[str, Any]
# Up to `limit` hits, the weights that scored them, and whether there are more.
Found = tuple[list[Hit], Weights | None, bool]


def _require_timeout(timeout: float) -> None:
    if isinstance(timeout, bool) or not isinstance(timeout, int | float):
        raise TypeError(f"timeout must be a number of seconds, not {type(timeout).__name__}")
    if not 0 <= timeout < 1e9:
        raise InvalidInputError(f"timeout must be a number of seconds, or None; not {timeout}")
    check_in(timeout)


def _require_limit(limit: int | None) -> None:
    if limit is not None and (isinstance(limit, bool) or not isinstance(limit, int)):
        raise TypeError(f"limit must be int or None, not {type(limit).__name__}")
    if limit is not None and not 0 <= limit < 1 << 60:
        raise InvalidInputError(f"limit must be 0 or more, or None for all; not {limit}")


def _copied(value: Any) -> Any:
    if type(value) is dict:
        return {key: _copied(item) for key, item in value.items()}
    return [_copied(item) for item in value] if type(value) is list else value


class Collection(ABC):
    """Records by id, with typed columns and their indexes. Threads may share it, and it keeps working after a fork."""

    _subject: Subject

    @property
    def name(self) -> str:
        return self._subject[1]

    @property
    def columns(self) -> list[Column]:
        return deepcopy([column for _, column in self._schema().columns.values()])

    @abstractmethod
    def get(self, id: str) -> Record | None:
        """Every column, with None where the record has no value."""

    @abstractmethod
    def get_many(self, ids: Iterable[str]) -> list[Record | None]: ...

    @abstractmethod
    def put(self, id: str, record: Mapping[str, Any], source_version: int | None = None) -> bool:
        """Stores or replaces a record. With a `source_version`, only if that is above the id's last."""

    @abstractmethod
    def put_many(self, pairs: RecordPairs) -> None:
        """One atomic batch of (id, record)."""

    @abstractmethod
    def load(self, pairs: RecordPairs) -> None:
        """Any number of (id, record), in bounded memory, all or nothing. Other writers wait while it indexes them."""

    @abstractmethod
    def update(self, id: str, changes: Mapping[str, Any]) -> None:
        """Sets some columns of an existing record."""

    @abstractmethod
    def delete(self, id: str, source_version: int | None = None) -> bool:
        """Returns whether there was such a record; with a `source_version`, whether that was above the id's last."""

    @abstractmethod
    def delete_many(self, ids: Iterable[str]) -> int:
        """One atomic batch. Returns how many records there were."""

    @abstractmethod
    def source_version(self, id: str) -> int | None: ...

    @abstractmethod
    def scan(self, where: Where | None = None) -> Iterator[tuple[str, Record]]:
        """(id, record) in the order of ids, as the collection is at this call."""

    @abstractmethod
    def update_where(self, where: Where, changes: Mapping[str, Any]) -> int:
        """One atomic batch. Returns how many records matched."""

    @abstractmethod
    def delete_where(self, where: Where) -> int:
        """One atomic batch. Returns how many records matched."""

    def add_column(self, column: Column) -> None:
        """Older records get its default. Returns once any index is built; reads and writes go on meanwhile."""
        self._change_columns(changes.adding(column))

    def alter_column(self, name: str, **options: Any) -> None:
        """Changes nothing if a record would not fit."""
        self._change_columns(changes.altering(name, options))

    def drop_columns(self, *names: str) -> None:
        self._change_columns(changes.dropping(names))

    def reindex(self) -> None:
        """Builds every index anew from the records."""
        self._change_columns(lambda columns: columns, rebuild=True)

    def search(
        self,
        text: str | None = None,
        *,
        match: str = "all",
        near: Any = None,
        radius_m: float | None = None,
        within: Any = None,
        vector: Any = None,
        where: Where | None = None,
        order_by: str | Sequence[str] | None = None,
        columns: Iterable[str] | None = None,
        limit: int | None = 10,
        after: str | None = None,
        timeout: float | None = None,
        geo_column: str | None = None,
        vector_column: str | None = None,
    ) -> Page:
        """The first `limit` records that meet all the conditions. docs/collections.md describes them."""
        asked = text, match, near, radius_m, within, vector, where, order_by, geo_column, vector_column
        conditions = tuple.__new__(Conditions, asked)
        if type(limit) is not int or not 0 <= limit < 1 << 60:
            _require_limit(limit)
        if timeout is not None:
            _require_timeout(timeout)
        key, weights = (None, None) if after is None else read_cursor(self._subject, conditions, after)
        hits, weights, more = self._find(conditions, columns, limit, key, weights, timeout)
        page = Page(hits)
        page._next = None
        if more and hits:
            # The cursor is made when it is asked for, and a caller may have changed its dict by then.
            sealed = conditions if where is None else conditions._replace(where=_copied(where))
            page._next = self._subject, sealed, hits[-1]._key, weights
        return page

    def count(self, text: str | None = None, *, timeout: float | None = None, **conditions: Any) -> int:
        """How many records meet the conditions of a search, exactly."""
        if timeout is not None:
            _require_timeout(timeout)
        return self._count(Conditions(text, **conditions), timeout)

    def count_cells(
        self, precision: int, text: str | None = None, *, timeout: float | None = None, **conditions: Any
    ) -> dict[str, int]:
        """The same by geohash of `precision` characters, for a heat map."""
        if type(precision) is not int or not 1 <= precision <= 12:
            raise InvalidInputError(f"precision must be from 1 to 12 characters, not {precision!r:.40}")
        if timeout is not None:
            _require_timeout(timeout)
        return self._count_cells(Conditions(text, **conditions), precision, timeout)

    def explain(self, text: str | None = None, *, limit: int | None = 10, **conditions: Any) -> dict[str, Any]:
        """The plan of a search, which is not run."""
        _require_limit(limit)
        for unplanned in "columns", "after", "timeout":
            conditions.pop(unplanned, None)
        return self._explain(Conditions(text, **conditions), limit)

    def _add_to(self, load: Load, pairs: RecordPairs) -> None:
        raise InvalidInputError(f"{self!r} is not in one store, so it needs a load of its own")

    def _statistics(self, conditions: Conditions, timeout: float | None) -> Statistics | None:
        """Only of a collection that can be a part of a spread one."""
        raise NotImplementedError

    @abstractmethod
    def _schema(self) -> Schema: ...

    @abstractmethod
    def _change_columns(self, edit: changes.Edit, *, rebuild: bool = False) -> None: ...

    @abstractmethod
    def _find(
        self,
        conditions: Conditions,
        columns: Iterable[str] | None,
        limit: int | None,
        after: bytes | None,
        weights: Weights | None,
        timeout: float | None,
    ) -> Found: ...

    @abstractmethod
    def _count(self, conditions: Conditions, timeout: float | None) -> int: ...

    @abstractmethod
    def _count_cells(self, conditions: Conditions, precision: int, timeout: float | None) -> dict[str, int]: ...

    @abstractmethod
    def _explain(self, conditions: Conditions, limit: int | None) -> dict[str, Any]: ...

    @abstractmethod
    def __len__(self) -> int: ...

    def __contains__(self, id: str) -> bool:
        return self.get(id) is not None

    def __repr__(self) -> str:
        return "<Collection: tenant {!r}, {!r}>".format(*self._subject)
