"""How costs grow with rows, with tenants and with the size of a range."""

import os
import random
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import keyrange
from keyrange.tools.bench.datasets import fresh, random_rows, zipf_sizes
from keyrange.tools.bench.plan import Plan, say
from keyrange.tools.bench.processes import peak_anonymous_memory, process_pool
from keyrange.tools.bench.results import ONE, OTHER, Figure, compared, median_figure
from keyrange.tools.bench.rounds import duel
from keyrange.tools.bench.spread import Tally
from keyrange.tools.bench.timing import DisagreementError, is_keyrange_busy, mean_time, once, wait_while

SAMPLE = 500_000
IMPORT = "import time; started = time.perf_counter(); import keyrange; print(time.perf_counter() - started)"


def run(plan: Plan) -> Iterator[Figure]:
    for step in _ten_times_the_rows, _memory, _many_tenants, _queue, _huge_range:
        say(f"scale: {step.__name__.strip('_').replace('_', ' ')}")
        with plan.scratch("scale") as folder:
            yield from step(plan, folder)
    with plan.scratch("bytecode") as folder:
        yield _importing(plan, folder)


def _importing(plan: Plan, folder: Path) -> Figure:
    environment = os.environ | {"PYTHONPYCACHEPREFIX": str(folder), "PYTHONDONTWRITEBYTECODE": ""}

    def seconds() -> float:
        return float(subprocess.check_output([sys.executable, "-c", IMPORT], env=environment))

    seconds()
    times = [1000 * seconds() for _ in range(plan.rounds)]
    return median_figure("`import keyrange`", times, " ms", "in a new process, with bytecode cached")


class _Sized:
    """A store of some number of rows in tenants of Zipf sizes."""

    def __init__(self, folder: Path, rows: int, tenants: int) -> None:
        self._folder, self._rows = folder, rows
        self._contents = [list(random_rows(size, seed)) for seed, size in enumerate(zipf_sizes(rows, tenants))]

    def _tables(self, store: keyrange.Store) -> list[keyrange.Table]:
        return [store.tenant(str(number)).table("rows") for number in range(len(self._contents))]

    def load(self) -> float:
        shutil.rmtree(self._folder, ignore_errors=True)
        with keyrange.open(self._folder) as store:
            tables = self._tables(store)
            loading = once(lambda: store.load(zip(tables, self._contents, strict=True)))
            return (loading + once(lambda: wait_while(is_keyrange_busy))) / self._rows

    @contextmanager
    def gets(self) -> Iterator[Callable[[], float]]:
        with keyrange.open(self._folder) as store:
            store.compact()
            keys = []
            for table, pairs in zip(self._tables(store), self._contents, strict=True):
                sum(1 for _ in table)
                get = table.get
                keys += [(get, key) for key, _ in islice(pairs, len(pairs) * 2 * SAMPLE // self._rows + 1)]
            chance, count = random.Random(0), min(self._rows, 100_000)
            yield lambda: mean_time([(get, (fresh(key),)) for get, key in chance.choices(keys, k=count)])


def _ten_times_the_rows(plan: Plan, folder: Path) -> Iterator[Figure]:
    one, ten = _Sized(folder / "one", plan.rows, plan.tenants), _Sized(folder / "ten", 10 * plan.rows, plan.tenants)
    sizes = f"at {10 * plan.rows:,} rows ÷ at {plan.rows:,}"
    yield duel(plan.with_few_rounds(), f"Loading a row, unsorted, {sizes}", ten.load, one.load)
    with one.gets() as get_one, ten.gets() as get_ten:
        yield duel(plan.with_more_rounds(3), f"Get {sizes}", get_ten, get_one)


def _load_and_compact(folder: Path, rows: int) -> float:
    def work() -> None:
        with keyrange.open(folder) as store:
            table = store.tenant("one").table("rows")
            table.load(random_rows(rows, 0))
            # Without a second extent the range would be copied, not merged.
            table.put(b"", b"")
            store.compact()

    return peak_anonymous_memory(work)


def _memory(plan: Plan, folder: Path) -> Iterator[Figure]:
    if sys.platform == "linux":
        with process_pool(1) as pool:
            peak = pool.submit(_load_and_compact, folder, 10 * plan.rows).result()
        name = f"Anonymous memory to load and compact {10 * plan.rows:,} unsorted rows"
        yield Figure(name, peak, " MB", "one table; the whole process at its peak")


def _many_tenants(plan: Plan, folder: Path) -> Iterator[Figure]:
    many = plan.scaled(100_000)
    for count in 100, many:
        with keyrange.open(folder / str(count), sync=False) as store:
            for tenant in range(count):
                store.tenant(str(tenant)).table("rows").put(b"key", b"value")
            store.compact()

    def open_and_get(count: int) -> float:
        started = time.perf_counter()
        with keyrange.open(folder / str(count)) as store:
            store.tenant(str(random.randrange(count))).table("rows", create=False)[b"key"]
            return (time.perf_counter() - started) * 1e6

    name = f"Opening and one get with {many:,} tenants ÷ with 100"
    yield duel(plan.with_more_rounds(10), name, lambda: open_and_get(many), lambda: open_and_get(100))


def _queue(plan: Plan, folder: Path) -> Iterator[Figure]:
    count, tally = plan.scaled(100_000), Tally()

    def empty(table: keyrange.Table) -> dict[str, float]:
        table.load(random_rows(count, 0))
        early, *_, late = [
            mean_time([(lambda: table.delete(next(iter(table))), ())] * (count // 10)) for _ in range(10)
        ]
        return {ONE: late, OTHER: early}

    for turn in range(plan.rounds):
        with keyrange.open(folder / str(turn), sync=False) as store:
            tally.rounds.append(empty(store.tenant("one").table("queue")))
    yield compared(f"Taking the last tenth of a queue of {count:,} ÷ the first", tally)


def _huge_range(plan: Plan, folder: Path) -> Iterator[Figure]:
    count, filler = plan.scaled(4_500_000), bytes(992)
    with keyrange.open(folder) as store:
        table = store.tenant("one").table("rows")
        seconds = once(lambda: table.load((key, key + filler) for key in (n.to_bytes(8) for n in range(count)))) / 1e6
        # A load writes volumes, and only `compact` makes one range of them.
        store.compact()
        keys = [n.to_bytes(8) for n in (0, *random.Random(0).choices(range(count), k=count // 50), count - 1)]
        if any(table[key] != key + filler for key in keys) or len(table) != count or store.verify().problems:
            raise DisagreementError("a huge range did not read back as it was loaded")
        mean = mean_time([(table.get, (key,)) for key in keys])
        name = f"Get in one range of {table.extents()[0].length / 2**30:.2f} GiB"
        yield Figure(name, mean, " µs", f"1,000-byte values, loaded in {seconds:.1f} s; read back and verified")
