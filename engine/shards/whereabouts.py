"""Where tenants and spread records really are, against where the shard map has them. Nothing here changes anything.

The caller holds the reshard's lock, so that nothing moves meanwhile.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from keyrange.collections.directory import collection_names, spread_names
from keyrange.collections.placement import shard_for
from keyrange.errors import CorruptionError, NotFoundError
from keyrange.instance.engine import Engine
from keyrange.instance.leases import PULSE, is_lease
from keyrange.maintenance.verify import Problem
from keyrange.meta.names import HIDDEN, SPREAD, is_tenant, prefix_of, tenant_name, tenant_prefix
from keyrange.records.definition import RECORDS
from keyrange.shards.home import MOVED, Shards, shard_name, stored_map
from keyrange.shards.parts import LocalSpread
from keyrange.tables.live import LiveScope


def holders(home: Shards) -> dict[bytes, list[int]]:
    """By tenant prefix, the shards that have tables of it. The note that it has moved is not one."""
    found = defaultdict(list)
    for shard in home.on_disk():
        keys = home.engine(shard).table_keys()
        for prefix in filter(is_tenant, {prefix_of(key) for key in keys if key != prefix_of(key) + MOVED}):
            found[prefix].append(shard)
    return found


def barrier_of_move(engine: Engine, prefix: bytes) -> str | None:
    """The name of a move's barrier, if the tenant's tables here have one, and so have not been written to since."""
    name = LiveScope(engine, prefix).snapshot().rules().barrier
    return None if name is None or is_lease(name) or name.startswith(PULSE) else name


def is_destination(home: Shards, shard: int, prefix: bytes) -> bool:
    """Whether a reshard is under way that takes the tenant to this shard."""
    target = home.map().target
    return target is not None and shard == shard_for(prefix[1:], target)


def has_older_copies(home: Shards, shard: int) -> bool:
    """Whether the reshard under way has been run by version 0.1.0 alone, which left no copy of the map in a shard."""
    copy, now = stored_map(home.engine(shard)), home.map()
    return copy is None or (copy.shards, copy.target) != (now.shards, now.target)


def is_unfinished_copy(home: Shards, shard: int, prefix: bytes) -> bool:
    """Whether what a shard has of a tenant is from a move that was cut off before the hand-over."""
    if shard == (resident := home.shard_of(prefix)) or not is_destination(home, shard, prefix):
        return False
    if barrier_of_move(home.engine(shard), prefix) is not None:
        return True
    # Version 0.1.0 took the copy's barrier down before the hand-over. Its tables then still match the original's.
    copy, original = (LiveScope(home.engine(each), prefix).snapshot() for each in (shard, resident))
    pairs = ((copy.identity(key), original.identity(key)) for key in copy.table_keys())
    return has_older_copies(home, shard) and any(own and other and own.same_table(other) for own, other in pairs)


def strays(home: Shards) -> Iterator[tuple[bytes, int]]:
    """(prefix, shard) for each tenant's tables that are on another shard than the map's."""
    for prefix, shards in sorted(holders(home).items()):
        yield from ((prefix, shard) for shard in shards if shard != home.shard_of(prefix))


def misplaced_tenants(home: Shards) -> list[Problem]:
    return [
        Problem(
            f"tenant {tenant_name(prefix)!r} has tables on {shard_name(shard)}, but the shard map places it on "
            f"{shard_name(home.shard_of(prefix))}",
            shard_name(shard),
            tenant_name(prefix),
        )
        for prefix, shard in strays(home)
        if not is_unfinished_copy(home, shard, prefix)
    ]


def marked_collections(home: Shards) -> list[tuple[bytes, str]]:
    """The tenant's prefix and the name of each spread collection."""
    marked = {
        prefix_of(key) for each in home.engines() for key in each.table_keys() if key.startswith(SPREAD, 1 + key[0])
    }
    return [(prefix, name) for prefix in sorted(marked) for name in sorted(spread_names(LiveScope(home, prefix)))]


def unmarked_collections(home: Shards) -> list[tuple[bytes, str]]:
    """The same for those that have parts and no marker, as a dropped tenant or a crash leaves."""
    found = set[tuple[bytes, str]]()
    for engine in map(home.engine, home.on_disk()):
        for prefix in {prefix_of(key) for key in engine.table_keys() if prefix_of(key).endswith(HIDDEN)}:
            owner = tenant_prefix(tenant_name(prefix))
            names = set(collection_names(LiveScope(engine, prefix))) - set(spread_names(LiveScope(home, owner)))
            found.update((owner, name) for name in names)
    return sorted(found)


def disagreements(home: Shards) -> list[Problem]:
    """Spread collections are looked at only if every tenant, and so every marker, is where it belongs."""
    return misplaced_tenants(home) or list(_spread_problems(home))


def _spread_problems(home: Shards) -> Iterator[Problem]:
    for prefix, name in marked_collections(home):
        with suppress(NotFoundError):  # Its tenant has just been dropped.
            try:
                _check_spread(LocalSpread(home, LiveScope(home, prefix), name))
            except CorruptionError as error:
                yield Problem.from_error(error)._replace(file="", tenant=tenant_name(prefix), table=f"${name}/")


def _check_spread(collection: LocalSpread) -> None:
    now = collection.spreading()
    if not now.agrees_with(collection.home.map()):
        raise collection.damage("its placement does not agree with the shard map")
    for shard, part in enumerate(collection.parts(now)):
        # In the middle of a round, ids may be in two parts.
        if now.moving is None and any(now.place(id) != shard for id, _ in part.read().scan(RECORDS)):
            raise collection.damage(f"{shard_name(shard)} has records that belong on another")
