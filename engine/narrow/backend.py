"""The backend of a collection whose key may only search it, or read some of its columns."""

from collections.abc import Iterator
from typing import Any, NoReturn

from keyrange.abstract import AbstractTenant
from keyrange.collections import calls
from keyrange.collections.backend import Answer, Backend, Parameters, RecordCall, SearchCall, Where
from keyrange.errors import ReadOnlyError, UnavailableError
from keyrange.records.schema import Record, Schema
from keyrange.search.arguments import Conditions, PageRequest
from keyrange.search.summary import Found
from keyrange.tables.live import LiveScope
from keyrange.tenancy.rights import Rights

# The names of the calls that a key for searching may make, and of those that a key for some columns may.
SEARCHING = frozenset({calls.count.name, calls.count_cells.name, calls.length.name, calls.weigh.name})
READING = SEARCHING | {calls.get_many.name, calls.source_version.name, calls.explain.name}
# A search looks at the clock when it meets a long record. With a timeout that is always over by then, whether it raises
# would tell for certain which records are long, or have a word, in a hidden column.
LEAST_TIMEOUT = 0.001


def refusal(rights: Rights) -> ReadOnlyError:
    """The error for what a narrow key may not do. It says what the key may."""
    verb = "search and count in" if rights.search_only else "read" if rights.readonly else "read and write"
    columns = "" if rights.columns is None else "some columns of "
    collections = "collections" if rights.collections is None else "the collections that it names"
    return ReadOnlyError(f"this access key may only {verb} {columns}{collections}")


def require_key_before_refusing(holder: LiveScope | AbstractTenant) -> None:
    """A key that has been revoked or has expired must say so, whatever it is asked.

    On an event loop, a cluster's handle may not know that yet. The refusal is right either way, and so goes ahead.
    """
    try:
        holder.check_access()
    except UnavailableError as error:
        if not error.contended:
            raise


class NarrowBackend(Backend):
    """`inner` already shows only the key's columns. `holder` is the key's scope, or in a cluster its tenant."""

    def __init__(self, inner: Backend, rights: Rights, holder: LiveScope | AbstractTenant) -> None:
        self._inner, self._rights, self._holder, self.subject = inner, rights, holder, inner.subject
        self._allowed = SEARCHING if rights.search_only else READING

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        require_key_before_refusing(self._holder)
        raise refusal(self._rights)

    put_many = load = change_columns = switch_index = switch_publishing = set_synonyms = _refuse

    def _long_enough(self, timeout: float | None) -> float | None:
        return timeout if timeout is None or self._rights.columns is None else max(timeout, LEAST_TIMEOUT)

    def run(self, call: RecordCall[Parameters, Answer], *arguments: Parameters.args, **_: Parameters.kwargs) -> Answer:
        if call.name not in self._allowed:
            self._refuse()
        return self._inner.run(call, *arguments, **_)

    def ask(
        self, call: SearchCall[Answer], conditions: Conditions, arguments: tuple[Any, ...], timeout: float | None
    ) -> Answer:
        if call.name not in self._allowed:
            self._refuse()
        return self._inner.ask(call, conditions, arguments, self._long_enough(timeout))

    def get(self, id: str) -> Record | None:
        if self._rights.search_only:
            self._refuse()
        return self._inner.get(id)

    def scan(self, where: Where | None, start: bytes = b"") -> Iterator[tuple[str, Record]]:
        if self._rights.search_only:
            self._refuse()
        return self._inner.scan(where, start)

    def schema(self) -> Schema:
        return self._inner.schema()

    def find(self, conditions: Conditions, request: PageRequest) -> Found:
        found = self._inner.find(conditions, request._replace(timeout=self._long_enough(request.timeout)))
        self.has_analytics = self._inner.has_analytics
        return found

    def note_search(self, conditions: Conditions, matches: int, started: float) -> None:
        self._inner.note_search(conditions, matches, started)

    def refund_search(self) -> None:
        self._inner.refund_search()

    def local_scope(self) -> LiveScope | None:
        return self._holder if isinstance(self._holder, LiveScope) else None

    def may_block(self) -> bool:
        return self._inner.may_block()
