"""Operations as the peers take them: in one key space, with the tenant as a prefix."""

from collections.abc import Iterable, Sequence

from keyrange.tools.bench.datasets import Address, Pair, fresh
from keyrange.tools.bench.engines.contender import Batch, Put, Step

SIZE = 2


def prefix_of(tenant: int) -> bytes:
    return tenant.to_bytes(SIZE)


def keys_of(rows: Iterable[Address]) -> list[bytes]:
    return [prefix_of(tenant) + key for tenant, key in rows]


def groups_of(groups: Iterable[tuple[int, list[bytes]]]) -> list[list[bytes]]:
    return [list(map(prefix_of(tenant).__add__, keys)) for tenant, keys in groups]


def puts_of(rows: Iterable[Put]) -> list[Pair]:
    return [(prefix_of(tenant) + key, fresh(value)) for tenant, key, value in rows]


def batches_of(batches: Iterable[Batch]) -> list[list[Pair]]:
    prefixed = ((prefix_of(tenant), pairs) for tenant, pairs in batches)
    return [[(prefix + key, fresh(value)) for key, value in pairs] for prefix, pairs in prefixed]


def steps_of(steps: Iterable[Step]) -> list[tuple[bytes, bytes | None, int]]:
    return [(prefix_of(tenant) + key, value and fresh(value), count) for tenant, key, value, count in steps]


def rows_of(tenants: Sequence[Sequence[Pair]]) -> list[Pair]:
    return [pair for pairs in batches_of(enumerate(tenants)) for pair in pairs]
