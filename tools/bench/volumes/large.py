"""One table larger than memory, in a process with few descriptors: loaded, overwritten, checked and reclaimed."""

import math
import random
import resource
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from keyrange.tools.bench.plan import Plan, say
from keyrange.tools.bench.results import Figure, compared, number
from keyrange.tools.bench.rounds import paired
from keyrange.tools.bench.spread import Tally
from keyrange.tools.bench.timing import DisagreementError
from keyrange.tools.bench.volumes.meters import Peaks, disk_bytes, megabytes, watched
from keyrange.tools.bench.volumes.rows import Rows, batches
from keyrange.tools.bench.volumes.subjects import Keyrange, RocksDb, Subject, file_size

ROWS, VALUE_SIZE, DESCRIPTORS = 30_000_000, 984, 256
# One row in this many is overwritten, and one in that many is read back with a get as well as by the scans.
OVERWRITTEN, FETCHED = 10, 1000
# Opening is compared with a store this many times smaller.
SMALLER = 1000


class Scattering:
    """A tenth of the rows, in scattered order. Whether a row is among them can be computed, which takes no memory."""

    def __init__(self, rows: int) -> None:
        self._rows, self._count = rows, rows // OVERWRITTEN
        # Steps of the golden ratio's share of the table spread evenly over it, however few are taken.
        self._stride = next(stride for stride in range(int(rows * 0.6180339887), rows) if math.gcd(stride, rows) == 1)
        self._inverse = pow(self._stride, -1, rows)

    def __iter__(self) -> Iterator[int]:
        return (step * self._stride % self._rows for step in range(self._count))

    def __contains__(self, row: int) -> bool:
        return row * self._inverse % self._rows < self._count


class Outcome(NamedTuple):
    """`seconds` are those of each stage. `openings` are microseconds, of the large store and of the small one."""

    seconds: dict[str, float]
    peaks: Peaks
    disk_at_rest: int
    openings: Tally


def _check(subject: Subject, rows: Rows, overwritten: Scattering) -> None:
    get, key, value = subject.getter("one"), rows.key, rows.value
    expected = ((key(row), value(row, row in overwritten)) for row in range(rows.count))
    if any(found != wanted for found, wanted in zip_longest(subject.scan("one"), expected)) or any(
        get(key(row)) != value(row, row in overwritten) for row in rows.at_random(rows.count // FETCHED)
    ):
        raise DisagreementError(f"{subject.name} did not read back the large table as it was written")


def live_through(subject: Subject, count: int) -> dict[str, float]:
    """Returns the seconds of each stage, which include making and checking the rows."""
    rows, overwritten, seconds = Rows(count, VALUE_SIZE), Scattering(count), {}

    @contextmanager
    def stage(name: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        seconds[name] = time.perf_counter() - started
        say(f"volumes: a large table in {subject.name}: {name} took {number(seconds[name])} s")

    with subject:
        with stage("loading"):
            subject.load({"one": rows.in_order()})
        with stage("overwriting a tenth"):
            for batch in batches(rows.pairs(overwritten, 1)):
                subject.put_many("one", batch)
        with stage("reading back"):
            _check(subject, rows, overwritten)
        with stage("reclaiming"):
            subject.reclaim("one")
        with stage("reading back again"):
            _check(subject, rows, overwritten)
    return seconds


def _with_few_descriptors(subject: Subject, count: int) -> dict[str, float]:
    resource.setrlimit(resource.RLIMIT_NOFILE, (DESCRIPTORS, DESCRIPTORS))
    return live_through(subject, count)


def _opening(subject: Subject, rows: Rows, chance: random.Random) -> float:
    """Microseconds to open and get a row. The same row is got once before, so that both stores' pages are cached."""
    key = rows.key(chance.randrange(rows.count))
    for _ in range(2):
        started = time.perf_counter()
        with subject:
            subject.getter("one")(key)
            seconds = time.perf_counter() - started
    return seconds * 1e6


def _outcome(plan: Plan, kind: Callable[[Path, int], Subject], rows: Rows, few: Rows) -> Outcome:
    with plan.scratch("large") as folder, plan.scratch("small") as other:
        large, small = kind(folder, file_size(plan)), kind(other, file_size(plan))
        seconds, peaks = watched(folder, partial(_with_few_descriptors, large, rows.count))
        with small:
            small.load({"one": few.in_order()})
            small.reclaim("one")
        in_large, in_small = (partial(_opening, *each, random.Random(0)) for each in ((large, rows), (small, few)))
        (openings,) = paired(plan.with_more_rounds(5), in_large, in_small, warm_up=False)
        return Outcome(seconds, peaks, disk_bytes(folder), openings)


def run(plan: Plan) -> Iterator[Figure]:
    rows, few = Rows(plan.scaled(ROWS), VALUE_SIZE), Rows(plan.scaled(ROWS // SMALLER), VALUE_SIZE)
    ours, theirs = _outcome(plan, Keyrange, rows, few), _outcome(plan, partial(RocksDb, frugal=True), rows, few)
    yield Figure(
        f"Anonymous memory for one table of {megabytes(rows.raw_bytes)}, with {DESCRIPTORS} descriptors",
        ours.peaks.anonymous_memory / 1e6,
        " MB",
        f"the whole process at its peak, over all the stages below; RocksDB {megabytes(theirs.peaks.anonymous_memory)}",
    )
    for stage, seconds in ours.seconds.items():
        yield Figure(f"That table: {stage}", seconds, " s", f"RocksDB {number(theirs.seconds[stage])} s")
    yield Figure(
        "That table: peak disk use",
        ours.peaks.disk / 1e6,
        " MB",
        f"{megabytes(ours.disk_at_rest)} at the end; "
        f"RocksDB {megabytes(theirs.peaks.disk)} and {megabytes(theirs.disk_at_rest)}",
    )
    name = f"Opening it and one get ÷ the same with {megabytes(few.raw_bytes)}"
    yield compared(name, ours.openings).noting(f"from a warm cache; RocksDB {compared(name, theirs.openings).detail}")
