"""What a job costs another tenant's live writes, and how fast a tenant is exported."""

import os
import shutil
import time
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import keyrange
from keyrange import Column
from keyrange.jobs.runner import Pace
from keyrange.tools.bench.datasets import VALUE_SIZE, random_rows
from keyrange.tools.bench.plan import Plan, say
from keyrange.tools.bench.processes import process_pool
from keyrange.tools.bench.results import Figure, compared
from keyrange.tools.bench.timing import DisagreementError, each_time, medians_in_turns, once, p99

COLUMNS = [Column("name", "text", search=True), Column("size", "int", index=True)]
PAUSE_SECONDS = 0.001


def run(plan: Plan) -> Iterator[Figure]:
    for throttled in True, False:
        say(f"tenancy: a job, {'throttled' if throttled else 'unthrottled'}")
        with plan.scratch("job") as folder:
            yield _beside_a_job(plan, folder, throttled)
    say("tenancy: export")
    with plan.scratch("export") as folder:
        yield _exporting(plan, folder)


def _run_job(folder: Path, id: str, throttled: bool) -> str:
    if not throttled:
        Pace.quiet = Pace.busy = Pace.quiet[0], 0.0
    with keyrange.open(folder) as store:
        return store.tenant("bulk").jobs.get(id).wait().status


def _beside_a_job(plan: Plan, folder: Path, throttled: bool) -> Figure:
    records, keys = plan.rows // 2, count()
    with keyrange.open(folder, run_jobs=False) as store, process_pool(1) as pool:
        bulk, live = store.tenant("bulk"), store.tenant("live").table("rows")
        bulk.create_collection("things", COLUMNS)
        job = bulk.jobs.upload("things", ((str(n), {"name": f"thing {n % 9973}", "size": n}) for n in range(records)))
        store.compact()

        def put() -> list[float]:
            time.sleep(PAUSE_SECONDS)
            return each_time([(live.put, (b"%d" % next(keys), bytes(VALUE_SIZE)))])

        idle = [each for _ in range(plan.scaled(10_000, 100)) for each in put()]
        running = pool.submit(_run_job, folder, job.id, throttled)
        while job.status == "queued" and not running.done():
            time.sleep(0.01)
        started, busy = time.monotonic(), put()
        while not running.done():
            busy += put()
        seconds = time.monotonic() - started
        if running.result() != "done" or len(bulk.collection("things")) != records:
            raise DisagreementError(f"the job is {running.result()}, and has not stored every record")
    name = f"A synced put's p99 during another tenant's {records:,}-record job ÷ idle"
    figure = compared(
        name if throttled else "The same, unthrottled", p99(busy), p99(idle), at_most=3 if throttled else None
    )
    return figure._replace(detail=f"{figure.detail}; the job took {seconds:.0f} s")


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

        ours, plain = medians_in_turns(plan.rounds, exported, copied)
        imported = destination.import_tenant(export).table("rows")
        if any(one != other for one, other in zip(table.scan(), imported.scan(), strict=True)):
            raise DisagreementError("the imported tenant differs")
    name = f"Copying and syncing a file ÷ exporting a tenant, {export.stat().st_size / 1e9:.2f} GB"
    return compared(name, plain, ours, "ms", at_least=0.5)
