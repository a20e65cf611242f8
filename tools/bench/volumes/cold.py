"""Gets and full scans of files that are not in the page cache."""

import itertools
import statistics
import time
from collections import deque
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from keyrange.tools.bench.plan import Plan, say
from keyrange.tools.bench.results import (
    ONE,
    OTHER,
    OURS,
    Figure,
    compared,
    median_figure,
    missing,
    number,
)
from keyrange.tools.bench.rounds import Contest
from keyrange.tools.bench.timing import DisagreementError
from keyrange.tools.bench.volumes.meters import Traffic, evict, megabytes
from keyrange.tools.bench.volumes.rows import KEY_SIZE, Rows
from keyrange.tools.bench.volumes.subjects import Keyrange, RocksDb, Subject, file_size

# So few gets that hardly any finds its block read by an earlier one.
TABLE_BYTES, GETS = 1_000_000_000, 1000
VALUE_SIZES = 100, 984
READ_SIZE = 1 << 20


class Gets(NamedTuple):
    """Means for a get. What an engine reads in opening is counted apart."""

    microseconds: float
    kibibytes: float
    opening_kibibytes: float


def _gets(subject: Subject, rows: Rows, numbers: list[int]) -> Gets:
    keys = [rows.key(row) for row in numbers]
    evict(subject.folder)
    start = Traffic.so_far()
    with subject:
        get, opening = subject.getter("one"), start.since().read_bytes
        start, started = Traffic.so_far(), time.perf_counter()
        values = list(map(get, keys))
        seconds, read = time.perf_counter() - started, start.since().read_bytes
    if values != [rows.value(row, 0) for row in numbers]:
        raise DisagreementError(f"{subject.name} gave a wrong value from a cold cache")
    return Gets(seconds * 1e6 / len(keys), read / 1024 / len(keys), opening / 1024)


def _scan(subject: Subject, rows: Rows) -> float:
    evict(subject.folder)
    with subject:
        started = time.perf_counter()
        last = deque(subject.scan("one"), maxlen=1)
        seconds = time.perf_counter() - started
    if list(last) != list(rows.pairs([rows.count - 1], 0)):
        raise DisagreementError(f"{subject.name}'s scan did not end at the last row")
    return seconds


def _read(folder: Path, names: list[str]) -> float:
    evict(folder)
    buffer, started = bytearray(READ_SIZE), time.perf_counter()
    for name in names:
        with open(folder / name, "rb", buffering=0) as file:
            while file.readinto(buffer):
                pass
    return time.perf_counter() - started


def _get_figures(plan: Plan, subjects: list[Subject], rows: Rows, shape: str) -> Iterator[Figure]:
    count = plan.scaled(GETS, least=10)
    seeds = itertools.count()
    numbers: list[int] = []
    gets: dict[Subject, list[Gets]] = {each: [] for each in subjects}

    def draw() -> None:
        numbers[:] = rows.at_random(count, next(seeds))

    def turn(subject: Subject) -> float:
        gets[subject].append(_gets(subject, rows, numbers))
        return gets[subject][-1].microseconds

    (times,) = Contest(plan, {each.name: partial(turn, each) for each in subjects}, before_round=draw).play()
    ours, theirs = (Gets(*map(statistics.median, zip(*own, strict=True))) for own in gets.values())
    if not ours.kibibytes:
        yield missing(f"A cold get of {shape}", "nothing was read from a disk; choose a --folder that is on one")
        return
    detail = (
        f"the mean of the first {count:,} in {megabytes(rows.raw_bytes)}, after {number(ours.opening_kibibytes)} KiB "
        f"to open; RocksDB {number(theirs.kibibytes)} KiB, after {number(theirs.opening_kibibytes)} KiB"
    )
    read = [each.kibibytes for each in gets[subjects[0]]]
    yield median_figure(f"Read by a cold get of {shape}", read, " KiB", detail)
    yield compared(f"Time of a cold get of {shape} ÷ RocksDB's", times, one=OURS, other=subjects[1].name)


def _scan_figure(plan: Plan, ours: Subject, theirs: Subject, rows: Rows, shape: str) -> Figure:
    with ours:
        names = sorted({extent.file for extent in ours.extents("one")})
    turns = {
        ONE: lambda: 1000 * _read(ours.folder, names),
        OTHER: lambda: 1000 * _scan(ours, rows),
        theirs.name: lambda: 1000 * _scan(theirs, rows),
    }
    (times,) = Contest(plan, turns, base=OTHER).play()
    figure = compared(f"Speed of a cold scan of {shape} ÷ reading the files", times, "ms")
    return figure.noting(f"RocksDB's scan {number(times.typical(theirs.name))} ms")


def run(plan: Plan) -> Iterator[Figure]:
    for value_size in VALUE_SIZES:
        rows = Rows(plan.scaled(TABLE_BYTES // (KEY_SIZE + value_size)), value_size)
        shape = f"{KEY_SIZE + value_size:,}-byte rows"
        say(f"volumes: cold reads of {shape}")
        with plan.scratch("cold") as folder:
            ours, theirs = Keyrange(folder / "ours", file_size(plan)), RocksDb(folder / "theirs", file_size(plan))
            for subject in ours, theirs:
                with subject:
                    subject.load({"one": rows.in_order()})
                    subject.reclaim("one")
            yield from _get_figures(plan, [ours, theirs], rows, shape)
            yield _scan_figure(plan, ours, theirs, rows, shape)
