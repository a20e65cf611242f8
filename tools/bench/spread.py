"""What rounds of measurements add up to, and how far another run might differ."""

import random
import statistics
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple, TypeVar

RESAMPLINGS = 1000
# Left out at each end, so that the middle 95% remain.
TAIL = RESAMPLINGS // 40

Sample = TypeVar("Sample")


class Spread(NamedTuple):
    """A figure, and the interval that it stays in when its rounds are drawn again at random."""

    value: float
    low: float
    high: float
    rounds: int

    @property
    def is_level(self) -> bool:
        """Of a ratio: the rounds do not show which side is ahead."""
        return self.rounds > 1 and self.low <= 1 <= self.high

    @property
    def is_settled(self) -> bool:
        """Of a ratio: the interval is smaller than the claim, which is the distance from 1."""
        return not self.is_level and self.high - self.low <= abs(self.value - 1)


def _resampled(samples: Sequence[Sample], summary: Callable[[Sequence[Sample]], float]) -> Spread:
    chance = random.Random(0)
    drawn = sorted(summary(chance.choices(samples, k=len(samples))) for _ in range(RESAMPLINGS))
    return Spread(summary(samples), drawn[TAIL], drawn[-1 - TAIL], len(samples))


def median_spread(values: Sequence[float]) -> Spread:
    return _resampled(values, statistics.median)


def _ratio_of_sums(pairs: Sequence[tuple[float, float]]) -> float:
    return sum(one for one, _ in pairs) / sum(other for _, other in pairs)


class Tally:
    """One measure, round by round and by name. A name may be absent from a round.

    With `totals`, rounds are averaged. A median would leave out the one round in five that pays for a compaction.
    """

    def __init__(self, rounds: Sequence[dict[str, float]] = (), *, totals: bool = False) -> None:
        self.rounds, self._totals = list(rounds), totals

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for each in self.rounds for name in each))

    def of(self, name: str) -> list[float]:
        return [each[name] for each in self.rounds if name in each]

    def typical(self, name: str) -> float:
        return statistics.fmean(self.of(name)) if self._totals else statistics.median(self.of(name))

    def least(self, *, but: Collection[str]) -> str | None:
        return min((name for name in self.names if name not in but), key=self.typical, default=None)

    def ratio(self, one: str, other: str) -> Spread:
        """Pairs the two within each round, so that a slow spell of the machine cancels out."""
        pairs = [(each[one], each[other]) for each in self.rounds if one in each and other in each]
        if self._totals:
            return _resampled(pairs, _ratio_of_sums)
        return median_spread([above / below for above, below in pairs])

    def add_to_each(self, name: str, amount: float) -> None:
        for each in self.rounds:
            if name in each:
                each[name] += amount
