"""The histories of spread collections. Each shard keeps one for all the parts that a tenant has there.

The tenant's own rules say how many shards have one. A shard gets its history before it is counted there, and is counted
before it takes any record, so a reader misses nothing wherever a process dies.
"""

from contextlib import suppress
from functools import partial

from keyrange.changes.retention import switch
from keyrange.collections.directory import spread_names
from keyrange.errors import CorruptionError
from keyrange.meta.names import HISTORY, is_tenant, parts_prefix, prefix_of, tenant_name, tenant_prefix
from keyrange.shards.home import Shards
from keyrange.tables.live import LiveScope
from keyrange.tables.transaction import TransactionScope


def has_parts(tenant: LiveScope) -> bool:
    # A tenant whose rules are damaged must still be droppable.
    with suppress(CorruptionError):
        return tenant.snapshot().rules().history_parts > 0
    return True


def _switch_part(home: Shards, prefix: bytes, shard: int, seconds: float | None, *, afresh: bool = False) -> None:
    if (engine := home.shard(shard)) is not None:
        LiveScope(engine, parts_prefix(prefix)).atomic(partial(switch, seconds, afresh=afresh))
        engine.sync()


def cover(home: Shards, shards: int, tenant: TransactionScope) -> None:
    """Has the first `shards` record the tenant's spread collections, if it keeps a history.

    The caller holds the reshard's lock.
    """
    rules = tenant.rules()
    if rules.history is not None:
        for shard in range(shards := max(shards, rules.history_parts)):
            _switch_part(home, tenant.prefix, shard, rules.history, afresh=shard >= rules.history_parts)
        tenant.set_rules(rules._replace(history_parts=shards))


def switch_with_parts(home: Shards, tenant: LiveScope, seconds: float | None) -> None:
    def switch_if_whole(scope: TransactionScope) -> bool:
        if is_whole := not (scope.rules().history_parts or spread_names(scope)):
            switch(seconds, scope)
        return is_whole

    def switch_and_cover(scope: TransactionScope) -> None:
        switch(seconds, scope)
        cover(home, home.map().in_use, scope)

    if not tenant.atomic(switch_if_whole):
        with home.gates.without_reshard():
            tenant.atomic(switch_and_cover)
            home.engine_for(tenant.prefix).sync()
            for shard in home.on_disk() if seconds is None else ():
                _switch_part(home, tenant.prefix, shard, None)


def orphans(home: Shards) -> list[tuple[bytes, int]]:
    """The (tenant's prefix, shard) of each history that its tenant does not count, as a drop or a crash leaves."""
    found = [
        (tenant_prefix(tenant_name(prefix_of(key))), shard)
        for shard in home.on_disk()
        for key in home.engine(shard).table_keys()
        if key == prefix_of(key) + HISTORY and not is_tenant(prefix_of(key))
    ]
    return [each for each in found if each[1] >= LiveScope(home, each[0]).snapshot().rules().history_parts]


def drop_orphan(home: Shards, prefix: bytes, shard: int) -> None:
    # Otherwise a power cut could bring the tenant's history back without this one.
    home.engine_for(prefix).sync()
    _switch_part(home, prefix, shard, None)
