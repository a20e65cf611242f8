"""What a tenant holds, as its quota counts it; and refusing a large write before all of it has been built."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from keyrange.caches import remember
from keyrange.instance.enforcement import Holdings
from keyrange.instance.engine import Engine
from keyrange.instance.leeway import Leeway
from keyrange.layers.layer import Layer
from keyrange.limits import ALLOWANCE_PER_RECORD, ALLOWANCE_SHARE, LEAST_ALLOWANCE, TABLE_COST
from keyrange.log.logfiles import split_position
from keyrange.meta.names import DEFINITION, DICTIONARIES, STATE, VERSIONS, is_system, prefix_of
from keyrange.tables.rules import over_quota, usage_of
from keyrange.tables.snapshot import SnapshotScope

CACHED_ACCOUNTS, CACHED_LEEWAYS = 2048, 1 << 16
NOTHING = Holdings()
UNLIMITED = 1 << 62
# A write that is being built is looked at no more often than once in this many rows, once it has passed a look.
ROWS_BETWEEN_CHECKS = 1024

# Gives a tenant as it is now, or as a transaction has it.
Look = Callable[[], SnapshotScope]
# A table as a write will leave it: the arguments of `holdings_in`.
Outcome = tuple[bytes, Layer | None, int]


def allowance_of(quota: Mapping[str, Any]) -> int | None:
    """The bytes that a tenant may keep of each thing that its limits do not count. None if it has no limit of size."""
    if "max_bytes" in quota:
        return LEAST_ALLOWANCE + int(quota["max_bytes"]) // ALLOWANCE_SHARE
    return LEAST_ALLOWANCE + int(quota["max_records"]) * ALLOWANCE_PER_RECORD if "max_records" in quota else None


def holdings_in(key: bytes, layer: Layer | None, clock: int) -> Holdings:
    """Those of one table, or of none. `clock` is from `SnapshotScope.clock_for`."""
    if layer is not None and key.startswith(DICTIONARIES, 1 + key[0]):
        return Holdings(structure=layer.totals()[1])
    if layer is None or is_system(key):
        return NOTHING
    structure = TABLE_COST + len(key) - len(prefix_of(key))
    if key.endswith(STATE):
        return Holdings(structure=structure + len(layer.get(DEFINITION) or b""))
    versions = layer.totals() if key.endswith(VERSIONS) else (0, 0)
    return Holdings(*usage_of([(key, layer, clock)]), structure, *versions)


def _changed(total: Holdings, old: Holdings, new: Holdings) -> Holdings:
    return Holdings(*(whole - less + more for whole, less, more in zip(total, old, new, strict=True)))


class Account:
    """A tenant's holdings by table at one position. It is kept, so that a write need count only what has changed."""

    def __init__(self, now: SnapshotScope) -> None:
        self._control, self._position = now.fileset.control, now.position
        self.tables: dict[bytes, Holdings] = {}
        self.total = NOTHING
        self._expiring = set[bytes]()  # These change without being written to.
        self._count(now, now.table_keys())

    def catch_up(self, now: SnapshotScope) -> bool:
        """Returns False if the logs cannot tell what has changed."""
        fileset, (number, offset) = now.fileset, split_position(self._position)
        if fileset.control is not self._control or now.position < self._position:
            return False
        if number < fileset.logs[0].number:
            if is_quiet := fileset.control.last_write(now.tag) <= self._position:
                self._count(now, list(self._expiring))
            return is_quiet
        changed = set(self._expiring)
        for log in fileset.logs[number - fileset.logs[0].number :]:
            changed.update(log.changed_since(now.tag, offset if log.number == number else 0))
            for file in fileset.loads.get(log.number, ()) if log.number > number else ():
                changed.update(entry.name for entry in file.entries(now.prefix))
        self._count(now, (key for key in changed if key.startswith(now.prefix)))
        self._position = now.position
        return True

    def _count(self, now: SnapshotScope, keys: Iterable[bytes]) -> None:
        for key in keys:
            identity, old = now.identity(key), self.tables.pop(key, NOTHING)
            self._expiring.discard(key)
            if identity is not None:
                self.tables[key] = holdings_in(key, now.layer(key, identity.id), now.clock_for(identity))
                if identity.ttl is not None:
                    self._expiring.add(key)
            self.total = _changed(self.total, old, self.tables.get(key, NOTHING))


def leeway_of(engine: Engine, prefix: bytes, quota: Mapping[str, Any]) -> Leeway | None:
    """None under a rate of writes, against which every write must be counted."""
    leeway = engine.leeways.get(prefix)
    if leeway is not None and leeway.quota == quota:
        return leeway
    if "writes_per_second" in quota:
        return None
    leeway = Leeway(engine.follower, quota, quota.get("max_batch_records", UNLIMITED), allowance_of(quota) is not None)
    return remember(engine.leeways, prefix, leeway, CACHED_LEEWAYS)


def _room_left(quota: Mapping[str, Any], held: Holdings) -> tuple[int, int]:
    """The records and bytes that a tenant can put, of whatever kind, and stay within its limits and its allowance."""
    size = quota["max_bytes"] - held.bytes if "max_bytes" in quota else (allowance_of(quota) or 0) - held.version_bytes
    return min(quota.get("max_records", UNLIMITED) - held.records, UNLIMITED), min(size, UNLIMITED)


def before_and_after(now: SnapshotScope, outcomes: Iterable[Outcome]) -> tuple[Holdings, Holdings]:
    """The tenant's holdings, and what they will be once some tables are as in `outcomes`; None for a dropped one."""
    # It is taken out while in use, so that no other thread, and no later call after an error, finds it half changed.
    account = now.engine.accounts.pop(now.prefix, None)
    if account is None or not account.catch_up(now):
        account = Account(now)
    before = after = account.total
    if (leeway := now.engine.leeways.get(now.prefix)) is not None:
        leeway.grant(now.fileset, now.tag, now.position, *_room_left(leeway.quota, before))
    for key, layer, clock in outcomes:
        after = _changed(after, account.tables.get(key, NOTHING), holdings_in(key, layer, clock))
    remember(now.engine.accounts, now.prefix, account, CACHED_ACCOUNTS)
    return before, after


def room_for_more(look: Look, records: int, size: int) -> tuple[int, int]:
    """Refuses a write that has these records and bytes so far, if they would not fit in the place of all there is.

    Otherwise returns how many more of each it may take before it must ask again.
    """
    now = look()
    quota = now.standing_rules().quota or {}
    most_records, most_bytes = quota.get("max_batch_records", UNLIMITED), UNLIMITED
    if records > most_records:
        raise over_quota(now.prefix, "max_batch_records", most_records, records, records, so_far=True)
    if "max_records" in quota:
        most_records = min(most_records, _ceiling(now, quota, "max_records", records, 0))
    if "max_bytes" in quota:
        # Later rows of a load may replace earlier ones with smaller values, so there is a margin.
        most_bytes = _ceiling(now, quota, "max_bytes", size, allowance_of(quota) or 0)
    if not records and not size:
        return most_records, most_bytes
    # A load that repeats its keys is sorted for each look, so those must not come ever closer together.
    return max(most_records - records, records // 2, ROWS_BETWEEN_CHECKS), max(most_bytes - size, most_bytes // 2)


def _ceiling(now: SnapshotScope, quota: Mapping[str, Any], name: str, wanted: int, margin: int) -> int:
    """The most of one measure that a single write can have. Raises if `wanted` is more."""
    ceiling: int = quota[name] + margin
    if wanted > ceiling:
        # A tenant that is over a lowered quota may still rewrite what it has. `now` may be a transaction, whose own
        # writes must stay out of the account.
        used = before_and_after(SnapshotScope(now.engine, now.prefix, now.tag), ())[0][name == "max_bytes"]
        if wanted > (ceiling := max(ceiling, used + margin)):
            raise over_quota(now.prefix, name, quota[name], used, wanted, so_far=True)
    return ceiling
