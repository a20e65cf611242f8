"""Changing the number of shards while they are in use.

A tenant moves in three steps: its writers are barred, its ranges are copied, and one write to the old shard swaps its
tables for a marker. Up to that write it is on the old shard and from then on the new, whenever the process dies.
"""

import secrets
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from keyrange.collections.directory import collection_names, spread_names
from keyrange.collections.placement import shard_for
from keyrange.compaction.compactor import Progress
from keyrange.errors import NotFoundError
from keyrange.instance.engine import Engine
from keyrange.meta.names import HIDDEN, SPREAD, STORE_PREFIX, prefix_of, tenant_name, tenant_prefix
from keyrange.meta.rows import MOVE_BITS, Identity
from keyrange.records.definition import RECORDS
from keyrange.shards.gates import TENANT_STRIPES, tenant_stripe
from keyrange.shards.home import MOVED, ShardMap, Shards
from keyrange.shards.parts import LocalSpread, drop_parts
from keyrange.tables.barrier import barred
from keyrange.tables.directory import new_identity
from keyrange.tables.live import LiveScope
from keyrange.tables.loading import loading
from keyrange.tables.transaction import TransactionScope, take_down_barrier, transact_in
from keyrange.tenancy.transfer import table_copies

# Small tenants share a segment, up to these limits.
TENANTS_AT_ONCE, BYTES_AT_ONCE = 32, 8 << 20
LOW_BITS = (1 << MOVE_BITS) - 1


class Moves(NamedTuple):
    """How many whole tenants, and records of spread collections, a reshard moves."""

    tenants: int
    records: int


class ShardLoad(NamedTuple):
    tenants: int
    records: int
    bytes: int


class ReshardPlan(NamedTuple):
    """Each shard's load now and afterwards."""

    before: list[ShardLoad]
    after: list[ShardLoad]
    moves: Moves
    moving_bytes: int


def residents(home: Shards, shard: int) -> list[bytes]:
    """The prefixes of the tenants that live on this shard, leaving out a reshard's leftovers and unfinished copies."""
    return [prefix for prefix in home.engine(shard).tenant_prefixes() if home.shard_of(prefix) == shard]


def spread_collections(home: Shards) -> list[LocalSpread]:
    marked = {
        prefix_of(key) for each in home.engines() for key in each.table_keys() if key.startswith(SPREAD, 1 + key[0])
    }
    scopes = (LiveScope(home, prefix) for prefix in sorted(marked))
    return [LocalSpread(home, scope, name) for scope in scopes for name in spread_names(scope)]


def drop_unmarked_parts(home: Shards) -> None:
    """Drops parts without a marker, as a dropped tenant or a crash leaves. The caller holds the reshard's lock."""
    for engine in home.engines():
        for prefix in {prefix_of(key) for key in engine.table_keys()} - {STORE_PREFIX}:
            if prefix.endswith(HIDDEN):
                owner = tenant_prefix(tenant_name(prefix))
                for name in set(collection_names(LiveScope(engine, prefix))) - set(
                    spread_names(LiveScope(home, owner))
                ):
                    drop_parts(home, owner, name)


def plan(home: Shards, target: int) -> ReshardPlan:
    count = home.map().in_use
    before, after = [[0, 0, 0] for _ in range(count)], [[0, 0, 0] for _ in range(target)]
    moving = [0, 0, 0]

    def note(shard: int, name: bytes, tenants: int, records: int, size: int) -> None:
        destination = shard_for(name, target)
        for load in before[shard], after[destination]:
            load[:] = load[0] + tenants, load[1] + records, load[2] + size
        if destination != shard:
            moving[:] = moving[0] + tenants, moving[1] + (not tenants), moving[2] + size

    for shard in range(count):
        for prefix in residents(home, shard):
            note(shard, prefix[1:], 1, *LiveScope(home, prefix).snapshot().usage())
    for collection in spread_collections(home):
        for shard, part in enumerate(collection.parts(collection.spreading())):
            for id, stored in part.read().scan(RECORDS):
                note(shard, id, 0, 1, len(id) + len(stored))
    loads = ([ShardLoad(*load) for load in each] for each in (before, after))
    return ReshardPlan(next(loads), next(loads), Moves(*moving[:2]), moving[2])


def reshard(home: Shards, target: int, progress: Progress | None) -> Moves:
    """Changes the number of shards to `target`, after finishing any reshard that was cut off."""
    tenants = records = 0
    with home.gates.without_reshard():
        while (now := home.map()).target is not None or now.shards != target:
            if now.target is None:
                home.make_shards(now.shards, target)
                home.set_map(now._replace(target=target))
                continue
            for collection in spread_collections(home):
                with suppress(NotFoundError):  # Its tenant has just been dropped.
                    records += collection.respread(now.target)
            for stripe in range(now.stripes_done, TENANT_STRIPES):
                tenants += _move_stripe(home, stripe, now.target)
                if progress is not None:
                    progress(stripe + 1, TENANT_STRIPES)
            for shard, engine in enumerate(home.engines()):
                _drop_all(engine, engine.tenant_prefixes() - set(residents(home, shard)))
            home.set_map(ShardMap(now.target, version=home.map().version))
    return Moves(tenants, records)


def _drop_all(engine: Engine, prefixes: Iterable[bytes]) -> None:
    for prefix in prefixes:
        LiveScope(engine, prefix).drop_all()
    engine.sync()


def _move_stripe(home: Shards, stripe: int, target: int) -> int:
    moved = 0
    while True:
        # Nobody in the stripe can create a table or load one meanwhile, so no tenant is missed.
        with home.gates.alone(stripe):
            routes, strays = defaultdict(list), defaultdict(list)
            for shard, engine in enumerate(home.engines()):
                for prefix in (each for each in engine.tenant_prefixes() if tenant_stripe(each) == stripe):
                    destination, is_here = shard_for(prefix[1:], target), home.shard_of(prefix) == shard
                    if is_here and destination != shard:
                        routes[engine, home.engine(destination)].append(prefix)
                    elif not is_here and destination == shard:
                        strays[engine].append(prefix)
            # Copies that were never handed over.
            for engine, prefixes in strays.items():
                _drop_all(engine, prefixes)
            if not routes:
                home.set_map(home.map()._replace(stripes_done=stripe + 1))
                return moved
            for (source, destination_engine), prefixes in routes.items():
                moved += _move(source, destination_engine, _first_batch(source, prefixes))


def _first_batch(source: Engine, prefixes: list[bytes]) -> list[bytes]:
    """The tenants to move together next. A large one goes alone, so that small ones do not wait for it."""
    batch: list[bytes] = []
    total = 0
    for prefix in prefixes[:TENANTS_AT_ONCE]:
        total += LiveScope(source, prefix).snapshot().usage()[1]
        if batch and total > BYTES_AT_ONCE:
            break
        batch.append(prefix)
    return batch


def _move(source: Engine, destination: Engine, prefixes: list[bytes]) -> int:
    with barred(source, {prefix: (prefix,) for prefix in prefixes}) as barrier:
        with loading(destination) as load:
            for prefix in prefixes:
                now = LiveScope(source, prefix).snapshot()
                copies = table_copies(now, now.table_keys())
                low = _unused_low_bits(destination, prefix, [identity for _, identity, _ in copies])
                load.add_new_tables(
                    [(key, was._replace(id=was.id & ~LOW_BITS | low), copy) for key, was, copy in copies]
                )
        for prefix in prefixes:
            take_down_barrier(destination, prefix, barrier)
            transact_in(source, prefix, partial(_hand_over, barrier))
        source.sync()
    return len(prefixes)


def _unused_low_bits(destination: Engine, prefix: bytes, current: list[Identity]) -> int:
    """Low bits for a moving tenant's table ids, unlike any that it has now or had on `destination` before.

    Ranges left there from an earlier stay would otherwise be taken for its own.
    """
    fileset, _, _pin = destination.follower.pinned(prefix)
    generation = fileset.generation
    files = map(generation.file, generation.files_in(generation.manifest.under(prefix)))
    entries = (entry for file in files for entry in file.entries(prefix))
    used = {each.id & LOW_BITS for each in (*current, *(Identity.decode(e.detail) for e in entries if e.detail))}
    start = secrets.randbits(MOVE_BITS)
    # This tries one more candidate than there are values in use, so one must be free.
    return next(low for step in range(len(used) + 1) if (low := (start + 2 * step) & LOW_BITS | 1) not in used)


def _hand_over(barrier: str, scope: TransactionScope) -> None:
    """The write that completes a move: it replaces the tenant's tables on the old shard with MOVED."""
    scope.own_barrier = barrier
    scope.drop(sorted(scope.table_keys()))
    scope.create(scope.prefix + MOVED, new_identity(None, None))
