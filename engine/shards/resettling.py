"""For a repair: making the shard map from the shards, and bringing each tenant to where the map has it."""

import os
from collections import Counter

from keyrange.collections.placement import shard_for
from keyrange.indexing.mending import readable
from keyrange.instance.creation import make_store_anew
from keyrange.maintenance.findings import Findings
from keyrange.maintenance.listing import disabled_key
from keyrange.maintenance.verify import Problem, inside, problem
from keyrange.meta.names import ROUTER, SPREAD, collection_starts, is_exported, prefix_of, split_key, tenant_name
from keyrange.shards import reshard, whereabouts
from keyrange.shards.home import MOVED, ShardMap, Shards, shard_name, stored_map
from keyrange.tables.live import LiveScope
from keyrange.tenancy.access import is_key
from keyrange.tenancy.transfer import write_export


def best_map(home: Shards) -> ShardMap:
    """The newest map that the router or a shard has; or, if the tenants are elsewhere, the one that places them."""
    stored = [stored_map(engine) for engine in (home.router, *map(home.engine, home.on_disk()))]
    newest = max(filter(None, stored), key=lambda each: each.version, default=None)
    # Every reshard leaves copies in the shards, but those of version 0.1.0 left none.
    if newest is not None and (any(stored[1:]) or newest.target is not None):
        return newest
    names = [(prefix[1:], shards) for prefix, shards in whereabouts.holders(home).items()]
    spread_over = _spread_over(home)

    def misfits(count: int) -> int:
        misplaced = sum(shard_for(name, count) not in shards for name, shards in names)
        return misplaced + spread_over.total() - spread_over[count]

    if newest is not None and not misfits(newest.shards):
        return newest
    counts = [*([newest.shards] if newest else []), *range(max(home.on_disk(), default=0) + 1, 0, -1), *spread_over]
    return (newest or ShardMap(0))._replace(shards=min(counts, key=misfits))


def _spread_over(home: Shards) -> Counter[int]:
    """By number of shards, how many spread collections say that they are placed over that many."""
    counts = Counter[int]()
    for engine in map(home.engine, home.on_disk()):
        for key in (key for key in engine.table_keys() if key.startswith(SPREAD, 1 + key[0])):
            if (
                (marker := LiveScope(engine, prefix_of(key)).find(key))
                and (now := marker.get(b""))
                and not now["target"]
            ):
                counts[now["shards"]] += 1
    return counts


def map_problems(home: Shards) -> list[Problem]:
    stored, best = stored_map(home.router), best_map(home)
    if stored == best:
        return []
    state = "is lost" if stored is None else f"of {stored.shards} shards is outdated"
    message = f"the shard map {state}; the shards that are here show that there are {best.shards}"
    if stored is None and not any(stored_map(home.engine(shard)) for shard in home.on_disk()):
        message += ", and if there were more, the tenants of those are lost"
    return [Problem(message, ROUTER)]


def restore_map(home: Shards, findings: Findings) -> None:
    best = best_map(home)
    for shard in sorted(set(range(best.in_use)).difference(home.on_disk())):
        message = f"{shard_name(shard)} is missing, and all its tenants and spread records are lost; it is now empty"
        missing = [Problem(message, os.path.join(shard_name(shard), ""))]
        findings.note(found=missing, lost=missing)
        make_store_anew(home.folder, shard_name(shard), home.settings.log_size)
    if found := map_problems(home):
        findings.note(found)
        home.set_map(best)
        home.copy_map_to_shards()


def resettle(home: Shards, findings: Findings) -> None:
    held = whereabouts.holders(home)
    for shard in home.on_disk():
        for key in home.engine(shard).table_keys():
            if key == prefix_of(key) + MOVED and (home.map().target is None or shard in held.get(prefix_of(key), ())):
                LiveScope(home.engine(shard), prefix_of(key)).drop_table(MOVED)
    for prefix, shards in sorted(held.items()):
        if shards != [home.shard_of(prefix)]:
            with findings.despite_failure(tenant_name(prefix)):
                Resettling(home, findings, prefix).run(shards)
    for shard in home.on_disk():
        home.engine(shard).sync()


class Resettling:
    """One tenant, which is not just where the map has it."""

    def __init__(self, home: Shards, findings: Findings, prefix: bytes) -> None:
        self._home, self._findings, self._prefix, self._name = home, findings, prefix, tenant_name(prefix)
        self._resident = home.shard_of(prefix)
        # Whether the shard that the map names may have lost the note that the tenant has left it, or the tenant itself.
        losses = findings.losses_of(self._name, shard_name(self._resident))
        self._is_harmed = any(each.table in (None, split_key(prefix + MOVED)[1]) for each in losses)
        self._is_map_harmed = any(each.file.startswith(ROUTER) and not each.tenant for each in findings.found)

    def run(self, shards: list[int]) -> None:
        home, prefix = self._home, self._prefix
        if not self._is_harmed and (self._resident in shards or not self._is_map_harmed):
            for shard in [each for each in shards if whereabouts.is_unfinished_copy(home, each, prefix)]:
                reshard.drop_tenant_from(home, shard, prefix)
                shards.remove(shard)
        if shards in ([], [self._resident]):
            return
        best = max(shards, key=self._merit)
        # Only damage to the map explains a lone copy in the wrong place. Otherwise it may be an outdated one.
        has_losses = any(self._findings.losses_of(self._name, shard_name(each)) for each in home.on_disk())
        is_doubtful = has_losses or not self._is_map_harmed
        if len(shards) == 1 and is_doubtful:
            self._lose(best, f"tenant {self._name!r} is back from a copy; it may be outdated, or have been dropped")
        if len(shards) > 1 or is_doubtful:
            self._revoke_keys(best)
        for shard in shards:
            if shard != best:
                self._set_aside(shard)
        if best != self._resident:
            self._bring_home(best)

    def _scope(self, shard: int) -> LiveScope:
        return LiveScope(self._home.engine(shard), self._prefix)

    def _merit(self, shard: int) -> tuple[bool, ...]:
        """Of several copies, the one that has been in use counts: it has no barrier, and was moved to or has rows."""
        home, prefix = self._home, self._prefix
        in_use = whereabouts.barrier_of_move(home.engine(shard), prefix) is None
        was_moved_to = whereabouts.is_destination(home, shard, prefix) and not whereabouts.has_older_copies(home, shard)
        return in_use, was_moved_to, self._scope(shard).snapshot().usage()[0] > 0, shard == self._resident

    def _lose(self, shard: int, message: str, key: bytes | None = None) -> None:
        loss = Problem(message, "", self._name) if key is None else problem(message, "", key)
        self._findings.note(lost=inside(shard_name(shard), [loss]))

    def _revoke_keys(self, shard: int) -> None:
        """A revocation may have gone to another copy."""
        keys = sorted(filter(is_key, self._scope(shard).table_keys()))
        for key in keys:
            self._lose(shard, disabled_key(key), key)
        self._scope(shard).atomic(lambda scope: scope.drop(keys))
        self._home.engine(shard).sync()

    def _set_aside(self, shard: int) -> None:
        now = self._scope(shard).snapshot()
        path = os.path.join(self._findings.own_folder(), f"{shard_name(shard)}-{os.urandom(4).hex()}.export")
        keys = set(filter(is_exported, now.table_keys()))
        unreadable = tuple(each for each in collection_starts(keys) if readable(self._scope(shard), each) is None)
        write_export(now, [key for key in keys if not key.startswith(unreadable)], path)
        message = f"tenant {self._name!r} was on two shards; this one's copy is in {path}, for import_tenant"
        self._lose(shard, message)
        reshard.drop_tenant_from(self._home, shard, self._prefix)

    def _bring_home(self, shard: int) -> None:
        home, prefix = self._home, self._prefix
        message = f"tenant {self._name!r} was on {shard_name(shard)}, where the shard map did not place it"
        self._findings.note([Problem(message, shard_name(shard), self._name)])
        if whereabouts.is_destination(home, shard, prefix):
            self._scope(self._resident).table(MOVED, None, None, True)
        else:
            reshard.move(home.engine(shard), home.engine(self._resident), [prefix])
            reshard.drop_tenant_from(home, shard, prefix)
