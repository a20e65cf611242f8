"""What a small tenant's churn and erasure cost beside a large idle one, and how soon a drop returns the disk."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from keyrange.tools.bench.plan import Plan, say
from keyrange.tools.bench.results import Figure, number
from keyrange.tools.bench.volumes.meters import Traffic, held_files, megabytes
from keyrange.tools.bench.volumes.rows import Rows, batches
from keyrange.tools.bench.volumes.subjects import Keyrange, RocksDb, Subject, file_size, quiet_seconds

IDLE_ROWS, SMALL_ROWS, CHURNED_ROWS, VALUE_SIZE = 4_000_000, 1000, 2_000_000, 984
GIVE_UP_SECONDS = 30


class Costs(NamedTuple):
    rewritten: int
    churn: Traffic
    erasure: Traffic
    seconds_to_return: float


def _seconds_until_gone(paths: set[Path], started: float) -> float:
    while time.monotonic() < started + GIVE_UP_SECONDS:
        if not any(map(Path.exists, paths)) and held_files().isdisjoint(map(str, paths)):
            break
        time.sleep(0.02)
    return time.monotonic() - started


def _costs(plan: Plan, subject: Subject, idle: Rows, small: Rows) -> Costs:
    say(f"volumes: an idle tenant in {subject.name}")
    with subject:
        # One load for both, so that they start out in the same files if the engine lets them.
        subject.load({"idle": idle.in_order(), "small": small.in_order()})
        subject.settle(quiet_seconds(plan))
        extents, start = subject.extents("idle"), Traffic.so_far()
        for batch in batches(small.pairs(small.at_random(plan.scaled(CHURNED_ROWS)), 1)):
            subject.put_many("small", batch)
        subject.settle(quiet_seconds(plan))
        churn, rewritten = start.since(), sum(extent.length for extent in extents - subject.extents("idle"))

        # The erasure has to find some of the tenant's rows in the log too.
        subject.put_many("small", list(small.in_order()))
        start = Traffic.so_far()
        subject.erase("small")
        subject.settle(quiet_seconds(plan))
        erasure = start.since()

        paths, started = {subject.folder / extent.file for extent in subject.extents("idle")}, time.monotonic()
        subject.drop("idle")
        return Costs(rewritten, churn, erasure, _seconds_until_gone(paths, started))


def run(plan: Plan) -> Iterator[Figure]:
    idle, small = Rows(plan.scaled(IDLE_ROWS), VALUE_SIZE), Rows(plan.scaled(SMALL_ROWS), VALUE_SIZE)
    with plan.scratch("idle") as folder:
        ours = _costs(plan, Keyrange(folder, file_size(plan)), idle, small)
    with plan.scratch("idle") as folder:
        theirs = _costs(plan, RocksDb(folder, file_size(plan)), idle, small)
    yield Figure(
        f"Of an idle tenant's {megabytes(idle.raw_bytes)}, rewritten by a small tenant's churn",
        ours.rewritten / 1e6,
        " MB",
        f"{plan.scaled(CHURNED_ROWS):,} overwrites of 1 KB wrote {megabytes(ours.churn.wchar)} in all; RocksDB, with a "
        f"column family each, rewrote {megabytes(theirs.rewritten)} and wrote {megabytes(theirs.churn.wchar)}",
    )
    yield Figure(
        "Written by dropping and erasing the small tenant",
        ours.erasure.wchar / file_size(plan),
        " volumes",
        f"{megabytes(ours.erasure.wchar)}, or {megabytes(ours.erasure.write_bytes)} by write_bytes; "
        f"RocksDB {megabytes(theirs.erasure.wchar)}, or {megabytes(theirs.erasure.write_bytes)}",
    )
    yield Figure(
        "Until the large tenant's files are gone after a drop",
        ours.seconds_to_return,
        " s",
        f"deleted and unmapped with no further call; RocksDB {number(theirs.seconds_to_return)} s; "
        f"the wait ends at {GIVE_UP_SECONDS} s",
    )
