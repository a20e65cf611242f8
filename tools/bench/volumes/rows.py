"""Rows computed from their numbers, so that gigabytes of them cost little to make and no memory to check."""

import random
from collections.abc import Iterable, Iterator
from itertools import islice

from keyrange.tools.bench.datasets import Pair

KEY_SIZE, BATCH = 16, 100
# A prime, so that no stride through the rows keeps meeting the same value.
VALUES = 4093


class Rows:
    """Keys are spread evenly over all 16-byte strings, in the order of their numbers. Values are random bytes."""

    def __init__(self, count: int, value_size: int) -> None:
        self.count, self.raw_bytes = count, count * (KEY_SIZE + value_size)
        chance = random.Random(value_size)
        # The random part keeps the keys' low bytes from being zeros.
        self._spacing = (1 << 8 * KEY_SIZE) // count - chance.getrandbits(64)
        self._values = [chance.randbytes(value_size) for _ in range(VALUES)]

    def key(self, number: int) -> bytes:
        return (number * self._spacing).to_bytes(KEY_SIZE)

    def value(self, number: int, version: int) -> bytes:
        return self._values[(number + version) % VALUES]

    def pairs(self, numbers: Iterable[int], version: int) -> Iterator[Pair]:
        spacing, values = self._spacing, self._values
        return (((number * spacing).to_bytes(KEY_SIZE), values[(number + version) % VALUES]) for number in numbers)

    def in_order(self) -> Iterator[Pair]:
        return self.pairs(range(self.count), 0)

    def at_random(self, count: int, seed: int = 0) -> Iterator[int]:
        """Numbers of rows, which may repeat."""
        chance, rows = random.Random(seed).random, self.count
        return (int(chance() * rows) for _ in range(count))


def batches(pairs: Iterator[Pair]) -> Iterator[list[Pair]]:
    return iter(lambda: list(islice(pairs, BATCH)), [])
