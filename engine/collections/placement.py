"""Which shard a tenant or a spread record belongs to. Stored data depends on this, so it can never change."""

from xxhash import xxh3_64_intdigest

from keyrange.errors import InvalidInputError
from keyrange.limits import MAX_SHARDS


def shard_for(name: bytes, shards: int) -> int:
    """Jump consistent hash (Lamping and Veach, 2014) of XXH3-64: one more shard takes an equal share from each."""
    state, shard, candidate = xxh3_64_intdigest(name), 0, 0
    while candidate < shards:
        shard = candidate
        state = (state * 2862933555777941757 + 1) % (1 << 64)
        candidate = (shard + 1 << 31) // ((state >> 33) + 1)
    return shard


def require_shard_count(shards: int) -> None:
    if isinstance(shards, bool) or not isinstance(shards, int):
        raise TypeError(f"shards must be int, not {type(shards).__name__}")
    if not 1 <= shards <= MAX_SHARDS:
        raise InvalidInputError(f"shards must be from 1 to {MAX_SHARDS}, not {shards}")
