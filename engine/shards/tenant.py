"""A tenant of a sharded store: the same as any, but for its spread collections."""

from collections.abc import Iterable

from keyrange.collections.directory import marker_key, spread_names
from keyrange.collections.front import Collection
from keyrange.indexing import changes
from keyrange.jobs.queue import JobQueue
from keyrange.meta.names import parts_prefix
from keyrange.records.columns import Column
from keyrange.shards.home import Shards
from keyrange.shards.parts import LocalSpread, create_spread
from keyrange.tables.live import LiveScope
from keyrange.tenant import Tenant, Usage


class ShardedTenant(Tenant):
    def __init__(self, scope: LiveScope, job_queue: JobQueue, home: Shards) -> None:
        super().__init__(scope, job_queue, home.enforcer.recorder)
        self._home = home

    def _is_spread(self, name: str) -> bool:
        return self._scope.snapshot().identity(marker_key(self._scope.prefix, name)) is not None

    def collection(self, name: str) -> Collection:
        return LocalSpread(self._home, self._scope, name) if self._is_spread(name) else super().collection(name)

    def create_collection(
        self, name: str, columns: Iterable[Column], exist_ok: bool = False, *, spread: bool = False
    ) -> Collection:
        if not spread:
            return super().create_collection(name, columns, exist_ok)
        named = changes.by_name(columns)
        created = not self._is_spread(name) and create_spread(self._home, self._scope, name, list(named.values()))
        collection = LocalSpread(self._home, self._scope, name)
        changes.require_same(name, collection._schema(), named, exist_ok or created)
        return collection

    def drop_collection(self, name: str) -> None:
        if self._is_spread(name):
            LocalSpread(self._home, self._scope, name)._drop()
        else:
            super().drop_collection(name)

    def usage(self) -> Usage:
        usages: list[tuple[int, int]] = [super().usage()]
        if spread_names(self._scope):
            prefix = parts_prefix(self._scope.prefix)
            usages += [LiveScope(engine, prefix).snapshot().usage() for engine in self._home.engines()]
        return Usage(*map(sum, zip(*usages, strict=True)))
