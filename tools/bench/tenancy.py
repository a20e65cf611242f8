"""What a job costs another tenant's live writes, and how fast a tenant is exported."""

import os
import shutil
import time
from collections.abc import Iterator
from functools import partial
from itertools import count
from pathlib import Path

import keyrange
from keyrange import Column
from keyrange.jobs.pace import Pace
from keyrange.tools.bench.datasets import VALUE_SIZE, random_rows
from keyrange.tools.bench.plan import Plan, say
from keyrange.tools.bench.processes import process_pool
from keyrange.tools.bench.results import ONE, OTHER, Figure, compared, number
from keyrange.tools.bench.rounds import Contest, paired
from keyrange.tools.bench.timing import (
    DisagreementError,
    each_time,
    is_keyrange_busy,
    once,
    p99,
    wait_while,
)

COLUMNS = [Column("name", "text", search=True), Column("size", "int", index=True)]
JOB_RECORDS, PAUSE_SECONDS = 200_000, 0.001
UNTHROTTLED = "unthrottled"


def run(plan: Plan) -> Iterator[Figure]:
    say("tenancy: a job")
    yield from _beside_a_job(plan.with_few_rounds())
    say("tenancy: export")
    with plan.scratch("export") as folder:
        yield _exporting(plan, folder)


def _run_job(folder: Path, id: str, throttled: bool) -> float:
    """Seconds until it is done, and flushed and merged."""
    if not throttled:
        Pace.quiet = Pace.busy = Pace.quiet[0], 0.0
    started = time.monotonic()
    with keyrange.open(folder) as store:
        if (status := store.tenant("bulk").jobs.get(id).wait().status) != "done":
            raise DisagreementError(f"the job is {status}")
        store.flush()
        wait_while(is_keyrange_busy)
        return time.monotonic() - started


def _job_and_writer(plan: Plan, *, together: bool, throttled: bool = True) -> tuple[float, float]:
    """The job's seconds and the writer's p99, in a new store."""
    records, keys = plan.scaled(JOB_RECORDS), count()
    with plan.scratch("job") as folder, keyrange.open(folder, run_jobs=False) as store, process_pool(1) as pool:
        bulk, live = store.tenant("bulk"), store.tenant("live").table("rows")
        bulk.create_collection("things", COLUMNS)
        job = bulk.jobs.upload("things", ((str(n), {"name": f"thing {n % 9973}", "size": n}) for n in range(records)))
        store.compact()

        def put() -> list[float]:
            time.sleep(PAUSE_SECONDS)
            return each_time([(live.put, (b"%d" % next(keys), bytes(VALUE_SIZE)))])

        for _ in range(plan.scaled(200)):
            put()
        times = [] if together else [each for _ in range(plan.scaled(3000, 20)) for each in put()]
        running = pool.submit(_run_job, folder, job.id, throttled)
        if together:
            wait_while(lambda: job.status == "queued" and not running.done())
            while not times or not running.done():
                times += put()
        seconds = running.result()
        if len(bulk.collection("things")) != records:
            raise DisagreementError("the job has not stored every record")
    return seconds, p99(times)


def _beside_a_job(plan: Plan) -> Iterator[Figure]:
    turn, job = partial(_job_and_writer, plan), f"{plan.scaled(JOB_RECORDS):,}-record job"
    turns = {
        ONE: partial(turn, together=True),
        OTHER: partial(turn, together=False),
        UNTHROTTLED: partial(turn, together=True, throttled=False),
    }
    seconds, tails = Contest(plan, turns, base=OTHER).play()
    yield compared(f"A {job} beside another tenant's constant writer ÷ alone", seconds, "s")
    yield compared(f"A synced put's p99 during another tenant's {job} ÷ idle", tails)
    unthrottled = compared("The same, unthrottled", tails, one=UNTHROTTLED)
    yield unthrottled.noting(f"the job took {number(seconds.typical(UNTHROTTLED))} s")


def _exporting(plan: Plan, folder: Path) -> Figure:
    export, copy = folder / "tenant.export", folder / "copy"
    with keyrange.open(folder / "source") as store, keyrange.open(folder / "destination") as destination:
        table = store.tenant("one").table("rows")
        table.load(random_rows(plan.scaled(10**9 // (16 + VALUE_SIZE)), 0))
        store.compact()

        def exported() -> float:
            export.unlink(missing_ok=True)
            return once(lambda: store.export_tenant("one", export)) / 1000

        def copy_and_sync() -> None:
            shutil.copyfile(export, copy)
            with copy.open("rb") as file:
                os.fsync(file.fileno())

        def copied() -> float:
            copy.unlink(missing_ok=True)
            return once(copy_and_sync) / 1000

        exported()
        (times,) = paired(plan, copied, exported, warm_up=False)
        imported = destination.import_tenant(export).table("rows")
        if any(one != other for one, other in zip(table.scan(), imported.scan(), strict=True)):
            raise DisagreementError("the imported tenant differs")
    name = f"Copying and syncing a file ÷ exporting a tenant, {export.stat().st_size / 1e9:.2f} GB"
    return compared(name, times, "ms")
