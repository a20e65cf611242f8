"""The shard map, and the shards' stores, opened when they are first needed."""

import os
from contextlib import AbstractContextManager, suppress
from functools import lru_cache
from typing import NamedTuple

import msgpack

from keyrange.collections.placement import shard_for
from keyrange.errors import CorruptionError, Error, InvalidInputError, NotFoundError, UnavailableError
from keyrange.host.guards import GuardStack
from keyrange.host.patience import Patience, Retries
from keyrange.instance.creation import foreign_names, make_store_in, no_store_at, open_folder, standby_state
from keyrange.instance.engine import Engine
from keyrange.instance.settings import Settings
from keyrange.keyfile.envelope import damage, require_known_format
from keyrange.keyfile.fs import Folder
from keyrange.keyfile.locks import exclusive
from keyrange.meta.names import CATALOG, CONTROL, ROUTER, SHARD, SHARD_MAP, STORE_PREFIX, SYSTEM
from keyrange.shards.gates import Gates, tenant_stripe
from keyrange.tables.live import LiveScope
from keyrange.tenancy.enforcer import TenantEnforcer
from keyrange.tending.rounds import tend

FORMAT = 1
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

    def places(self, prefix: bytes) -> tuple[int, int]:
        """The shard that the tenant is on unless it has left, and the one that it is on if it has. Often the same."""
        old = _place(prefix[1:], self.shards)
        new = old if self.target is None else _place(prefix[1:], self.target)
        return (new, new) if new == old or tenant_stripe(prefix) < self.stripes_done else (old, new)


@lru_cache(maxsize=64)
def _decode(stored: bytes) -> ShardMap:
    fields = msgpack.unpackb(stored)
    require_known_format(fields.pop("format"), 0, "the shard map")
    return ShardMap(**fields)


def stored_map(engine: Engine) -> ShardMap | None:
    """The map in the router, or the copy in a shard."""
    table = LiveScope(engine, STORE_PREFIX).find(STORE_PREFIX + SHARD_MAP)
    return None if table is None or (stored := table.get(b"")) is None else _decode(stored)


_place = lru_cache(maxsize=16384)(shard_for)


def _has_left(engine: Engine, prefix: bytes) -> bool:
    """Whether the tenant has been handed over from this shard.

    If so, that is made durable first. The resharder may not have synced it yet, or have died before it could. A power
    cut would then take the tenant back here, and away from what has been written to it on its new shard.
    """
    now, control = LiveScope(engine, prefix).snapshot(), engine.control
    if now.identity(prefix + MOVED) is None:
        return False
    if not engine.settings.readonly and control.synced < min(control.last_drop, control.last_write(now.tag)):
        engine.sync()
    return True


def shard_name(shard: int) -> str:
    return f"{SHARD}{shard:03}"


def _require_room(folder: Folder) -> None:
    if folder.has(CATALOG):
        raise InvalidInputError(
            f"{folder.path} is a plain store; open it with open, or convert it with `engine shard convert`"
        )
    names = set(folder.names())
    if ROUTER not in names and (foreign := foreign_names(names)):
        raise InvalidInputError(f"{folder.path} is not a sharded store, and not empty either: it holds {foreign[0]}")


class Shards:
    """A sharded store's Home: the router, which is a store that holds the shard map, and each shard's engine."""

    def __init__(self, path: str, shards: int, settings: Settings, *, create: bool, repairing: bool = False) -> None:
        """When `repairing`, the map may be lost or outdated, and no quota is enforced."""
        settings.check()
        self._repairing = repairing
        create = create and not settings.readonly
        self.folder, self.settings = open_folder(path, Patience(settings.timeout), create=create), settings
        self._engines: dict[int, Engine] = {}
        self.visited: Engine | None = None  # The opening that visiting.py is using.
        self.is_closing = False
        with GuardStack() as on_failure:
            on_failure.callback(self.folder.close)
            if not self.folder.has(os.path.join(ROUTER, CATALOG)):
                _require_room(self.folder)
                if not create:
                    raise no_store_at(self.folder.path)
                self.folder.make_subfolder(ROUTER)
            self._standby = standby_state(self.folder, readonly=settings.readonly)
            # Always synced: a map that went back in time would hide tenants.
            self.router = self._open_part(ROUTER, settings._replace(sync=True), create=create)
            on_failure.callback(self.close)
            # Shards are opened later, and must be those of this router.
            self.folder.anchor(os.path.join(ROUTER, CATALOG))
            self.folder.model = self.router.folder.model
            if not settings.readonly:
                self.folder.anchor(os.path.join(ROUTER, CONTROL))
            self.gates, self.enforcer = Gates(self.router.folder), TenantEnforcer(self, self.router)
            if not settings.readonly:
                self.gates.make()
            self._open_map(shards if create else None)
            on_failure.dismiss()

    def _open_part(self, name: str, settings: Settings, *, create: bool) -> Engine:
        return Engine(Folder(name, inside=self.folder), settings, create=create, subfolder=name, standby=self._standby)

    def _open_map(self, shards: int | None) -> None:
        scope = LiveScope(self.router, STORE_PREFIX)
        if stored_map(self.router) is None and shards is None:
            if not self._repairing:
                self._require_no_data()
                raise NotFoundError(f"the sharded store at {self.folder.path} was never finished")
            if self.settings.readonly:
                return
        self._map = scope.table(SHARD_MAP, None, None, True)
        if not self._map and shards is not None:
            with exclusive(self.router.folder, "create.lock"):
                if not self._map:
                    self._require_no_data()
                    self.make_shards(0, shards)
                    self.set_map(ShardMap(shards))

    def _require_no_data(self) -> None:
        """A new map over old shards would look for their tenants in the wrong places."""
        if any(self.engine(shard).table_keys() for shard in self.on_disk()):
            raise damage(f"{self.folder.path} has shards, but their map is lost")

    def map(self) -> ShardMap:
        try:
            return _decode(self._map[b""])
        except NotFoundError:
            if self._standby is None:
                raise
        # Another store has taken over the backups that this one follows, and has a table of its own for the map.
        self._map = LiveScope(self.router, STORE_PREFIX).table(SHARD_MAP, None, None, False)
        return _decode(self._map[b""])

    def set_map(self, new: ShardMap) -> None:
        self._map.put(b"", msgpack.packb(new._asdict() | {"format": FORMAT, "version": new.version + 1}))

    def copy_map_to_shards(self) -> None:
        """The copies show up a router that has gone back in time, and let a repair restore its map."""
        for engine in map(self.engine, self.on_disk()):
            LiveScope(engine, STORE_PREFIX).table(SHARD_MAP, None, None, True).put(b"", self._map[b""])
            engine.sync()

    def _require_newest_map(self, shard: Engine) -> None:
        try:
            copy = stored_map(shard)
        except CorruptionError:
            return  # The shard's tenants need no copy.
        # The router's is read last, since it is written first.
        if copy is not None and copy.version > (stored_map(self.router) or copy).version:
            raise damage(f"the shard map of {self.folder.path} is older than its copy in {shard.subfolder}")

    def make_shards(self, first: int, stop: int) -> None:
        for shard in range(first, stop):
            make_store_in(self.folder, shard_name(shard), self.settings.log_size)

    def on_disk(self) -> list[int]:
        """The shards that have a store. One that a reshard has emptied keeps it: a process may still have it open."""
        numbers = (name.removeprefix(SHARD) for name in self.folder.names() if name.startswith(SHARD))
        shards = sorted(int(number) for number in numbers if number.isdecimal())
        # A standby may have the folders of a point that it has not taken yet.
        if self._standby is not None and (state := self._standby.read()) is not None:
            return [shard for shard in shards if shard_name(shard) in state.parts]
        return [shard for shard in shards if self.folder.has(os.path.join(shard_name(shard), CATALOG))]

    def open_shard(self, shard: int, settings: Settings) -> Engine:
        """A new opening, which is the caller's to close."""
        try:
            if not self.folder.has(shard_name(shard)):
                self.folder.require_anchors()
                raise no_store_at(self.folder.path_of(shard_name(shard)))
            return self._open_part(shard_name(shard), settings, create=False)
        except NotFoundError:
            raise UnavailableError(f"shard {shard} is missing from {self.folder.path}") from None

    def is_open(self, shard: int) -> bool:
        return shard in self._engines

    def engine(self, shard: int) -> Engine:
        engine = self._engines.get(shard)
        if engine is None:
            self.router.require_open()
            opened = self.open_shard(shard, self.settings)
            if not self._repairing:
                opened.enforcer = self.enforcer
                with GuardStack() as on_failure:
                    on_failure.callback(opened.close)
                    self._require_newest_map(opened)
                    tend(self, opened)
                    on_failure.dismiss()
            if (engine := self._engines.setdefault(shard, opened)) is not opened:
                opened.close()
            if self.router.closed:
                self.close()  # Another thread closed the store meanwhile, and may have missed this shard.
        return engine

    def shard(self, number: int) -> Engine | None:
        # A backup leaves out the shards that a reshard has emptied.
        is_gone = number not in self._engines and number >= self.map().in_use and number not in self.on_disk()
        return None if is_gone else self.engine(number)

    def opened_engines(self) -> list[Engine]:
        """Those that have been used so far. `engines` would open the others, and raise for one that is missing."""
        return [*self._engines.values(), self.router]

    def engines(self) -> list[Engine]:
        return [self.engine(shard) for shard in range(self.map().in_use)]

    def shard_of(self, prefix: bytes) -> int:
        retries = None
        while True:
            now = self.map()
            old, new = now.places(prefix)
            if new == old:
                return new
            moved = _has_left(self.engine(old), prefix)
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
        """Closes the router before the shards, so that its jobs stop before what they write to."""
        self.is_closing = True
        with GuardStack() as last:
            last.callback(self.folder.close)
            last.callback(self._close_shards)
            last.callback(self.router.close)
            # The router would wait for a visit to come to its end.
            self.end_visit()

    def end_visit(self) -> None:
        if (visited := self.visited) is not None:
            with suppress(Error):
                visited.close()
            self.visited = None

    def _close_shards(self) -> None:
        with GuardStack() as each:
            for engine in list(self._engines.values()):
                each.callback(engine.close)
