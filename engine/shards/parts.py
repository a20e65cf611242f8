"""A spread collection on local shards: a marker with its tenant, which says where ids are, and a part on each shard."""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from copy import copy
from functools import partial
from itertools import islice
from typing import NamedTuple

from keyrange.collections import directory
from keyrange.collections.local import LocalBackend, note_search
from keyrange.collections.placement import shard_for
from keyrange.collections.spread import Placement, SpreadBackend
from keyrange.errors import CorruptionError, NotFoundError, UnavailableError
from keyrange.host.guards import holding
from keyrange.host.patience import Retries
from keyrange.host.threads import rest
from keyrange.indexing import changes
from keyrange.indexing.writing import Writing
from keyrange.keyfile.envelope import damage
from keyrange.meta.names import parts_prefix, tenant_name
from keyrange.records.definition import RECORDS, VERSIONS, Definition
from keyrange.records.members import PAST_IDS, collection_start, no_such_collection
from keyrange.search.arguments import Conditions, PageRequest
from keyrange.search.summary import Found
from keyrange.shards import histories
from keyrange.shards.gates import spread_stripe
from keyrange.shards.home import ShardMap, Shards, shard_name
from keyrange.tables.live import LiveScope

IDS_PER_ROUND = 2000
# A row of the marker's table, which says that later parts were given the same column numbers as the first. Version
# 0.1.0 numbered each new part afresh. Only if they are alike can a repair restore one part's columns from another's.
NUMBERED_ALIKE = b"alike"


class Spreading(NamedTuple):
    """What a spread collection's marker holds: how its ids are placed.

    During a reshard, ids below `reached` are placed over `target` shards and the others over `shards`. During a round,
    those from `reached` up to `moving` are being moved, and may be in two parts at once.
    """

    shards: int
    target: int | None = None
    reached: bytes = b""
    moving: bytes | None = None

    @property
    def in_use(self) -> int:
        """How many shards have a part."""
        return max(self.shards, self.target or 0)

    def place(self, id: bytes) -> int:
        return shard_for(id, self.target if self.target and id < self.reached else self.shards)

    def agrees_with(self, shards: ShardMap) -> bool:
        return self.shards in (shards.shards, shards.target) and self.target in (None, shards.target)


def _part_scope(home: Shards, shard: int, prefix: bytes) -> LiveScope:
    return LiveScope(home.engine(shard), parts_prefix(prefix))


def drop_parts(home: Shards, prefix: bytes, name: str, first: int = 0) -> None:
    for shard in (shard for shard in home.on_disk() if shard >= first):
        with suppress(NotFoundError):
            directory.drop_collection(_part_scope(home, shard, prefix), name)


def make_parts(home: Shards, prefix: bytes, name: str, definition: Definition, shards: range) -> None:
    drop_parts(home, prefix, name, shards.start)
    for shard in shards:
        make_part(home, prefix, name, definition, shard)


def make_part(home: Shards, prefix: bytes, name: str, definition: Definition, shard: int) -> None:
    scope = _part_scope(home, shard, prefix)
    scope.atomic(partial(changes.create_as, collection_start(scope.prefix, name), definition))
    home.engine(shard).sync()


def move_records(
    source: LocalBackend, destination: LocalBackend, records: dict[bytes, bytes], versions: dict[bytes, bytes]
) -> None:
    """Copies, syncs, and only then deletes."""
    # Decoded on the way, because parts may number their columns differently.
    decode = source.schema().whole

    def arrive(writing: Writing) -> None:
        encoded = {id: writing.schema.encode(decode(row)) for id, row in records.items()}
        writing.scope.unrecorded(partial(writing.apply, encoded, [*versions.items()]))

    destination.write(arrive)
    destination.scope.snapshot().engine.sync()
    source.write(partial(remove_ids, records, versions))
    source.scope.snapshot().engine.sync()


def remove_ids(records: Iterable[bytes], versions: Iterable[bytes], writing: Writing) -> None:
    writing.scope.unrecorded(partial(writing.apply, dict.fromkeys(records), [(id, None) for id in versions]))


class LocalSpread(SpreadBackend):
    # The only columns that it shows, if it has come from `showing`.
    _shown: frozenset[str] | None = None

    def __init__(self, home: Shards, scope: LiveScope, name: str) -> None:
        key = directory.marker_key(scope.prefix, name)
        marker = scope.find(key)
        if marker is None:
            raise no_such_collection(collection_start(scope.prefix, name))
        self.home, self._tenant, self._marker, self._stripe = home, scope, marker, spread_stripe(key)
        self.subject, self.name = (tenant_name(scope.prefix), name), name
        # The parts, and the version of the shard map under which they were opened.
        self._opened: tuple[int, list[LocalBackend]] = -1, []

    def showing(self, columns: frozenset[str]) -> "LocalSpread":
        narrowed = copy(self)
        vars(narrowed).update(_shown=columns, _opened=(-1, []))
        return narrowed

    def spreading(self) -> Spreading:
        try:
            return Spreading(**self._marker[b""])
        except KeyError:
            raise self.damage("its placement is lost") from None
        except NotFoundError:
            self._tenant.snapshot()  # Raises if it is the access key that has gone.
            raise NotFoundError(f"collection {self.name!r} has been dropped; this handle stays dead") from None

    def parts(self, now: Spreading) -> list[LocalBackend]:
        count, version = now.in_use, self.home.map().version
        if self._opened[0] != version or len(self._opened[1]) != count:
            self._opened = version, [self._open_part(shard) for shard in range(count)]
        return self._opened[1]

    def _open_part(self, shard: int) -> LocalBackend:
        try:
            part = directory.open_collection(_part_scope(self.home, shard, self._tenant.prefix), self.name)
        except NotFoundError:
            # The marker goes first in a drop, so this raises if that is the cause.
            if shard >= self.spreading().in_use:
                raise
            raise self.damage(f"its part on {shard_name(shard)} is missing") from None
        return part if self._shown is None else part.showing(self._shown)

    def damage(self, what: str) -> CorruptionError:
        return damage("tenant {!r}, collection {!r}: {}".format(*self.subject, what))

    @holding
    def _held(self, *, to_write: bool = False) -> Iterator[Placement]:
        if to_write:
            self._tenant.require_writable()
        retries = Retries(self.home.folder.patience, "finishing a reshard's round")
        while True:
            with self.home.gates.shared(self._stripe):
                if (now := self.spreading()).moving is None:
                    yield Placement(self.parts(now), now.place)
                    return
            # The gate was open in the middle of a round, so the reshard has died.
            if self.home.settings.readonly:
                raise UnavailableError("a reshard was cut off while moving this collection; run it again")
            retries.count()
            mover = LocalSpread(self.home, LiveScope(self.home, self._tenant.prefix), self.name)
            with self.home.gates.alone(self._stripe):
                mover.finish_round()

    @holding
    def _changing(self) -> Iterator[Placement]:
        with self.home.gates.without_reshard(), self._held(to_write=True) as placement:
            yield placement

    def find(self, conditions: Conditions, request: PageRequest) -> Found:
        found = super().find(conditions, request)
        self.has_analytics = self._tenant.snapshot().rules().analytics
        return found

    def note_search(self, conditions: Conditions, matches: int, started: float) -> None:
        note_search(self.home.enforcer, self._tenant.prefix, conditions, matches, started)

    def respread(self, target: int) -> int:
        """Moves the records onto `target` shards, in rounds, and returns how many.

        The caller holds the reshard's lock.
        """
        now, prefix, moved = self.spreading(), self._tenant.prefix, 0
        if now.target is None and now.shards != target:
            columns = self.schema().by_name()
            for part in self.parts(now):
                part.change_columns(lambda _: columns)
            make_parts(self.home, prefix, self.name, self.schema().definition, range(now.shards, target))
            self._tenant.atomic(partial(histories.cover, self.home, target))
            with self.home.gates.alone(self._stripe):
                self._store(now._replace(target=target))
        while self.spreading().target is not None:
            with self.home.gates.alone(self._stripe):
                started = time.monotonic()
                moved += self.finish_round()
                self._begin_round()
                moved += self.finish_round()
            # Half of the time is left to the collection's users.
            rest(time.monotonic() - started)
        drop_parts(self.home, prefix, self.name, target)
        return moved

    def _store(self, now: Spreading) -> None:
        self._marker.put(b"", now._asdict())
        self.home.engine_for(self._tenant.prefix).sync()

    def _begin_round(self) -> None:
        """Stores the end of the next round's ids as `moving`; or ends the respreading, if no ids are left."""
        now, ends = self.spreading(), [PAST_IDS]
        if now.reached == PAST_IDS:
            self._store(Spreading(now.target or now.shards))
            return
        most = max(1, IDS_PER_ROUND // now.shards)
        for part in self.parts(now):
            for table in RECORDS, VERSIONS:
                ends += [id for id, _ in islice(part.read().scan(table, now.reached), most, most + 1)]
        self._store(now._replace(moving=min(ends)))

    def finish_round(self) -> int:
        """Moves the round's records.

        Returns how many. Nobody writes to the collection until the round has ended, so it can be repeated after a
        crash.
        """
        now, moved = self.spreading(), 0
        if now.moving is None:
            return 0
        # Whoever began the round may have died before syncing the marker, which tells where the records go.
        self.home.engine_for(self._tenant.prefix).sync()
        after, parts = now._replace(reached=now.moving, moving=None), self.parts(now)
        for shard, part in enumerate(parts):
            reading = part.read()
            leaving: dict[int, tuple[dict[bytes, bytes], dict[bytes, bytes]]] = {}
            for index, table in enumerate((RECORDS, VERSIONS)):
                for id, stored in reading.scan(table, now.reached, now.moving):
                    if (destination := after.place(id)) != shard:
                        leaving.setdefault(destination, ({}, {}))[index][id] = stored
            for destination, (records, versions) in leaving.items():
                move_records(part, parts[destination], records, versions)
                moved += len(records)
        self._store(after)
        return moved
