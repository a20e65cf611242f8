"""A spread collection on local shards: a marker with its tenant, which says where ids are, and a part on each shard."""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from keyrange.collections import directory
from keyrange.collections.front import Found
from keyrange.collections.local import LocalCollection
from keyrange.collections.placement import shard_for
from keyrange.collections.spread import Placement, SpreadCollection, require_spreadable
from keyrange.errors import NotFoundError, UnavailableError
from keyrange.geo.geojson import as_point
from keyrange.host.guards import holding
from keyrange.host.patience import Retries
from keyrange.host.threads import rest
from keyrange.indexing import changes
from keyrange.indexing.writing import Writing
from keyrange.meta.names import parts_prefix, tenant_name
from keyrange.records.columns import Column
from keyrange.records.definition import RECORDS, VERSIONS
from keyrange.records.reading import collection_start, no_such_collection
from keyrange.search.execution import Weights
from keyrange.search.query import Conditions
from keyrange.shards.gates import spread_stripe
from keyrange.shards.home import Shards
from keyrange.tables.live import LiveScope
from keyrange.tables.scope import new_identity
from keyrange.tables.transaction import TransactionScope

IDS_PER_ROUND = 2000
PAST_IDS = b"\xff"


class Spreading(NamedTuple):
    """Ids below `reached` are placed on `target` shards. Those up to `moving` are on their way, perhaps twice."""

    shards: int
    target: int | None = None
    reached: bytes = b""
    moving: bytes | None = None

    def place(self, id: bytes) -> int:
        return shard_for(id, self.target if self.target and id < self.reached else self.shards)


def _part_scope(home: Shards, shard: int, prefix: bytes) -> LiveScope:
    return LiveScope(home.engine(shard), parts_prefix(prefix))


def drop_parts(home: Shards, prefix: bytes, name: str, first: int = 0) -> None:
    for shard in range(first, home.map().in_use):
        with suppress(NotFoundError):
            directory.drop_collection(_part_scope(home, shard, prefix), name)


def _make_parts(home: Shards, prefix: bytes, name: str, columns: list[Column], shards: range) -> None:
    drop_parts(home, prefix, name, shards.start)
    for shard in shards:
        directory.create_collection(_part_scope(home, shard, prefix), name, columns, False)
        home.engine(shard).sync()


def create_spread(home: Shards, scope: LiveScope, name: str, columns: list[Column]) -> bool:
    """The marker comes last, so parts without one are only litter. False if it is there already."""
    require_spreadable(changes.by_name(columns))
    scope.require_writable()
    key = directory.marker_key(scope.prefix, name)

    def mark(inside: TransactionScope) -> None:
        directory.require_room_to_spread(inside, name)
        inside.create(key, new_identity(0, 1)).put(b"", Spreading(shards)._asdict())

    with home.gates.without_reshard():
        if scope.find(key) is not None:
            return False
        directory.require_room_to_spread(scope, name)
        shards = home.map().target or home.map().shards
        _make_parts(home, scope.prefix, name, columns, range(shards))
        scope.atomic(mark)
    return True


class LocalSpread(SpreadCollection):
    def __init__(self, home: Shards, scope: LiveScope, name: str) -> None:
        key = directory.marker_key(scope.prefix, name)
        marker = scope.find(key)
        if marker is None:
            raise no_such_collection(collection_start(scope.prefix, name))
        self._home, self._tenant, self._marker, self._stripe = home, scope, marker, spread_stripe(key)
        self._subject = tenant_name(scope.prefix), name
        self._opened: tuple[int, list[LocalCollection]] = -1, []

    def _spreading(self) -> Spreading:
        try:
            return Spreading(**self._marker[b""])
        except NotFoundError:
            self._tenant.snapshot()  # Raises if it is the access key that has gone.
            raise NotFoundError(f"collection {self.name!r} has been dropped; this handle stays dead") from None

    def _parts(self, now: Spreading) -> list[LocalCollection]:
        count, version = max(now.shards, now.target or 0), self._home.map().version
        if self._opened[0] != version or len(self._opened[1]) != count:
            scopes = (_part_scope(self._home, shard, self._tenant.prefix) for shard in range(count))
            self._opened = version, [directory.open_collection(scope, self.name) for scope in scopes]
        return self._opened[1]

    @holding
    def _held(self, *, to_write: bool = False) -> Iterator[Placement]:
        if to_write:
            self._tenant.require_writable()
        retries = Retries(self._home.folder.patience, "finishing a reshard's round")
        while True:
            with self._home.gates.shared(self._stripe):
                if (now := self._spreading()).moving is None:
                    yield Placement(self._parts(now), now.place)
                    return
            # The gate was open in the middle of a round, so the reshard has died.
            if self._home.settings.readonly:
                raise UnavailableError("a reshard was cut off while moving this collection; run it again")
            retries.count()
            mover = LocalSpread(self._home, LiveScope(self._home, self._tenant.prefix), self.name)
            with self._home.gates.alone(self._stripe):
                mover._finish_round()

    @holding
    def _changing(self) -> Iterator[Placement]:
        with self._home.gates.without_reshard(), self._held(to_write=True) as placement:
            yield placement

    def _find(
        self,
        conditions: Conditions,
        columns: Iterable[str] | None,
        limit: int | None,
        after: bytes | None,
        weights: Weights | None,
        timeout: float | None,
    ) -> Found:
        started = time.perf_counter()
        found = super()._find(conditions, columns, limit, after, weights, timeout)
        if after is None and self._tenant.snapshot().rules().analytics:
            near = None if conditions.near is None else as_point(conditions.near)
            seconds = time.perf_counter() - started
            self._home.enforcer.note_search(self._tenant.prefix, conditions.text, near, len(found[0]), seconds)
        return found

    def _drop(self) -> None:
        with self._home.gates.without_reshard():
            self._tenant.drop_table(self._marker._key.removeprefix(self._tenant.prefix))
            self._home.engine_for(self._tenant.prefix).sync()
            drop_parts(self._home, self._tenant.prefix, self.name)

    def _respread(self, target: int) -> int:
        """For the holder of the reshard's lock. Returns how many records it moved."""
        now, prefix, moved = self._spreading(), self._tenant.prefix, 0
        if now.target is None and now.shards != target:
            columns = changes.by_name(self.columns)
            for part in self._parts(now):
                part._change_columns(lambda _: columns)
            _make_parts(self._home, prefix, self.name, list(columns.values()), range(now.shards, target))
            with self._home.gates.alone(self._stripe):
                self._store(now._replace(target=target))
        while self._spreading().target is not None:
            with self._home.gates.alone(self._stripe):
                started = time.monotonic()
                moved += self._finish_round()
                self._begin_round()
                moved += self._finish_round()
            # Half of the time is left to the collection's users.
            rest(time.monotonic() - started)
        drop_parts(self._home, prefix, self.name, target)
        return moved

    def _store(self, now: Spreading) -> None:
        self._marker.put(b"", now._asdict())
        self._home.engine_for(self._tenant.prefix).sync()

    def _begin_round(self) -> None:
        now, ends = self._spreading(), [PAST_IDS]
        if now.reached == PAST_IDS:
            self._store(Spreading(now.target or now.shards))
            return
        most = max(1, IDS_PER_ROUND // now.shards)
        for part in self._parts(now):
            for table in RECORDS, VERSIONS:
                ends += [id for id, _ in islice(part._read().scan(table, now.reached), most, most + 1)]
        self._store(now._replace(moving=min(ends)))

    def _finish_round(self) -> int:
        """Copies, syncs and only then deletes. Nobody writes until it has ended, so it can be repeated."""
        now, moved = self._spreading(), 0
        if now.moving is None:
            return 0
        after, parts = now._replace(reached=now.moving, moving=None), self._parts(now)
        for shard, part in enumerate(parts):
            reading = part._read()
            leaving: dict[int, tuple[dict[bytes, bytes], dict[bytes, bytes]]] = {}
            for index, table in enumerate((RECORDS, VERSIONS)):
                for id, stored in reading.scan(table, now.reached, now.moving):
                    if (destination := after.place(id)) != shard:
                        leaving.setdefault(destination, ({}, {}))[index][id] = stored
            for destination, (records, versions) in leaving.items():
                self._move(shard, destination, parts, records, versions)
                moved += len(records)
        self._store(after)
        return moved

    def _move(
        self,
        source: int,
        destination: int,
        parts: list[LocalCollection],
        records: dict[bytes, bytes],
        versions: dict[bytes, bytes],
    ) -> None:
        # Decoded on the way, because parts of different ages number their columns differently.
        decode = parts[source]._schema().whole

        def arrive(writing: Writing) -> None:
            writing.apply({id: writing.schema.encode(decode(row)) for id, row in records.items()}, [*versions.items()])

        parts[destination]._write(arrive)
        self._home.engine(destination).sync()
        parts[source]._write(lambda writing: writing.apply(dict.fromkeys(records), [(id, None) for id in versions]))
        self._home.engine(source).sync()
