"""A tenant as a narrow access key sees it."""

from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from typing import Any, NoReturn
from weakref import WeakKeyDictionary

from keyrange.abstract import AbstractTenant
from keyrange.checks import encode_name
from keyrange.collections.front import Collection, backend_of
from keyrange.jobs.front import Jobs, confined_to
from keyrange.meta.names import tenant_prefix
from keyrange.narrow.backend import NarrowBackend, refusal, require_key_before_refusing
from keyrange.records.columns import Column
from keyrange.records.members import collection_start, no_such_collection
from keyrange.tenancy.rights import Rights
from keyrange.tenant import Tenant, scope_of_tenant


# It has all the public methods of a Tenant, which is what `authenticate` promises.
@Tenant.register
class NarrowTenant(AbstractTenant):
    """`inner` is the key's ordinary handle, which sees to revocation, expiry and `readonly`."""

    def __init__(self, inner: Tenant, rights: Rights) -> None:
        self._inner, self._rights = inner, rights
        # Whether its collections can do less than those of `inner`.
        self._narrows_collections = rights.search_only or rights.columns is not None
        # What has been made from each handle, for as long as `inner` keeps that.
        self._kept = WeakKeyDictionary[Collection, Collection]()

    def __reduce__(self) -> tuple[Any, ...]:
        return NarrowTenant, (self._inner, self._rights)

    @property
    def name(self) -> str:
        return self._inner.name

    @property
    def rights(self) -> Rights:
        return self._rights

    def check_access(self) -> None:
        self._inner.check_access()

    def count_request(self) -> None:
        self._inner.count_request()

    def _has(self, name: str) -> bool:
        # The encoded name is compared, since that is what gets opened, whatever a subclass of str says of equality.
        listed = self._rights.collections
        return listed is None or encode_name(name, "collection").decode() in listed

    def _missing(self, name: str) -> NoReturn:
        require_key_before_refusing(self)
        raise no_such_collection(collection_start(tenant_prefix(self.name), name))

    def _refuse(self) -> NoReturn:
        require_key_before_refusing(self)
        raise refusal(self._rights)

    def collections(self) -> list[str]:
        return list(filter(self._has, self._inner.collections()))

    def collection(self, name: str) -> Collection:
        if not self._has(name):
            self._missing(name)
        whole = self._inner.collection(name)
        if not self._narrows_collections:
            return whole
        if (kept := self._kept.get(whole)) is None:
            kept = self._kept[whole] = self._narrowed(whole)
        return kept

    def _narrowed(self, whole: Collection) -> Collection:
        backend, columns = backend_of(whole), self._rights.columns
        shown = backend if columns is None else backend.showing(frozenset(columns))
        # A cluster's tenant counts as an instance of Tenant, but has no scope.
        holder = scope_of_tenant(self._inner) if Tenant in type(self._inner).__mro__ else self._inner
        return Collection(NarrowBackend(shown, self._rights, holder))

    def create_collection(
        self,
        name: str,
        columns: Iterable[Column],
        exist_ok: bool = False,
        *,
        spread: bool = False,
        indexes: Iterable[Sequence[str]] = (),
        published: bool = True,
    ) -> Collection:
        # Even with `exist_ok`, whose comparison would tell of hidden columns.
        if self._narrows_collections or not self._has(name):
            self._refuse()
        return self._inner.create_collection(
            name, columns, exist_ok, spread=spread, indexes=indexes, published=published
        )

    def drop_collection(self, name: str) -> None:
        if self._rights.readonly:
            self._refuse()
        if not self._has(name):
            self._missing(name)
        self._inner.drop_collection(name)

    @property
    def jobs(self) -> Jobs:
        if self._narrows_collections or self._rights.collections is None:
            self._refuse()
        return confined_to(self._inner.jobs, self._rights.collections)

    def _stored_table(self, name: str, keys: Any, values: Any, create: bool, ttl: Any, compress: Any) -> NoReturn:
        self._refuse()

    def tables(self) -> NoReturn:
        self._refuse()

    def drop_table(self, name: str) -> NoReturn:
        self._refuse()

    def usage(self) -> NoReturn:
        self._refuse()

    def quota(self) -> NoReturn:
        self._refuse()

    def search_report(self, top: int = 20) -> NoReturn:
        self._refuse()

    def cursor(self) -> NoReturn:
        self._refuse()

    def changes(self, after: str | None = None, wait: float | timedelta | None = None) -> NoReturn:
        self._refuse()

    def snapshot(self) -> NoReturn:
        self._refuse()

    def transaction(self) -> NoReturn:
        self._refuse()

    def transact(self, function: Callable[..., object], attempts: int = 100) -> NoReturn:
        self._refuse()
