"""Changing the number of shards while they are in use.

A tenant moves in three steps: its writers are barred, its ranges are copied, and one write to the old shard swaps its
tables for a marker. Up to that write it is on the old shard and from then on the new, whenever the process dies.
Whoever sees the marker syncs it before going to the new shard, so the same holds whenever the power fails.
"""

from collections import defaultdict
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from keyrange.collections.placement import shard_for
from keyrange.compaction.compactor import Progress
from keyrange.errors import NotFoundError
from keyrange.instance.engine import Engine
from keyrange.keyfile.envelope import damage
from keyrange.meta.names import prefix_of
from keyrange.records.definition import RECORDS
from keyrange.shards import histories, whereabouts
from keyrange.shards.gates import TENANT_STRIPES, tenant_stripe
from keyrange.shards.home import MOVED, ShardMap, Shards
from keyrange.shards.parts import LocalSpread, drop_parts
from keyrange.tables.directory import new_identity
from keyrange.tables.live import LiveScope
from keyrange.tables.loads.barrier import barred
from keyrange.tables.loads.loading import loading
from keyrange.tables.loads.renumbering import renumbered, unused_low_bits
from keyrange.tables.rules import RULES
from keyrange.tables.transaction import TransactionScope, take_down_barrier, transact_in
from keyrange.tenancy.transfer import table_copies

# Small tenants share a segment, up to these limits.
TENANTS_AT_ONCE, BYTES_AT_ONCE = 32, 8 << 20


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
    return [LocalSpread(home, LiveScope(home, prefix), name) for prefix, name in whereabouts.marked_collections(home)]


def drop_leftovers(home: Shards) -> None:
    """Drops unfinished copies of tenants, and parts and histories of none. The caller holds the reshard's lock."""
    misplaced = set()
    for prefix, shard in whereabouts.strays(home):
        if whereabouts.is_unfinished_copy(home, shard, prefix):
            drop_tenant_from(home, shard, prefix)
        else:
            misplaced.add(prefix)
    for prefix, name in whereabouts.unmarked_collections(home):
        # The marker of a tenant that is on the wrong shard only seems to be missing.
        if prefix not in misplaced:
            # Otherwise a power cut could bring the marker back without the parts.
            home.engine_for(prefix).sync()
            drop_parts(home, prefix, name)
    for prefix, shard in histories.orphans(home):
        if prefix not in misplaced:
            histories.drop_orphan(home, prefix, shard)


def drop_unfinished_copy(home: Shards, prefix: bytes) -> None:
    """The caller holds the tenant's gate."""
    if (target := home.map().target) is not None:
        shard = shard_for(prefix[1:], target)
        if whereabouts.is_unfinished_copy(home, shard, prefix):
            drop_tenant_from(home, shard, prefix)


def drop_tenant_from(home: Shards, shard: int, prefix: bytes) -> None:
    def drop(scope: TransactionScope) -> None:
        # Taking the barrier down first would leave, after a kill, a copy that seems to have been in use.
        scope.own_barrier = scope.rules().barrier
        scope.drop(sorted(scope.table_keys()))

    transact_in(home.engine(shard), prefix, drop)
    home.engine(shard).sync()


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
            # A tenant that is not where the map has it would be left behind, and taken for a leftover later.
            if misplaced := whereabouts.misplaced_tenants(home):
                raise damage(f"nothing was moved, because {misplaced[0]}")
            if now.target is None:
                home.make_shards(now.shards, target)
                home.set_map(now := now._replace(target=target))
            drop_leftovers(home)
            home.copy_map_to_shards()
            assert now.target is not None
            for collection in spread_collections(home):
                with suppress(NotFoundError):  # Its tenant has just been dropped.
                    records += collection.respread(now.target)
            for stripe in range(now.stripes_done, TENANT_STRIPES):
                tenants += _move_stripe(home, stripe, now.target)
                if progress is not None:
                    progress(stripe + 1, TENANT_STRIPES)
            _drop_notes_of_moves(home)
            home.set_map(ShardMap(now.target, version=home.map().version))
            home.copy_map_to_shards()
    return Moves(tenants, records)


def _drop_notes_of_moves(home: Shards) -> None:
    moved = [
        (each, prefix_of(key)) for each in home.engines() for key in each.table_keys() if key == prefix_of(key) + MOVED
    ]
    # A move that was cut off just after its hand-over has left the barrier up, as on a copy that was never in use.
    for _, prefix in moved:
        engine = home.engine_for(prefix)
        if (barrier := whereabouts.barrier_of_move(engine, prefix)) is not None:
            take_down_barrier(engine, prefix, barrier)
    for engine in home.engines():
        engine.sync()
    for engine, prefix in moved:
        LiveScope(engine, prefix).drop_table(MOVED)
    for engine in home.engines():
        engine.sync()


def _move_stripe(home: Shards, stripe: int, target: int) -> int:
    moved = 0
    while True:
        # Nobody in the stripe can create a table or load one meanwhile, so no tenant is missed.
        with home.gates.alone(stripe):
            routes = defaultdict(list)
            for shard, engine in enumerate(home.engines()):
                for prefix in (each for each in engine.tenant_prefixes() if tenant_stripe(each) == stripe):
                    destination = shard_for(prefix[1:], target)
                    if home.shard_of(prefix) == shard != destination:
                        routes[engine, home.engine(destination)].append(prefix)
            if not routes:
                home.set_map(home.map()._replace(stripes_done=stripe + 1))
                return moved
            for (source, destination_engine), prefixes in routes.items():
                # What a resharder wrote just before it died may have come to light only since this one began.
                for prefix in (batch := _first_batch(source, prefixes)):
                    drop_unfinished_copy(home, prefix)
                moved += move(source, destination_engine, batch)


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


def move(source: Engine, destination: Engine, prefixes: list[bytes]) -> int:
    with barred(source, {prefix: (prefix,) for prefix in prefixes}) as barrier:
        with loading(destination) as load:
            for prefix in prefixes:
                now = LiveScope(source, prefix).snapshot()
                copies = table_copies(now, now.table_keys())
                low = unused_low_bits(destination, prefix, [identity for _, identity, _ in copies])
                load.add_new_tables([(key, renumbered(was, low), copy) for key, was, copy in copies])
        for prefix in prefixes:
            transact_in(source, prefix, partial(_hand_over, barrier))
        # Damage to a log's last frame passes for a torn write. One more frame after the sync shows that these were not.
        source.sync()
        transact_in(source, prefixes[0], lambda scope: scope.drop([scope.prefix + RULES]))
        source.sync()
        # The barrier was copied with the tenant's rules. While it stands, it shows that the copy is not in use.
        for prefix in prefixes:
            take_down_barrier(destination, prefix, barrier)
    return len(prefixes)


def _hand_over(barrier: str, scope: TransactionScope) -> None:
    """The write that completes a move: it replaces the tenant's tables on the old shard with MOVED."""
    scope.own_barrier = barrier
    scope.drop(sorted(scope.table_keys()))
    scope.create(scope.prefix + MOVED, new_identity(None, None))
