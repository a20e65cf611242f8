"""What flushing and compaction cost, and what reads pay while they are pending."""

import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

import keyrange
from keyrange.instance.settings import LOG_SIZE
from keyrange.tools.bench.datasets import Dataset, fresh
from keyrange.tools.bench.plan import Plan, say
from keyrange.tools.bench.processes import process_pool
from keyrange.tools.bench.results import Figure, number
from keyrange.tools.bench.timing import mean_time, medians_in_turns, once

# A put of a 16-byte key takes this much of the log.
FRAME_SIZE = 192


def run(plan: Plan) -> Iterator[Figure]:
    data = Dataset("random", plan.rows, plan.tenants)
    with plan.scratch("upkeep") as folder:
        say("upkeep: reads with work pending")
        yield _pending(plan, data, folder)
        say("upkeep: compaction")
        yield _compaction(plan, folder)
        say("upkeep: reader processes")
        yield _readers(plan, data, folder / "compacted")


def _tables(store: keyrange.Store, data: Dataset) -> list[keyrange.Table]:
    return [store.tenant(str(number)).table("rows") for number in range(len(data.tenants))]


def _overwrite(tables: list[keyrange.Table], data: Dataset, count: int) -> None:
    for _ in range(count):
        tenant, key = data.any_row()
        tables[tenant].put(key, data.value())


def _gets(tables: list[keyrange.Table], data: Dataset, count: int) -> float:
    getters = [table.get for table in tables]
    return mean_time([(getters[tenant], (fresh(key),)) for tenant, key in (data.any_row() for _ in range(count))])


def _pending(plan: Plan, data: Dataset, folder: Path) -> Figure:
    with (
        keyrange.open(folder / "compacted") as compacted,
        keyrange.open(folder / "pending", sync=False, auto_compact=False) as pending,
    ):
        both = _tables(compacted, data), _tables(pending, data)
        for store, tables in zip((compacted, pending), both, strict=True):
            store.load(zip(tables, data.tenants, strict=True))
            store.compact()
        log_full = plan.scaled(LOG_SIZE // FRAME_SIZE - 100)
        for _ in range(4):
            _overwrite(both[1], data, log_full)
            pending.flush()
        _overwrite(both[1], data, log_full // 2)
        for tables in both:
            _gets(tables, data, plan.rows // 2)
        count = plan.scaled(100_000)
        base, slowed = medians_in_turns(
            plan.rounds, lambda: _gets(both[0], data, count), lambda: _gets(both[1], data, count)
        )
    detail = f"{number(slowed)} µs against {number(base)} µs"
    return Figure("Get with four segments and half a log ÷ compacted", slowed / base, "×", detail, at_most=1.5)


def _compaction(plan: Plan, folder: Path) -> Figure:
    def copy() -> None:
        shutil.copytree(folder / "pending", folder / "copy")
        for path in (folder / "copy").iterdir():
            with open(path, "rb") as file:
                os.fsync(file.fileno())

    copying, compacting = [], []
    for _ in range(plan.rounds):
        copying.append(once(copy))
        with keyrange.open(folder / "copy", auto_compact=False) as store:
            size = store.stats().file_bytes
            compacting.append(once(store.compact))
        shutil.rmtree(folder / "copy")
    copied, compacted = (sorted(times)[len(times) // 2] for times in (copying, compacting))
    detail = f"{size / compacted:,.0f} MB/s against {size / copied:,.0f} MB/s; every table has rows in every file"
    return Figure("Speed of compaction ÷ copying and syncing", copied / compacted, "×", detail, at_least=1 / 3)


def _read_for(path: Path, rows: list[tuple[int, bytes]], start: float, seconds: float) -> float:
    with keyrange.open(path, readonly=True) as store:
        getters = {tenant: store.tenant(str(tenant)).table("rows").get for tenant in {tenant for tenant, _ in rows}}
        calls = [(getters[tenant], (key,)) for tenant, key in rows]
        mean_time(calls)
        time.sleep(max(0.0, start - time.time()))
        started, done = time.perf_counter(), 0
        while time.perf_counter() < started + seconds:
            mean_time(calls)
            done += len(calls)
        return done / (time.perf_counter() - started)


def _readers(plan: Plan, data: Dataset, path: Path) -> Figure:
    rows = [[data.any_row() for _ in range(plan.scaled(300_000))] for _ in range(2)]
    seconds = plan.scaled(1500) / 1000
    with process_pool(2) as pool:

        def rate(readers: int) -> float:
            start = time.time() + seconds
            futures = [pool.submit(_read_for, path, own, start, seconds) for own in rows[:readers]]
            return sum(future.result() for future in futures)

        rate(2)
        one, two = medians_in_turns(plan.rounds, lambda: rate(1), lambda: rate(2))
    detail = f"{two / 1e6:.2f} against {one / 1e6:.2f} million gets a second"
    return Figure("Two reader processes ÷ one", two / one, "×", detail, at_least=1.8)
