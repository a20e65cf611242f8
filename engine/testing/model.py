"""The model's stores and tenants."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from keyrange.errors import InvalidInputError, NotFoundError
from keyrange.testing.modeldata import Clock, ModelData, seconds_of
from keyrange.testing.modelhistory import ModelChanges, ModelHistory
from keyrange.testing.modeltable import ModelTable, create_table, named_options

if TYPE_CHECKING:
    from keyrange.tenancy.quota import Quota


class ModelTenant:
    def __init__(self, *, clock: Clock = None) -> None:
        self._data = ModelData(clock)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._data = state.get("_data") or ModelData()
        # A pickle of 0.1.0 has tables that hold their own rows.
        for name, old in state.get("_tables", {}).items():
            self.table(name, keys=old.key_type, values=old.value_type).put_many(old.scan())
            old._attach(self._data, name)  # noqa: SLF001

    def table(
        self,
        name: str,
        *,
        keys: Any = None,
        values: Any = None,
        ttl: float | timedelta | None = None,
        compress: bool | None = None,
        create: bool = True,
    ) -> ModelTable:
        options = named_options(keys, values, ttl, compress)
        if name not in self._data.tables:
            if not create:
                raise NotFoundError(f"there is no table {name!r}")
            create_table(self._data, name, options)
        table = ModelTable._of(self._data, name)  # noqa: SLF001
        if any(getattr(table, option) != asked for option, asked in options.items()):
            raise InvalidInputError(f"table {name!r} has other types or options")
        return table

    def tables(self) -> list[str]:
        return sorted(self._data.tables)

    def drop_table(self, name: str) -> None:
        self.table(name, create=False)
        with self._data.commit():
            del self._data.tables[name]
            self._data.note(name, "drop")

    def snapshot(self) -> "ModelTenant":
        """A copy of the tenant, whose clock stands still. Unlike a real snapshot, it needs no `with`."""
        twin = ModelTenant()
        twin._data = self._data.snapshot()
        return twin

    @contextmanager
    def transaction(self) -> Iterator["ModelTenant"]:
        """Gives the tenant itself, with its clock fixed. All its writes in the block are one commit, or none."""
        with self._data.commit(may_fail=True):
            yield self

    def _history(self) -> ModelHistory:
        if self._data.history is None:
            raise NotFoundError("the tenant keeps no history")
        return self._data.history

    def cursor(self) -> str:
        return self._history().cursor()

    def changes(self, after: str | None = None, wait: float | timedelta | None = None) -> ModelChanges:
        """It never waits, since the model is for one thread."""
        return self._history().after(after, self._data.now())


class ModelStore:
    """`clock` gives the time in seconds. Without one, the model asks `time.time` at each call, as a store does."""

    # A pickle of 0.1.0 has none.
    _clock: Clock = None

    def __init__(self, *, clock: Clock = None) -> None:
        self._tenants: dict[str, ModelTenant] = {}
        self._clock = clock

    def tenant(self, name: str, create: bool = True) -> ModelTenant:
        if not create and name not in self.tenants():
            raise NotFoundError(f"there is no tenant {name!r}")
        return self._tenants.setdefault(name, ModelTenant(clock=self._clock))

    def _data(self, tenant: str) -> ModelData:
        return self.tenant(tenant)._data  # noqa: SLF001

    def tenants(self) -> list[str]:
        held = {name: self._data(name) for name in self._tenants}
        return sorted(
            name for name, data in held.items() if data.tables or data.history or data.max_records is not None
        )

    def drop_tenant(self, name: str) -> None:
        self.tenant(name, create=False)
        data = self._data(name)
        data.tables, data.history, data.max_records = {}, None, None

    def set_quota(self, tenant: str, quota: "Quota | None") -> None:
        """Only `max_records` is enforced."""
        self._data(tenant).max_records = None if quota is None else quota.max_records

    def set_history(self, tenant: str, seconds: float | timedelta | None) -> None:
        data = self._data(tenant)
        if seconds is None or data.history is None:
            data.history = None if seconds is None else ModelHistory(seconds_of(seconds))
        else:
            # A store may have deleted the outdated changes by now, so more seconds cannot be relied on for those.
            data.history.trim(data.now())
            data.history.seconds = seconds_of(seconds)

    def reclaim(self, tenant: str | None = None) -> None:
        """Deletes expired rows. For one tenant, it also trims the history of all that tells of deleted data."""
        for data in map(self._data, self.tenants() if tenant is None else [tenant]):
            data.delete_expired()
            if data.history is not None and tenant is not None:
                data.history.trim(data.now(), data.has_lost)
