"""All of a store's parts at one moment, mapped, so that merges may delete their files while they are sent."""

import errno
from typing import NamedTuple

from keyrange.encoding.expiry import wall_clock
from keyrange.errors import CorruptionError, StorageError, UnavailableError
from keyrange.host.guards import Closing
from keyrange.host.patience import Retries
from keyrange.instance.engine import Engine, Home
from keyrange.instance.fileset import FileSet
from keyrange.log.logfiles import split_position
from keyrange.meta.generation import Pin
from keyrange.meta.names import ROUTER
from keyrange.shards.home import ShardMap, Shards, shard_name

# Reading every shard's position takes about a microsecond, so even busy writers leave such a gap within these tries.
LOOKS = 2000


class CapturedPart(NamedTuple):
    engine: Engine
    fileset: FileSet
    pin: Pin
    position: int

    def sync_logs(self) -> None:
        """A point must not have what a power cut could take from the store, which would then seem an outdated copy."""
        if self.fileset.control.synced >= self.position:
            return
        folder = self.engine.folder
        try:
            for log in self.fileset.logs:
                if (file := folder.find(log.log.name)) is not None:
                    with Closing(file):
                        file.sync()
            folder.sync()
        except StorageError as error:
            # A file system that cannot be written to may refuse to sync.
            if error.errno not in (errno.EROFS, errno.EINVAL):
                raise


class Capture(NamedTuple):
    """`unreadable` has, by name, why each shard that is not among the `parts` could not be opened."""

    parts: dict[str, CapturedPart]
    unreadable: dict[str, Exception]
    shard_map: ShardMap | None
    time: int


def capture(home: Home) -> Capture:
    retries = Retries(home.folder.patience, "taking the store at one moment")
    while (taken := _try_sharded(home) if isinstance(home, Shards) else _try_plain(home)) is None:
        retries.count()
    return taken


def _try_plain(home: Home) -> Capture:
    return Capture({"": _pinned(home.engine_for(b""))}, {}, None, wall_clock())


def _try_sharded(home: Shards) -> Capture | None:
    with home.gates.without_reshard():
        shard_map, unreadable = home.map(), dict[str, Exception]()
        parts = {ROUTER: _pinned(home.router)}
        for shard in sorted({*range(shard_map.in_use), *home.on_disk()}):
            try:
                parts[shard_name(shard)] = _pinned(home.engine(shard))
            except (CorruptionError, UnavailableError) as error:
                if isinstance(error, UnavailableError) and error.contended:
                    raise
                unreadable[shard_name(shard)] = error
        controls = [part.fileset.control for part in parts.values()]
        # Positions only grow. So if two readings agree, all the shards were at those at one moment between them.
        for _ in range(LOOKS):
            if (positions := [each.committed for each in controls]) == [each.committed for each in controls]:
                break
        else:
            return None
        time, moved = wall_clock(), dict(zip(parts, positions, strict=True))
        if any(split_position(moved[name])[0] != part.fileset.active.number for name, part in parts.items()):
            return None
        if any(control.moved for control in controls) or home.map() != shard_map:
            return None
    return Capture(
        {name: part._replace(position=moved[name]) for name, part in parts.items()}, unreadable, shard_map, time
    )


def _pinned(engine: Engine) -> CapturedPart:
    fileset, position, pin = engine.follower.pinned(b"")
    return CapturedPart(engine, fileset, pin, position)
