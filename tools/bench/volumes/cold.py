"""Gets and full scans of files that are not in the page cache."""

import statistics
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from keyrange.tools.bench.plan import Plan, say
from keyrange.tools.bench.results import Figure, compared, missing, number
from keyrange.tools.bench.timing import DisagreementError, medians_in_turns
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
    turns = [[_gets(each, rows, list(rows.at_random(count, seed))) for each in subjects] for seed in range(plan.rounds)]
    ours, theirs = (Gets(*map(statistics.median, zip(*own, strict=True))) for own in zip(*turns, strict=True))
    if not ours.kibibytes:
        yield missing(f"A cold get of {shape}", "nothing was read from a disk; choose a --folder that is on one")
        return
    detail = (
        f"the mean of the first {count:,} in {megabytes(rows.raw_bytes)}, after {number(ours.opening_kibibytes)} KiB "
        f"to open; RocksDB {number(theirs.kibibytes)} KiB, after {number(theirs.opening_kibibytes)} KiB"
    )
    yield Figure(f"Read by a cold get of {shape}", ours.kibibytes, " KiB", detail, at_most=16)
    yield compared(f"Time of a cold get of {shape} ÷ RocksDB's", ours.microseconds, theirs.microseconds, at_most=1)


def _scan_figure(plan: Plan, ours: Subject, theirs: Subject, rows: Rows, shape: str) -> Figure:
    with ours:
        names = sorted({extent.file for extent in ours.extents("one")})
    reading, scanning, peer = medians_in_turns(
        plan.rounds, lambda: _read(ours.folder, names), lambda: _scan(ours, rows), lambda: _scan(theirs, rows)
    )
    detail = f"{number(scanning * 1000)} ms against {number(reading * 1000)} ms; RocksDB {number(peer * 1000)} ms"
    return Figure(f"Speed of a cold scan of {shape} ÷ reading the files", reading / scanning, "×", detail, at_least=0.8)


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
