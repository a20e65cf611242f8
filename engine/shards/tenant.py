"""A tenant of a sharded store: the same as any, but for its spread collections."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from keyrange.collections.directory import marker_key, require_room_to_spread, spread_names
from keyrange.collections.front import Collection
from keyrange.collections.lifecycle import SpreadCollections
from keyrange.host.guards import holding
from keyrange.indexing.changes import Blueprint, blueprint_of, first_definition
from keyrange.jobs.queue import JobQueue
from keyrange.localreferences import tenant_recipe
from keyrange.meta.names import parts_prefix
from keyrange.records.columns import Column
from keyrange.references import pickle_by_reference
from keyrange.scoped import Usage
from keyrange.shards import histories
from keyrange.shards.home import Shards
from keyrange.shards.parts import NUMBERED_ALIKE, LocalSpread, Spreading, drop_parts, make_parts
from keyrange.tables.directory import new_identity
from keyrange.tables.live import LiveScope
from keyrange.tables.transaction import TransactionScope
from keyrange.tenant import Tenant


class PicklableSpread(LocalSpread):
    """Its pickle has its tenant's scope and its marker, through which it notices a drop, and none of its parts."""

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"home": None, "_opened": (-1, [])}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, home=state["_tenant"].home)


class LocalSpreadCollections(SpreadCollections[bytes]):
    """Spread collections on local shards. Parts are found by the collection's name, so a Marker is just a table key."""

    # ShardedStore's `compact` and `drop_tenant` remove them.
    sweeps_unmarked_parts = True

    def __init__(self, home: Shards, scope: LiveScope) -> None:
        self._home, self._scope = home, scope

    def marker_of(self, name: str) -> bytes | None:
        now, key = self._scope.snapshot(), marker_key(self._scope.prefix, name)
        return None if now.identity(key) is None else key

    def backend(self, name: str, marker: bytes) -> LocalSpread:
        return PicklableSpread(self._home, self._scope, name)

    def _part_usages(self) -> Iterable[tuple[int, int]]:
        prefix, engines = parts_prefix(self._scope.prefix), self._home.engines() if spread_names(self._scope) else []
        return [LiveScope(engine, prefix).snapshot().usage() for engine in engines]

    @holding
    def _exclusively(self) -> Iterator[None]:
        self._scope.require_writable()
        with self._home.gates.without_reshard():
            yield

    def _shard_count(self) -> int:
        now = self._home.map()
        return now.target or now.shards

    def _make_parts(self, name: str, wanted: Blueprint) -> bytes:
        require_room_to_spread(self._scope, name)
        definition = first_definition(wanted)
        make_parts(self._home, self._scope.prefix, name, definition, range(self._shard_count()))
        return marker_key(self._scope.prefix, name)

    def _mark(self, name: str, marker: bytes) -> bytes:
        spreading = Spreading(self._shard_count())._asdict()

        def mark(inside: TransactionScope) -> None:
            require_room_to_spread(inside, name)
            histories.cover(self._home, self._shard_count(), inside)
            inside.create(marker, new_identity(0, 1)).put_many({b"": spreading, NUMBERED_ALIKE: True})

        self._scope.atomic(mark)
        return marker

    def _unmark(self, name: str, marker: bytes) -> None:
        self._scope.drop_table(marker.removeprefix(self._scope.prefix))
        # Otherwise a power cut could bring the marker back without the parts.
        self._home.engine_for(self._scope.prefix).sync()

    def _drop_parts(self, name: str, marker: bytes) -> None:
        drop_parts(self._home, self._scope.prefix, name)


class ShardedTenant(Tenant):
    def __init__(self, scope: LiveScope, job_queue: JobQueue, home: Shards) -> None:
        super().__init__(scope, job_queue, home.enforcer)
        self._spread = LocalSpreadCollections(home, scope)

    def _open_collection(self, name: str) -> Collection:
        marker = self._spread.marker_of(name)
        return super()._open_collection(name) if marker is None else Collection(self._spread.backend(name, marker))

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
        if spread:
            return self._spread.create(name, blueprint_of(columns, indexes, published), exist_ok)
        return super().create_collection(name, columns, exist_ok, indexes=indexes, published=published)

    def drop_collection(self, name: str) -> None:
        if (marker := self._spread.marker_of(name)) is None:
            super().drop_collection(name)
        else:
            self._spread.drop(name, marker)

    def usage(self) -> Usage:
        return Usage(*self._spread.usage_with(super().usage()))


pickle_by_reference(ShardedTenant, tenant_recipe)
