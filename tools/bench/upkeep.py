"""What flushing and compaction cost, and what reads pay while they are pending."""

import os
import shutil
import time
from collections.abc import Iterator
from concurrent.futures import Executor
from functools import partial
from itertools import cycle
from pathlib import Path

import keyrange
from keyrange.instance.settings import LOG_SIZE
from keyrange.tools.bench.datasets import Address, Dataset, fresh
from keyrange.tools.bench.plan import Plan, say
from keyrange.tools.bench.processes import process_pool
from keyrange.tools.bench.results import Figure
from keyrange.tools.bench.rounds import duel
from keyrange.tools.bench.timing import Call, mean_time, once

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
    for tenant, key in data.any_rows(count):
        tables[tenant].put(key, data.value())


def _gets(tables: list[keyrange.Table], data: Dataset, count: int) -> float:
    getters = [table.get for table in tables]
    return mean_time([(getters[tenant], (fresh(key),)) for tenant, key in data.any_rows(count)])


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
        compacted_gets, pending_gets = (partial(_gets, tables, data, plan.scaled(100_000)) for tables in both)
        return duel(plan, "Get with four segments and half a log ÷ compacted", pending_gets, compacted_gets)


def _compaction(plan: Plan, folder: Path) -> Figure:
    def copy(path: Path) -> None:
        shutil.copytree(folder / "pending", path)
        for each in path.iterdir():
            with each.open("rb") as file:
                os.fsync(file.fileno())

    def copying() -> float:
        with plan.scratch("copy") as path:
            return size / once(partial(copy, path))

    def compacting() -> float:
        with plan.scratch("copy") as path:
            copy(path)
            with keyrange.open(path, auto_compact=False) as store:
                return size / once(store.compact)

    with keyrange.open(folder / "pending", readonly=True) as pending:
        size = pending.stats().file_bytes
    figure = duel(plan, "Speed of compaction ÷ copying and syncing", compacting, copying, "MB/s")
    return figure.noting("every table has rows in every file")


# A reader process keeps its store open between turns, so that no turn finds its pages unmapped.
_prepared_gets: list[Call] = []


def _prepare_reader(path: Path, rows: list[Address]) -> None:
    store = keyrange.open(path, readonly=True)
    getters = {tenant: store.tenant(str(tenant)).table("rows").get for tenant in {tenant for tenant, _ in rows}}
    _prepared_gets[:] = [(getters[tenant], (key,)) for tenant, key in rows]
    mean_time(_prepared_gets)


def _read_between(start: float, seconds: float) -> float:
    """Millions of gets a second. Short slices let all readers stop together, so that none has the machine to itself."""
    slices = cycle([_prepared_gets[at : at + 1000] for at in range(0, len(_prepared_gets), 1000)])
    time.sleep(max(0.0, start - time.time()))
    started, done = time.time(), 0
    while not done or time.time() < start + seconds:
        mean_time(calls := next(slices))
        done += len(calls)
    return done / (time.time() - started) / 1e6


def _readers(plan: Plan, data: Dataset, path: Path) -> Figure:
    seconds = plan.scaled(1000, least=10) / 1000

    def rate(*readers: Executor) -> float:
        start = time.time() + seconds / 10
        return sum(each.result() for each in [reader.submit(_read_between, start, seconds) for reader in readers])

    with process_pool(1) as first, process_pool(1) as second:
        for reader in first, second:
            reader.submit(_prepare_reader, path, data.any_rows(plan.scaled(300_000))).result()
        # One process can be quicker than another for all its life, so each is measured alone.
        together, alone = partial(rate, first, second), lambda: (rate(first) + rate(second)) / 2
        return duel(plan, "Two reader processes ÷ one", together, alone, "million gets a second")
