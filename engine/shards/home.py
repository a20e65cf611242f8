"""The shard map, and the shards' stores, opened when they are first needed."""

import os
from contextlib import AbstractContextManager
from functools import lru_cache
from typing import NamedTuple

import msgpack

from keyrange.collections.placement import shard_for
from keyrange.errors import CorruptionError, InvalidInputError, NotFoundError, UnavailableError
from keyrange.host.guards import Closing, GuardStack
from keyrange.host.patience import Patience, Retries
from keyrange.instance.creation import ensure_store, foreign_names, no_store_at, open_folder
from keyrange.instance.engine import Engine
from keyrange.instance.settings import Settings
from keyrange.keyfile.envelope import require_known_format
from keyrange.keyfile.fs import Folder
from keyrange.keyfile.locks import exclusive
from keyrange.meta.names import CATALOG, CONTROL, ROUTER, SHARD, STORE_PREFIX, SYSTEM
from keyrange.shards.gates import Gates, tenant_stripe
from keyrange.tables.live import LiveScope
from keyrange.tenancy.enforcer import TenantEnforcer

MAP, FORMAT = SYSTEM + b"map", 1
# An empty table that says that its tenant has moved. It stays on the old shard until the reshard is over.
MOVED = SYSTEM + b"moved"


class ShardMap(NamedTuple):
    """During a reshard to `target`, the tenants of the first `stripes_done` stripes have all moved."""

    shards: int
    target: int | None = None
    stripes_done: int = 0
    version: int = 0

    @property
    def in_use(self) -> int:
        return max(self.shards, self.target or 0)


@lru_cache(maxsize=64)
def _decode(stored: bytes) -> ShardMap:
    fields = msgpack.unpackb(stored)
    require_known_format(fields.pop("format"), 0, "the shard map")
    return ShardMap(**fields)


_place = lru_cache(maxsize=16384)(shard_for)


def shard_name(shard: int) -> str:
    return f"{SHARD}{shard:03}"


def _require_room(folder: Folder) -> None:
    if folder.has(CATALOG):
        raise InvalidInputError(
            f"{folder.path} is a plain store; open it with open, and move tenants with export_tenant"
        )
    names = set(folder.names())
    if ROUTER not in names and (foreign := foreign_names(names)):
        raise InvalidInputError(f"{folder.path} is not a sharded store, and not empty either: it holds {foreign[0]}")


class Shards:
    """A sharded store's Home: the router, which is a store that holds the shard map, and each shard's engine."""

    def __init__(self, path: str, shards: int, settings: Settings, *, create: bool) -> None:
        settings.check()
        create = create and not settings.readonly
        self.folder, self.settings = open_folder(path, Patience(settings.timeout), create=create), settings
        self._engines: dict[int, Engine] = {}
        with GuardStack() as on_failure:
            on_failure.callback(self.folder.close)
            if not self.folder.has(os.path.join(ROUTER, CATALOG)):
                _require_room(self.folder)
                if not create:
                    raise no_store_at(self.folder.path)
                self.folder.make_subfolder(ROUTER)
            # Always synced: a map that went back in time would hide tenants.
            self.router = Engine(Folder(ROUTER, inside=self.folder), settings._replace(sync=True), create=create)
            on_failure.callback(self.close)
            # Shards are opened later, and must be those of this router.
            self.folder.anchor(os.path.join(ROUTER, CATALOG))
            self.folder.model, self.router.subfolder = self.router.folder.model, ROUTER
            if not settings.readonly:
                self.folder.anchor(os.path.join(ROUTER, CONTROL))
            self.gates, self.enforcer = Gates(self.router.folder), TenantEnforcer(self, self.router)
            if not settings.readonly:
                self.gates.make()
            self._open_map(shards if create else None)
            on_failure.dismiss()

    def _open_map(self, shards: int | None) -> None:
        scope = LiveScope(self.router, STORE_PREFIX)
        if not scope.find(STORE_PREFIX + MAP) and shards is None:
            raise NotFoundError(f"the sharded store at {self.folder.path} was never finished")
        self._map = scope.table(MAP, None, None, True)
        if not self._map and shards is not None:
            with exclusive(self.router.folder, "create.lock"):
                if not self._map:
                    self._require_no_data()
                    self.make_shards(0, shards)
                    self.set_map(ShardMap(shards))

    def _require_no_data(self) -> None:
        """A new map over old shards would look for their tenants in the wrong places."""
        for shard in self.on_disk():
            if self.folder.has(os.path.join(shard_name(shard), CATALOG)) and self.engine(shard).table_keys():
                raise CorruptionError(
                    f"{self.folder.path} has shards, but their map is lost; restore `router` from a backup"
                )

    def map(self) -> ShardMap:
        return _decode(self._map[b""])

    def set_map(self, new: ShardMap) -> None:
        self._map.put(b"", msgpack.packb(new._asdict() | {"format": FORMAT, "version": new.version + 1}))

    def make_shards(self, first: int, stop: int) -> None:
        for shard in range(first, stop):
            self.folder.make_subfolder(shard_name(shard))
            with Closing(Folder(shard_name(shard), inside=self.folder)) as folder:
                ensure_store(folder, create=True, log_size=self.settings.log_size)

    def on_disk(self) -> list[int]:
        """The shards that have a folder. One that a reshard has emptied keeps it: a process may still have it open."""
        numbers = (name.removeprefix(SHARD) for name in self.folder.names() if name.startswith(SHARD))
        return sorted(int(number) for number in numbers if number.isdecimal())

    def engine(self, shard: int) -> Engine:
        engine = self._engines.get(shard)
        if engine is None:
            self.router.require_open()
            try:
                if not self.folder.has(shard_name(shard)):
                    self.folder.require_anchors()
                    raise no_store_at(self.folder.path_of(shard_name(shard)))
                opened = Engine(Folder(shard_name(shard), inside=self.folder), self.settings, create=False)
            except NotFoundError:
                raise UnavailableError(f"shard {shard} is missing from {self.folder.path}") from None
            opened.enforcer, opened.subfolder = self.enforcer, shard_name(shard)
            if (engine := self._engines.setdefault(shard, opened)) is not opened:
                opened.close()
            if self.router.closed:
                self.close()  # Another thread closed the store meanwhile, and may have missed this shard.
        return engine

    def engines(self) -> list[Engine]:
        return [self.engine(shard) for shard in range(self.map().in_use)]

    def shard_of(self, prefix: bytes) -> int:
        retries = None
        while True:
            now = self.map()
            old = _place(prefix[1:], now.shards)
            new = old if now.target is None else _place(prefix[1:], now.target)
            if new == old or tenant_stripe(prefix) < now.stripes_done:
                return new
            moved = LiveScope(self.engine(old), prefix).snapshot().identity(prefix + MOVED) is not None
            # If the map has changed, the reshard may have ended and removed the MOVED table, so look again.
            if self.map() == now:
                return new if moved else old
            retries = retries or Retries(self.folder.patience, "finding a tenant's shard")
            retries.count()

    def engine_for(self, prefix: bytes) -> Engine:
        return self.engine(self.shard_of(prefix))

    def stay(self, prefix: bytes) -> AbstractContextManager[object]:
        return self.gates.shared(tenant_stripe(prefix))

    def close(self) -> None:
        """Closes the router first, so that its jobs stop before the shards that they write to."""
        with GuardStack() as last:
            last.callback(self.folder.close)
            last.callback(self._close_shards)
            self.router.close()

    def _close_shards(self) -> None:
        with GuardStack() as each:
            for engine in list(self._engines.values()):
                each.callback(engine.close)
