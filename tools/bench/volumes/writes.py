"""The bytes that sustained overwrites and appends make an engine write, its log and all deferred work included."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from keyrange.tools.bench.plan import Plan, say
from keyrange.tools.bench.results import Figure, number
from keyrange.tools.bench.volumes.meters import Peaks, Traffic, disk_bytes, megabytes, watched
from keyrange.tools.bench.volumes.rows import BATCH, KEY_SIZE, Rows, batches
from keyrange.tools.bench.volumes.subjects import Keyrange, RocksDb, Subject, file_size, quiet_seconds

TABLE_BYTES, VALUE_SIZE = 5_000_000_000, 200
SUBJECTS: list[Callable[[Path, int], Subject]] = [Keyrange]
SUBJECTS += [
    partial(RocksDb, universal=universal, half_buffer=half) for universal in (False, True) for half in (True, False)
]


class Writing(NamedTuple):
    """`by_last_put` is the part of `traffic` that was not deferred. The rate leaves out making the rows."""

    traffic: Traffic
    by_last_put: Traffic
    rows_per_second: float
    worst_stall: float
    disk_at_rest: int


class Trial(NamedTuple):
    name: str
    writing: Writing
    peaks: Peaks

    def __str__(self) -> str:
        writing = self.writing
        return (
            f"{self.name}: {megabytes(writing.traffic.wchar)} "
            f"({megabytes(writing.by_last_put.wchar)} by the last put), "
            f"{writing.rows_per_second:,.0f} rows/s, worst stall {number(writing.worst_stall * 1000)} ms, "
            f"disk {megabytes(self.peaks.disk)} at its peak and {megabytes(writing.disk_at_rest)} at rest"
        )


def _write(subject: Subject, rows: Rows, quiet: float, *, overwriting: bool) -> Writing:
    with subject:
        if overwriting:
            subject.load({"one": rows.in_order()})
            subject.settle(quiet)
        start, total, worst = Traffic.so_far(), 0.0, 0.0
        for batch in batches(rows.pairs(rows.at_random(rows.count), 1) if overwriting else rows.in_order()):
            started = time.perf_counter()
            subject.put_many("one", batch)
            seconds = time.perf_counter() - started
            total, worst = total + seconds, max(worst, seconds)
        by_last_put = start.since()
        subject.settle(quiet)
        return Writing(start.since(), by_last_put, rows.count / total, worst, disk_bytes(subject.folder))


def _trial(plan: Plan, kind: Callable[[Path, int], Subject], rows: Rows, *, overwriting: bool) -> Trial:
    with plan.scratch("writes") as folder:
        subject = kind(folder, file_size(plan))
        work = partial(_write, subject, rows, quiet_seconds(plan), overwriting=overwriting)
        trial = Trial(subject.name, *watched(folder, work))
    say(f"volumes: {'overwrites' if overwriting else 'appends'} in {trial}")
    return trial


def _against_the_best(work: str, ours: Trial, peers: list[Trial]) -> Iterator[Figure]:
    for counter in "wchar", "write_bytes":
        written = {trial.name: getattr(trial.writing.traffic, counter) for trial in (ours, *peers)}
        best = min(peers, key=lambda trial: written[trial.name])
        # A file system in memory counts no write_bytes.
        if written[best.name]:
            each = "; ".join(f"{name} {megabytes(count)}" for name, count in written.items())
            detail = f"{each}. The best is {best}" if counter == "wchar" else each
            name = f"Bytes written by {work} ÷ RocksDB's fewest, by {counter}"
            yield Figure(name, written[ours.name] / written[best.name], "×", detail)


def run(plan: Plan) -> Iterator[Figure]:
    rows = Rows(plan.scaled(TABLE_BYTES // (KEY_SIZE + VALUE_SIZE)), VALUE_SIZE)
    amount = f"{megabytes(rows.raw_bytes)} in batches of {BATCH}"

    ours, *peers = (_trial(plan, kind, rows, overwriting=True) for kind in SUBJECTS)
    detail = f"random overwrites of a table as large, {amount}; {ours}"
    yield Figure("Write amplification", ours.writing.traffic.wchar / rows.raw_bytes, "×", detail)
    yield from _against_the_best("overwrites", ours, peers)

    ours, *peers = (_trial(plan, kind, rows, overwriting=False) for kind in SUBJECTS)
    times = ours.writing.traffic.wchar / rows.raw_bytes
    yield Figure("Write amplification of appends in key order", times, "×", f"{amount}; {ours}")
    yield from _against_the_best("appends", ours, peers)
