"""What a history costs a put, how fast its feed is read, and how soon a waiting reader wakes."""

import random
import statistics
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import keyrange
from keyrange.tools.bench.caches.costs import Cost, cost_ratio, putting, until_flushed
from keyrange.tools.bench.caches.rivals import HOUR, require_answers
from keyrange.tools.bench.datasets import Pair
from keyrange.tools.bench.plan import Plan, say
from keyrange.tools.bench.processes import process_pool
from keyrange.tools.bench.results import OURS, Figure, median_figure
from keyrange.tools.bench.timing import collecting_new_objects, once, p99

# By a value's size in bytes, the puts in a turn.
PUTS = {100: 100_000, 1000: 30_000}
WAKINGS = 600
# The writer pauses for between so many seconds: at random, so that it cannot fall into step with a poll.
PAUSES = 0.004, 0.012
# The reader looks this often, in seconds, whether the writer has ended.
WAIT_SECONDS = 1


def _cost_and_feed(plan: Plan, size: int) -> Iterator[Figure]:
    chance, rates = random.Random(0), list[float]()

    def put(store: keyrange.Store) -> tuple[Cost, list[Pair]]:
        table = store.tenant("one").table("rows")
        rows = [(chance.randbytes(16), chance.randbytes(size)) for _ in range(plan.scaled(PUTS[size]))]
        cost, _ = until_flushed(store, putting(table, rows))
        require_answers(OURS, "puts", [(key, table.get(key)) for key, _ in rows[::100]], rows[::100])
        return cost, rows

    def put_and_read(store: keyrange.Store) -> Cost:
        tenant, read = store.tenant("one"), list[Pair]()
        cursor = tenant.cursor()
        cost, rows = put(store)
        with collecting_new_objects():
            microseconds = once(lambda: read.extend((change.key, change.value) for change in tenant.changes(cursor)))
        require_answers(OURS, "the feed", read, rows)
        rates.append(len(rows) * 1e6 / microseconds)
        return cost

    with (
        plan.scratch("history") as path,
        keyrange.open(path / "with", sync=False) as keeping,
        keyrange.open(path / "without", sync=False) as plain,
    ):
        keeping.set_history("one", HOUR)
        name = f"Put of {size:,} bytes with a history ÷ without"
        # More rounds, so that merges fall within them.
        yield cost_ratio(plan.with_more_rounds(2), name, partial(put_and_read, keeping), lambda: put(plain)[0])
    # The first turn was the warm-up.
    yield median_figure(f"Changes of {size:,} bytes read from the feed", rates[1:], " a second", "one put to a commit")


def _write_now_and_then(path: Path, count: int) -> None:
    """Each value is the time at which its put began, by a clock that all processes share."""
    chance = random.Random(0)
    with keyrange.open(path, sync=False) as store:
        table = store.tenant("one").table("rows")
        for number in range(count):
            time.sleep(chance.uniform(*PAUSES))
            table.put(number.to_bytes(4), time.monotonic_ns().to_bytes(8))


def _waking(plan: Plan) -> Iterator[Figure]:
    say("caches: waking a reader")
    count, keys, delays = plan.scaled(WAKINGS, least=10), list[bytes](), list[float]()
    with plan.scratch("waking") as path, keyrange.open(path, sync=False) as store, process_pool(1) as pool:
        store.set_history("one", HOUR)
        tenant = store.tenant("one")
        cursor, writer, has_ended = tenant.cursor(), pool.submit(_write_now_and_then, path, count), False
        while len(keys) < count and not has_ended:
            has_ended = writer.done()
            for change in tenant.changes(cursor, wait=WAIT_SECONDS):
                delays.append((time.monotonic_ns() - int.from_bytes(change.value)) / 1e6)
                keys.append(change.key)
                cursor = change.cursor
        writer.result()
    require_answers(OURS, "the feed of another process", keys, [number.to_bytes(4) for number in range(count)])
    name, detail = "From another process's put to a waiting reader", f"{count} puts, from the start of each"
    yield Figure(f"{name}, median", statistics.median(delays), " ms", detail)
    yield Figure(f"{name}, p99", p99(delays), " ms", detail)


def run(plan: Plan) -> Iterator[Figure]:
    for size in PUTS:
        yield from _cost_and_feed(plan, size)
    yield from _waking(plan)
