"""What the peers have in common: one key space, with the tenant as a prefix."""

import os
from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from keyrange.tools.bench.datasets import Address, Pair, fresh
from keyrange.tools.bench.engines.contender import Batch, Contender, Put, Step

PREFIX_SIZE = 2
CACHE = 1 << 30
WRITE_BUFFER = 64 << 20
LOAD_BATCH = 10_000


def prefix_of(tenant: int) -> bytes:
    return tenant.to_bytes(PREFIX_SIZE)


def prefixed_keys(rows: Iterable[Address]) -> list[bytes]:
    return [prefix_of(tenant) + key for tenant, key in rows]


def prefixed_groups(groups: Iterable[tuple[int, list[bytes]]]) -> list[list[bytes]]:
    return [list(map(prefix_of(tenant).__add__, keys)) for tenant, keys in groups]


def prefixed_puts(rows: Iterable[Put]) -> list[Pair]:
    return [(prefix_of(tenant) + key, fresh(value)) for tenant, key, value in rows]


def prefixed_batches(batches: Iterable[Batch]) -> list[list[Pair]]:
    prefixed = ((prefix_of(tenant), pairs) for tenant, pairs in batches)
    return [[(prefix + key, fresh(value)) for key, value in pairs] for prefix, pairs in prefixed]


def prefixed_steps(steps: Iterable[Step]) -> list[tuple[bytes, bytes | None, int]]:
    return [(prefix_of(tenant) + key, value and fresh(value), count) for tenant, key, value, count in steps]


def prefixed_rows(tenants: Sequence[Sequence[Pair]]) -> list[Pair]:
    return [pair for pairs in prefixed_batches(enumerate(tenants)) for pair in pairs]


class Peer(Contender):
    def sync(self) -> None:
        for path in self.folder.iterdir():
            # The engine may delete a file meanwhile.
            with suppress(FileNotFoundError), path.open("rb") as file:
                os.fsync(file.fileno())

    def plain(self, answer: Any) -> Any:
        if isinstance(answer, list) and answer and isinstance(answer[0], tuple):
            return [(key[PREFIX_SIZE:], value) for key, value in answer]
        return answer

    def loader(self, tenants: Sequence[Sequence[Pair]], prefixed: list[Pair], *, in_order: bool) -> Callable[[], None]:
        return partial(self.load, prefixed, in_order=in_order)

    @abstractmethod
    def load(self, pairs: list[Pair], *, in_order: bool) -> None: ...
