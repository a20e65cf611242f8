"""A tenant's tables and collections, and the snapshots and transactions on them. None can name another tenant."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from keyrange.checks import encode_name
from keyrange.everyday import ScopedCalls, SnapshotCalls, TransactionCalls
from keyrange.host.forks import Unforkable
from keyrange.meta.names import tenant_name
from keyrange.tables.scope import Scope
from keyrange.tables.snapshot import SnapshotScope
from keyrange.tables.transaction import TransactionScope
from keyrange.typed.lookup import TableLookup

if TYPE_CHECKING:
    from keyrange.collections.front import Collection
    from keyrange.records.columns import Column


class Usage(NamedTuple):
    """A tenant's live rows and records, and the bytes of their encoded keys and values, indexes included."""

    records: int
    bytes: int


class TenantData(TableLookup):
    """The methods that a tenant of any kind of store, its snapshots and its transactions all have."""

    @property
    @abstractmethod
    def name(self) -> str: ...

    @abstractmethod
    def tables(self) -> list[str]:
        """The names of the tables, sorted."""

    @abstractmethod
    def drop_table(self, name: str) -> None:
        """One small write, whatever the table holds. Compaction gives the space back."""

    @abstractmethod
    def collection(self, name: str) -> "Collection": ...

    @abstractmethod
    def collections(self) -> list[str]:
        """The names of the collections, sorted."""

    @abstractmethod
    def create_collection(
        self,
        name: str,
        columns: Iterable["Column"],
        exist_ok: bool = False,
        *,
        spread: bool = False,
        indexes: Iterable[Sequence[str]] = (),
        published: bool = True,
    ) -> "Collection":
        """Atomic. With `exist_ok`, an existing one must have the same columns. `spread` is for stores with shards.

        `indexes` has the names of the columns of each, as for `add_index`. One that is not `published` cannot be
        searched, and is quicker to write. An existing collection keeps its own indexes, published or not.
        """

    @abstractmethod
    def drop_collection(self, name: str) -> None:
        """One small write, whatever the collection holds."""

    @abstractmethod
    def usage(self) -> Usage:
        """Exact. Costs a lookup for each row not yet compacted, the first time."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r}>"


class ScopedData(ScopedCalls, TenantData):
    """TenantData for a local store, where every call goes to a scope.

    Collections are imported on first use, so that a program with only tables starts sooner.
    """

    _scope: Scope

    @property
    def name(self) -> str:
        return tenant_name(self._scope.prefix)

    def tables(self) -> list[str]:
        return self._scope.table_names()

    def drop_table(self, name: str) -> None:
        self._scope.drop_table(encode_name(name, "table"))

    def collection(self, name: str) -> "Collection":
        with Unforkable():
            from keyrange.collections.directory import collection_named

        return collection_named(self._scope, name)

    def collections(self) -> list[str]:
        with Unforkable():
            from keyrange.collections.directory import collection_names

        return collection_names(self._scope)

    def create_collection(
        self,
        name: str,
        columns: Iterable["Column"],
        exist_ok: bool = False,
        *,
        spread: bool = False,
        indexes: Iterable[Sequence[str]] = (),
        published: bool = True,
    ) -> "Collection":
        with Unforkable():
            from keyrange.collections.directory import create_collection
            from keyrange.collections.front import Collection
            from keyrange.indexing.changes import blueprint_of

        return Collection(create_collection(self._scope, name, blueprint_of(columns, indexes, published), exist_ok))

    def drop_collection(self, name: str) -> None:
        with Unforkable():
            from keyrange.collections.directory import drop_collection

        drop_collection(self._scope, name)

    def usage(self) -> Usage:
        return Usage(*self._scope.snapshot().usage())


class Snapshot(SnapshotCalls, ScopedData):
    """A tenant as it was at one moment. While it lasts, the files of that moment stay on the disk."""

    _scope: SnapshotScope

    def cursor(self) -> str:
        """For the tenant's `changes`, which then go on exactly where this snapshot's contents end.

        In a transaction, those changes include its own.
        """
        with Unforkable():
            from keyrange.changes.feed import cursor_at

        return cursor_at(self._scope.home if isinstance(self._scope, TransactionScope) else self._home, self._scope)


class Transaction(TransactionCalls, Snapshot):
    """Reads see the transaction's own writes, which commit when its `with` block ends without an error.

    It is for one thread only.
    """

    _scope: TransactionScope
