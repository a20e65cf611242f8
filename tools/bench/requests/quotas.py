"""What a put costs when its tenant has a quota or analytics, in plain puts."""

import itertools
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import keyrange
from keyrange import Quota
from keyrange.tools.bench.datasets import random_rows
from keyrange.tools.bench.plan import Plan, say
from keyrange.tools.bench.results import ONE, OTHER, Figure, compared, with_spread
from keyrange.tools.bench.rounds import paired
from keyrange.tools.bench.timing import DisagreementError, collecting_new_objects, is_keyrange_busy, wait_while

# A turn ends at this many puts, or sooner if they are so slow that it has taken this many seconds.
PUTS, SECONDS = 100_000, 1.0
SLICE = 100

Rule = Callable[[keyrange.Store], object]


def _size_quota(store: keyrange.Store) -> None:
    store.set_quota("one", Quota(max_bytes=1 << 40))


@contextmanager
def _writer(plan: Plan, folder: str, rule: Rule | None, tables: int = 1) -> Iterator[Callable[[], tuple[float, float]]]:
    """Gives a turn, which returns a put's time with its share of the flush, and without."""
    with plan.scratch(folder) as path, keyrange.open(path, sync=False) as store:
        for each in range(tables):
            store.tenant("one").table(f"rows {each}").put(b"key", b"value")
        if rule is not None:
            rule(store)
        store.flush()
        table, seeds = store.tenant("one").table("rows 0"), itertools.count()

        def turn() -> tuple[float, float]:
            rows = list(random_rows(plan.scaled(PUTS), next(seeds)))
            slices, done = [rows[at : at + SLICE] for at in range(0, len(rows), SLICE)], 0
            with collecting_new_objects():
                started = time.perf_counter()
                for pairs in slices:
                    for key, value in pairs:
                        table.put(key, value)
                    done += len(pairs)
                    if (calls := time.perf_counter() - started) > SECONDS:
                        break
                store.flush()
                wait_while(is_keyrange_busy)
                whole = time.perf_counter() - started
            key, value = rows[done - 1]
            if table.get(key) != value:
                raise DisagreementError("a put was lost")
            return whole * 1e6 / done, calls * 1e6 / done

        yield turn


def run(plan: Plan) -> Iterator[Figure]:
    tables = plan.scaled(1000, least=3)
    rules: list[tuple[str, Rule, int]] = [
        ("under a size quota, with 1 table", _size_quota, 1),
        (f"under a size quota, with {tables:,} tables", _size_quota, tables),
        ("with only analytics on", lambda store: store.set_analytics("one", True), 1),
        ("with only a batch limit", lambda store: store.set_quota("one", Quota(max_batch_records=1000)), 1),
    ]
    for name, rule, count in rules:
        say(f"requests: put {name}")
        with _writer(plan, "ruled", rule, count) as ruled, _writer(plan, "plain", None) as plain:
            whole, calls = paired(plan, ruled, plain, totals=True)
        # The flush costs both sides the same, and so brings the ratio nearer to 1 than a caller finds it.
        alone = with_spread(calls.ratio(ONE, OTHER))
        yield compared(f"Put {name} ÷ a plain put", whole).noting(f"the calls without their flush: {alone}")
