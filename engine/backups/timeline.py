"""Finding points by their times. Those are by the savers' clocks, and so rise only from one jump back to the next."""

from bisect import bisect_left, bisect_right
from functools import partial

from keyrange.backups.series import Series

# How many microseconds a point may be ahead of a pruner's clock, and still count as recent: a day.
SKEW = 86400 * 10**6


def _rising_runs(series: Series, numbers: range) -> list[range]:
    """Newest first."""
    runs = []
    while numbers:
        last = series.first_readable(reversed(numbers))
        start = numbers.start if last is None else max(numbers.start, last.head.rising_since)
        runs.append(range(start, numbers.stop))
        numbers = range(numbers.start, start)
    return runs


def last_up_to(series: Series, numbers: range, time: int) -> int | None:
    """The number of the point with the latest time up to `time`; of several, the last.

    A damaged or missing point counts as being as old as the one before it. If it may be the one that is wanted, it is
    thus chosen, and then named as damaged, so no earlier one passes for it.
    """

    def time_of(number: int, start: int) -> int:
        return 0 if (point := series.first_readable(range(number, start - 1, -1))) is None else point.head.time

    def closeness(number: int) -> tuple[int, int]:
        return own if (own := time_of(number, numbers.start)) <= time else 0, number

    runs = _rising_runs(series, numbers)
    counts = (bisect_right(run, time, key=partial(time_of, start=run.start)) for run in runs)
    return max((run[count - 1] for run, count in zip(runs, counts, strict=True) if count), key=closeness, default=None)


def first_to_keep(series: Series, numbers: range, cutoff: int, now: int) -> int:
    """The number after the old points that come before every recent one; but at most the newest.

    So a point whose clock was behind stays with those around it, and one from the future goes with those after it.
    """
    first = numbers.start
    for run in reversed(_rising_runs(series, numbers)):

        def time_of(number: int, stop: int = run.stop) -> int:
            """A damaged point counts as being as old as the next that can be read."""
            return now if (point := series.first_readable(range(number, stop))) is None else point.head.time

        if old := bisect_left(run, cutoff, key=time_of):
            first = run.start + old
        if old < len(run) and time_of(run[old]) <= now + SKEW:
            break
    return min(first, numbers[-1])
