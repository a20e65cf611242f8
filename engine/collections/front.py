"""The public Collection, the same class on every kind of store. It checks arguments, and then calls its backend."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from itertools import islice
from time import perf_counter
from typing import TYPE_CHECKING, Any, cast

from keyrange.arrow import ArrowData, is_arrow, needing_arrow
from keyrange.checks import encode_id, require_flag
from keyrange.collections import calls
from keyrange.collections.backend import Answer, Backend, SearchCall, Where
from keyrange.collections.local import LocalBackend
from keyrange.encoding.codec import pack_value
from keyrange.errors import InvalidInputError, TimedOutError
from keyrange.indexing import changes
from keyrange.indexing.bulk import RecordPairs
from keyrange.indexing.compounds import compound_of, no_such_index
from keyrange.limits import MAX_FACETS
from keyrange.records.columns import Column
from keyrange.records.schema import Record
from keyrange.search.arguments import Conditions, PageRequest
from keyrange.search.deadline import check_in, deadline_in, seconds_until
from keyrange.search.kinds import indexes_of
from keyrange.search.page import Page, new_page, read_cursor, with_summary
from keyrange.search.pagesize import MAX_SPANS
from keyrange.search.text.variants.synonyms import checked_synonyms
from keyrange.tables.loads.loading import Load
from keyrange.tables.scope import Scope, add_to_load, scope_of

if TYPE_CHECKING:
    import pyarrow


class _Unstated(str):
    """The default of `match`. Few records have every word of a question, so fusion takes any unless it is told."""


UNSTATED = _Unstated("all")
# A search that is stopped by a timeout of at most this many seconds does not count against the tenant's rate. So a
# caller can try each search briefly where it is, and repeat the slow ones elsewhere.
TRIAL_SECONDS = 0.05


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


def _require_max_bytes(max_bytes: int) -> None:
    if isinstance(max_bytes, bool) or not isinstance(max_bytes, int):
        raise TypeError(f"max_bytes must be int or None, not {type(max_bytes).__name__}")
    if not 0 < max_bytes < 1 << 60:
        raise InvalidInputError(f"max_bytes must be 1 or more, or None for no limit; not {max_bytes}")


def _facet_names(facets: Iterable[str]) -> list[str]:
    names = list(islice(facets, MAX_FACETS + 1)) if isinstance(facets, Iterable) else None
    if names is None or isinstance(facets, str) or not all(isinstance(name, str) for name in names):
        raise TypeError(f"facets takes a list of the names of columns, not {facets!r:.60}")
    if len(names) > MAX_FACETS:
        raise InvalidInputError(f"a search is limited to {MAX_FACETS} facets")
    return list(dict.fromkeys(names))


def _conditions(text: str | None, given: dict[str, Any]) -> Conditions:
    if given.get("match", UNSTATED) is UNSTATED:
        given["match"] = "all" if given.get("rank") is None else "any"
    return Conditions(text, **given)


class Collection:
    """Records by id, with typed columns and their indexes. Threads may share it, and it keeps working after a fork."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    @property
    def name(self) -> str:
        return self._backend.subject[1]

    @property
    def may_block(self) -> bool:
        """False if a search with a short `timeout` cannot outlast it by much, and so may run on an event loop."""
        return self._backend.may_block()

    @property
    def columns(self) -> list[Column]:
        return deepcopy([column for _, column in self._backend.schema().columns.values()])

    @property
    def first_defaults(self) -> Record:
        """By column, what the records that are older than it have there: the default that it was added with."""
        return self._backend.schema().whole(pack_value([]))

    @property
    def indexes(self) -> list[tuple[str, ...]]:
        """Those from `add_index` and from `create_collection`'s `indexes`, each as the names of its columns."""
        return self._backend.schema().definition.current.compounds()

    @property
    def published(self) -> bool:
        return not self._backend.schema().is_unpublished

    @property
    def synonyms(self) -> list[list[str]]:
        return list(map(list, self._backend.schema().definition.synonyms))

    def get(self, id: str) -> Record | None:
        """The record, or None. It has every column, with None where it has no value."""
        return self._backend.get(id)

    def get_many(self, ids: Iterable[str]) -> list[Record | None]:
        return self._backend.run(calls.get_many, ids)

    def size_of(self, ids: Iterable[str]) -> int:
        """About the bytes that these records would take once read, weighed as for `max_bytes`. It decodes none."""
        return sum(self._backend.run(calls.weigh, ids, None, False))

    def put(self, id: str, record: Mapping[str, Any], source_version: int | None = None) -> bool:
        """Stores or replaces a record.

        With a `source_version`, only if that is above the last one given for the id. Returns whether it was stored.
        """
        return self._backend.run(calls.put, id, record, source_version)

    def put_many(self, pairs: RecordPairs) -> None:
        """Stores (id, record) pairs, or a mapping's items, as one atomic batch."""
        self._backend.put_many(pairs)

    def load(self, pairs: RecordPairs | ArrowData, *, id: str | None = None) -> None:
        """Stores any number of (id, record), in bounded memory, all or nothing. Other writers wait while it indexes.

        They may come as Arrow data, whose column `id` has the ids: by default the one that `to_arrow` writes.
        """
        self._backend.load(_pairs_to_load(self, pairs, id))

    def to_arrow(self, where: Where | None = None, columns: Iterable[str] | None = None) -> "pyarrow.RecordBatchReader":
        """The ids and `columns` of the records that `scan` gives, in batches of bounded size."""
        with needing_arrow():
            from keyrange.collections import arrowform
        return arrowform.to_arrow(self.columns, columns, self.scan(where))

    def update(self, id: str, changes: Mapping[str, Any]) -> None:
        """Sets some columns of an existing record."""
        self._backend.run(calls.update, id, changes)

    def delete(self, id: str, source_version: int | None = None) -> bool:
        """Deletes a record, and returns whether there was one.

        With a `source_version`, it does so only if that is above the last one given for the id, and returns whether it
        was.
        """
        return self._backend.run(calls.delete, id, source_version)

    def delete_many(self, ids: Iterable[str]) -> int:
        """Deletes the records in one atomic batch. Returns how many of them existed."""
        return self._backend.run(calls.delete_many, ids)

    def source_version(self, id: str) -> int | None:
        """The highest `source_version` that a put or a delete has given for this id, or None."""
        return self._backend.run(calls.source_version, id)

    def scan(self, where: Where | None = None, *, after: str | None = None) -> Iterator[tuple[str, Record]]:
        """(id, record) in the order of ids, as the collection is at this call. `after` is an id to start past."""
        return self._backend.scan(where, b"" if after is None else encode_id(after) + b"\0")

    def update_where(self, where: Where, changes: Mapping[str, Any]) -> int:
        """Sets some columns of every matching record, in one atomic batch. Returns how many matched."""
        return self._backend.run(calls.update_where, where, changes)

    def delete_where(self, where: Where) -> int:
        """Deletes every matching record, in one atomic batch. Returns how many matched."""
        return self._backend.run(calls.delete_where, where)

    def add_column(self, column: Column) -> None:
        """Adds a column, in which older records get its default.

        Returns once any index is built; reads and writes go on meanwhile.
        """
        self._backend.change_columns(changes.adding(column))

    def alter_column(self, name: str, **options: Any) -> None:
        """Changes a column's options. If an existing record would break them, it raises and changes nothing."""
        self._backend.change_columns(changes.altering(name, options))

    def drop_columns(self, *names: str) -> None:
        self._backend.change_columns(changes.dropping(names))

    def add_index(self, columns: str | Sequence[str]) -> None:
        """Adds an index on these columns, unless there is one. It is built as in `add_column`.

        It serves filters that give values for its first columns, and then a range or an order on the next.
        """
        self._backend.switch_index(compound_of(columns), True)

    def drop_index(self, columns: str | Sequence[str]) -> None:
        """Drops one of `indexes`."""
        if (compound := compound_of(columns)) not in self.indexes:
            raise no_such_index(self.name, compound)
        self._backend.switch_index(compound, False)

    def reindex(self) -> None:
        """Builds every index anew from the records. The text index then has the newest analyzer."""
        self._backend.change_columns(lambda columns: columns, rebuild=True)

    def publish(self) -> None:
        """Builds the indexes, as in `add_column`, after which the collection can be searched."""
        self._backend.switch_publishing(True)

    def unpublish(self) -> None:
        """Drops every index but the unique ones. The collection then stores, gets and scans, but cannot be searched."""
        self._backend.switch_publishing(False)

    def set_synonyms(self, groups: Iterable[Sequence[str]]) -> None:
        """Replaces the synonyms. Each word or phrase of a group then finds the others; no index is rebuilt."""
        self._backend.set_synonyms(checked_synonyms(groups))

    def search(
        self,
        text: str | None = None,
        *,
        match: str = UNSTATED,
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
        exact: bool = True,
        prefix: bool = False,
        typos: bool = False,
        rank: str | None = None,
        facets: Iterable[str] | None = None,
        total: bool = False,
        highlight: bool = False,
        analytics: bool = True,
        max_bytes: int | None = None,
    ) -> Page:
        """The first `limit` records that meet all the conditions. docs/search.md describes them."""
        if match is UNSTATED:
            match = "all" if rank is None else "any"
        # In the order of their fields. A named tuple's own constructor would take several times as long.
        conditions = tuple.__new__(
            Conditions,
            (
                text,
                match,
                near,
                radius_m,
                within,
                vector,
                where,
                order_by,
                geo_column,
                vector_column,
                exact,
                prefix,
                typos,
                rank,
            ),
        )
        if facets is not None:
            facets = _facet_names(facets)
        if total is not False or highlight is not False or analytics is not True:
            require_flag(analytics, "analytics")
            require_flag(total, "total")
            require_flag(highlight, "highlight")
        if type(limit) is not int or not 0 <= limit < 1 << 60:
            _require_limit(limit)
        if timeout is not None:
            _require_timeout(timeout)
        if max_bytes is not None:
            _require_max_bytes(max_bytes)
        backend = self._backend
        key, weights = (None, None) if after is None else read_cursor(backend.subject, conditions, after)
        request = tuple.__new__(
            PageRequest,
            (columns, limit, key, weights, timeout, facets, total, max_bytes, highlight and max_bytes is not None),
        )
        deadline, started = deadline_in(timeout) if highlight or facets else None, perf_counter()
        try:
            hits, weights, more, summary = backend.find(conditions, request)
            schema = backend.schema() if highlight and hits else None
            if deadline is not None and timeout and timeout <= TRIAL_SECONDS and backend.local_scope() is None:
                # Nodes or parts have judged the trial. The way to them may have used up the time for what is left.
                deadline = deadline_in(timeout)
            if schema is not None:
                most = None if max_bytes is None else MAX_SPANS
                indexes_of(schema).text.highlight(conditions, hits, seconds_until(deadline), most)
            page = new_page(hits, more, backend.subject, conditions, weights)
            if summary is not None:
                with_summary(page, summary.total if total else None, summary.facets, deadline)
        except TimedOutError:
            self._refund_trial(timeout)
            raise
        if backend.has_analytics and analytics and after is None:
            # With limit=0, only `more` tells that there are matches.
            backend.note_search(conditions, len(hits) + more, started)
        return page

    def _refund_trial(self, timeout: float | None) -> None:
        if timeout is not None and timeout <= TRIAL_SECONDS:
            self._backend.refund_search()

    def _counted(
        self, call: SearchCall[Answer], conditions: Conditions, arguments: tuple[Any, ...], timeout: float | None
    ) -> Answer:
        try:
            return self._backend.ask(call, conditions, arguments, timeout)
        except TimedOutError:
            self._refund_trial(timeout)
            raise

    def count(self, text: str | None = None, *, timeout: float | None = None, **conditions: Any) -> int:
        """How many records meet the conditions of a search, exactly."""
        if timeout is not None:
            _require_timeout(timeout)
        asked = _conditions(text, conditions)
        if asked.rank is None:
            return self._counted(calls.count, asked, (), timeout)
        # Which records take part in a fusion depends on their ranks.
        total = self.search(**asked._asdict(), columns=(), limit=0, timeout=timeout, total=True, analytics=False).total
        assert total is not None
        return total

    def count_cells(
        self, precision: int, text: str | None = None, *, timeout: float | None = None, **conditions: Any
    ) -> dict[str, int]:
        """As `count`, but for each geohash cell of `precision` characters: for a heat map."""
        if type(precision) is not int or not 1 <= precision <= 12:
            raise InvalidInputError(f"precision must be from 1 to 12 characters, not {precision!r:.40}")
        if timeout is not None:
            _require_timeout(timeout)
        if conditions.get("rank") is not None:
            raise InvalidInputError("count_cells takes no rank")
        return self._counted(calls.count_cells, _conditions(text, conditions), (precision,), timeout)

    def explain(self, text: str | None = None, *, limit: int | None = 10, **conditions: Any) -> dict[str, Any]:
        """The plan of a search, which is not run."""
        _require_limit(limit)
        for unplanned in {*PageRequest._fields, "analytics"} - {"weights"}:
            conditions.pop(unplanned, None)
        return self._backend.ask(calls.explain, _conditions(text, conditions), (limit,), None)

    def __len__(self) -> int:
        return self._backend.run(calls.length)

    def __contains__(self, id: str) -> bool:
        return self.get(id) is not None

    def __repr__(self) -> str:
        return "<Collection: tenant {!r}, {!r}>".format(*self._backend.subject)


def _pairs_to_load(collection: Collection, given: RecordPairs | ArrowData, id: str | None) -> RecordPairs:
    if is_arrow(given):
        with needing_arrow():
            from keyrange.collections import arrowform
        return arrowform.from_arrow(given, collection.columns, id)
    if id is not None:
        raise TypeError(f"id names a column of Arrow data, and this is a {type(given).__name__}")
    return cast(RecordPairs, given)


def backend_of(collection: Collection) -> Backend:
    """The collection's backend, for the rest of the package. It is not a method, so that users do not see it."""
    return collection._backend  # noqa: SLF001


@scope_of.register
def _scope_of_collection(collection: Collection) -> Scope | None:
    return backend_of(collection).local_scope()


@add_to_load.register
def _add_collection_to_load(collection: Collection, load: Load, pairs: RecordPairs) -> None:
    backend = backend_of(collection)
    assert isinstance(backend, LocalBackend)
    backend.add_to(load, _pairs_to_load(collection, pairs, None))
