"""What a tenant's writes must get past. Most tenants have no rules, and their writes go straight to the log.

Rules are the one row of a hidden table that is dropped and made anew on every change. A drop makes each handle in
every process look again before its next write.
"""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import msgpack

from keyrange.checks import from_later_release
from keyrange.chunks.chunkset import charged_bytes
from keyrange.errors import QuotaExceededError
from keyrange.layers.expired import live_totals
from keyrange.layers.layer import Layer
from keyrange.meta.names import SYSTEM, holds_records, is_data, tenant_name

RULES = SYSTEM + b"rules"


class Rules(NamedTuple):
    quota: Mapping[str, Any] | None = None  # The limits of a Quota that are not None, by name, but for `requests`.
    analytics: bool = False
    # The write barrier: the name of a lock file, and the starts of the table keys whose writers wait for its holder.
    barrier: str | None = None
    barred: tuple[bytes, ...] = ()
    history: float | None = None  # For how many seconds the tenant's changes are kept.
    history_parts: int = 0  # How many shards have a history of the parts of its spread collections.
    # The quota's requests_per_second. It is kept apart because writes and searches need not look at it.
    requests: float | None = None

    def encode(self) -> bytes:
        fields = {STORED_NAMES[name]: value for name, value in self._asdict().items()}
        if self.history is None:
            del fields["history"], fields["history_parts"]
        if self.requests is None:
            del fields["requests"]
        return bytes(msgpack.packb(fields))

    @classmethod
    def decode(cls, stored: bytes) -> "Rules":
        rules = msgpack.unpackb(stored, use_list=False)
        if unknown := rules.keys() - FIELD_NAMES.keys():
            raise from_later_release(f"the tenant's rule {min(unknown)!r}")
        return cls(**{FIELD_NAMES[name]: value for name, value in rules.items()})


NO_RULES = Rules()
# The write barrier's two fields are stored under other names, which the format fixes.
STORED_NAMES = {name: name for name in Rules._fields} | {"barrier": "fence", "barred": "fenced"}
FIELD_NAMES = {stored: name for name, stored in STORED_NAMES.items()}

# Every transaction reads its tenant's rules, and most tenants that have any have the same.
_decoded = lru_cache(maxsize=4096)(Rules.decode)


def rules_in(table: Layer) -> Rules:
    stored = table.get(b"")
    return NO_RULES if stored is None else _decoded(stored)


def over_quota(
    prefix: bytes, quota: str, limit: int, used: int, wanted: int, *, so_far: bool = False
) -> QuotaExceededError:
    """`so_far` says that the write was refused before all of it had been seen."""
    if quota == "max_batch_records":
        use = f"this batch has {wanted:,}"
    else:
        use = f"it has {used:,} and {'this write has' if so_far else 'would have'} {wanted:,}"
    message = f"tenant {tenant_name(prefix)!r} is limited to {quota}={limit:,}; {use}{' so far' * so_far}"
    return quota_error(message, quota, limit, used)


def quota_error(message: str, quota: str, limit: int, used: int) -> QuotaExceededError:
    error = QuotaExceededError(message)
    error.quota, error.limit, error.used = quota, limit, used
    return error


def usage_of(tables: Iterable[tuple[bytes, Layer, int]]) -> tuple[int, int]:
    """The (records, bytes) that these tables count for. An index adds bytes, but no records.

    Each comes with the time by which its expired rows are left out, or 0 if it has no ttl.
    """
    records = size = 0
    for key, layer, clock in tables:
        if not is_data(key):
            continue
        if holds_records(key) or (table_size := charged_bytes(layer)) is None:
            rows, table_size = live_totals(layer, clock)
            records += rows if holds_records(key) else 0
        size += table_size
    return records, size
