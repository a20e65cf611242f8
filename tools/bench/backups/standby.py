"""How long a write takes to be found on a standby. The writer, the saver and the standby are three processes."""

import os
import random
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

import keyrange
from keyrange import Column
from keyrange.tools.bench.backups.places import Place, one_second, saving
from keyrange.tools.bench.plan import Plan, say
from keyrange.tools.bench.processes import process_pool
from keyrange.tools.bench.results import Figure, number
from keyrange.tools.bench.timing import DisagreementError, p99

RECORDS, RECORDS_PER_SECOND = 600, 10
# What the busy neighbour puts in each second.
NEIGHBOURS_ROWS, VALUE_SIZE = 10_000, 1000
GIVING_UP_SECONDS = 120


def run(plan: Plan, place: Place) -> Iterator[Figure]:
    for rows, state in (0, "alone"), (plan.scaled(NEIGHBOURS_ROWS), "beside 10 MB a second"):
        say(f"backups: a standby, {state}, {place.kind}")
        with plan.scratch("standby") as folder:
            waits, searches = _waits(plan, place.backups(os.urandom(4).hex()), folder, rows)
        detail = (
            f"median {number(statistics.median(waits))} s, worst {number(max(waits))} s, of {len(waits)} writes; "
            f"searches meanwhile took {number(p99(searches))} µs at p99, and {number(max(searches) / 1e3)} ms at worst"
        )
        yield Figure(f"From a write to its search on a standby, p99, {state}, {place.kind}", p99(waits), " s", detail)


def _write(path: Path, count: int, neighbours_rows: int, second: float) -> None:
    with keyrange.open(path) as store:
        notes, neighbour = store.tenant("acme").collection("notes"), store.tenant("neighbour").table("rows")
        for turn in range(count):
            started = time.monotonic()
            notes.put(str(turn), {"text": f"word{turn} and others", "written": time.time()})
            keys = (b"%08d" % random.randrange(200_000) for _ in range(neighbours_rows // RECORDS_PER_SECOND))
            neighbour.put_many((key, random.randbytes(VALUE_SIZE)) for key in keys)
            time.sleep(max(0.0, started + random.uniform(0, 2 * second / RECORDS_PER_SECOND) - time.monotonic()))


def _waits(
    plan: Plan, backups: "keyrange.Backups", folder: Path, neighbours_rows: int
) -> tuple[list[float], list[float]]:
    """The seconds that each write took to be found, and the microseconds of each search."""
    path, second, count = folder / "store", one_second(plan), plan.scaled(RECORDS, least=5)
    with keyrange.open(path) as store:
        store.tenant("acme").create_collection(
            "notes", [Column("text", "text", search=True), Column("written", "float")]
        )
        backups.save(store)
    waits, searches = list[float](), list[float]()
    with saving(backups, path, second), process_pool(1) as pool:
        # It starts at the worst moment, just before a point appears.
        time.sleep(0.98 * second)
        with backups.follow(folder / "standby", interval=second) as standby:
            writing = pool.submit(_write, path, count, neighbours_rows, second)
            notes, found_at = standby.tenant("acme").collection("notes"), time.time()
            while len(waits) < count:
                started = time.perf_counter()
                hits = notes.search(f"word{len(waits)}")
                searches.append((time.perf_counter() - started) * 1e6)
                if hits:
                    waits.append((found_at := time.time()) - hits[0].record["written"])
                elif time.time() > found_at + GIVING_UP_SECONDS:
                    raise DisagreementError("a write has not reached the standby")
                else:
                    time.sleep(0.002)
            writing.result()
    backups.prune(keep=0)
    return waits, searches
