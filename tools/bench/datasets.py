"""The rows that every engine is given, and seeded choices among them."""

import random
from bisect import bisect_right
from collections.abc import Iterator
from functools import cache
from itertools import accumulate

from keyrange.tools.geonames import places_by_country

Pair = tuple[bytes, bytes]
# A tenant's number and a key.
Address = tuple[int, bytes]

VALUE_SIZE = 100
ZIPFIAN = 0.99


def zipf_sizes(rows: int, tenants: int) -> list[int]:
    harmonic = sum(1 / rank for rank in range(1, tenants + 1))
    sizes = [max(1, int(rows / rank / harmonic)) for rank in range(1, tenants + 1)]
    sizes[0] += rows - sum(sizes)
    return sizes


@cache
def _place_names() -> list[bytes]:
    return [place.name.encode() for places in places_by_country().values() for place in places]


def make_key(shape: str, serial: int, chance: random.Random) -> bytes:
    """Distinct for distinct serials."""
    if shape == "random":
        return chance.randbytes(16)
    if shape == "user":
        return b"user:%012d" % serial
    return b"%s:%d" % (chance.choice(_place_names()), serial)


def random_rows(count: int, seed: int) -> Iterator[Pair]:
    """A stream, for more rows than should be in memory."""
    chance = random.Random(seed)
    for start in range(0, count, 4096):
        size = 16 + VALUE_SIZE
        chunk = chance.randbytes(size * min(4096, count - start))
        for at in range(0, len(chunk), size):
            yield chunk[at : at + 16], chunk[at + 16 : at + size]


def fresh(data: bytes) -> bytes:
    """A new object, so that no engine's input is further away in memory than another's."""
    return bytes(memoryview(data))


class Dataset:
    """`tenants[number]` is that tenant's rows in no order, and `in_order[number]` is the same sorted."""

    def __init__(self, shape: str, rows: int, tenants: int) -> None:
        self.shape, self.rows, self.chance = shape, rows, random.Random(shape)
        sizes = zipf_sizes(rows, tenants)
        self._ends = list(accumulate(sizes))
        serials = list(range(rows))
        self.chance.shuffle(serials)
        self._next_serial = rows
        self.tenants = [
            [(make_key(shape, serial, self.chance), self.value()) for serial in serials[end - size : end]]
            for size, end in zip(sizes, self._ends, strict=True)
        ]
        self.in_order = [sorted(pairs) for pairs in self.tenants]
        self.raw_bytes = sum(len(key) + len(value) for pairs in self.tenants for key, value in pairs)
        self._popularity: list[float] = []
        self._by_rank = serials

    def value(self) -> bytes:
        return self.chance.randbytes(VALUE_SIZE)

    def new_key(self) -> bytes:
        self._next_serial += 1
        return make_key(self.shape, self._next_serial, self.chance)

    def _row(self, number: int, margin: int) -> Address:
        tenant = bisect_right(self._ends, number)
        pairs = self.in_order[tenant]
        at = number - self._ends[tenant] + len(pairs)
        if margin:
            at = min(at, len(pairs) - margin) if margin > 0 else max(at, -margin)
        return tenant, pairs[at][0]

    def any_rows(self, count: int, margin: int = 0) -> list[Address]:
        """`margin` rows of the same tenant follow each, or precede it if that is negative.

        A scan then gets as many rows from a peer, which knows no tenants, as it does from keyrange.
        """
        return [self._row(number, margin) for number in self.chance.choices(range(self.rows), k=count)]

    def popular_rows(self, count: int, margin: int = 0) -> list[Address]:
        """YCSB's scrambled Zipfian choice."""
        self._popularity = self._popularity or list(accumulate(rank**-ZIPFIAN for rank in range(1, self.rows + 1)))
        numbers = self.chance.choices(self._by_rank, cum_weights=self._popularity, k=count)
        return [self._row(number, margin) for number in numbers]
