"""What one opening has done, for `store.metrics()`. Only slow paths count, so a get or a usual put pays nothing."""

from collections.abc import Iterable
from typing import Literal, get_args

from keyrange.host.forks import fork_depth

Metric = Literal[
    "conflicts", "syncs", "stalls", "seconds_stalled", "flushes", "bytes_flushed", "merges", "bytes_merged"
]
METRICS: tuple[Metric, ...] = get_args(Metric)


class Counts:
    """A forked child starts from zero, so that adding up a server's workers counts nothing twice."""

    def __init__(self) -> None:
        self._by_depth: dict[int, dict[str, float]] = {}

    def _own(self) -> dict[str, float]:
        return self._by_depth.setdefault(fork_depth(), dict.fromkeys(METRICS, 0))

    def add(self, metric: Metric, amount: float = 1) -> None:
        self._own()[metric] += amount

    def read(self) -> dict[str, float]:
        return self._own().copy()


def summed(readings: Iterable[dict[str, float]]) -> dict[str, float]:
    listed = list(readings)
    return {metric: sum(each[metric] for each in listed) for metric in METRICS}
