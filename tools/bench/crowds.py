"""How searches fare among more records: a collection's own, and other tenants' in an index that they share."""

import random
import statistics
import sys
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import keyrange
from keyrange import Column, Point
from keyrange.tools.bench.atlas import TOP, Row, jittered, real_places, words_of
from keyrange.tools.bench.datasets import zipf_sizes
from keyrange.tools.bench.plan import Plan, say
from keyrange.tools.bench.processes import peak_anonymous_memory, process_pool
from keyrange.tools.bench.results import Figure, compared
from keyrange.tools.bench.rounds import duel, paired
from keyrange.tools.bench.searcher import COLUMNS, as_records, load_places
from keyrange.tools.bench.timing import DisagreementError, each_time, p99

TENANTS, LIST_LENGTH = 100, 200


def run(plan: Plan) -> Iterator[Figure]:
    world = list(chain.from_iterable(real_places().values()))[:: max(1, 200_000 // plan.rows)]
    with plan.scratch("crowds") as folder:
        say("crowds: one index for all tenants")
        yield from _shared_index(plan, folder / "shared", world)
        say("crowds: ten times the records")
        yield from _growth(plan, folder, world)


def _build(folder: Path, world: list[Row], count: int) -> float | None:
    with keyrange.open(folder) as store:
        build = partial(load_places, store, {"world": jittered(world, count)})
        if sys.platform == "linux":
            return peak_anonymous_memory(build)
        build()
    return None


def _growth(plan: Plan, folder: Path, world: list[Row]) -> Iterator[Figure]:
    for count in plan.rows, 10 * plan.rows:
        with process_pool(1) as pool:
            peak = pool.submit(_build, folder / str(count), world, count).result()
        if peak is not None:
            name = f"Anonymous memory to build {count:,} records"
            yield Figure(name, peak, " MB", "one collection; the whole process at its peak")
    chance = random.Random(0)

    def nearest(store: keyrange.Store) -> float:
        places = store.tenant("world").collection("places")
        spots = [Point(lat=row[3], lon=row[4]) for row in chance.choices(world, k=plan.scaled(20_000, 50))]
        return statistics.median(each_time([(lambda spot: places.search(near=spot), (spot,)) for spot in spots]))

    with keyrange.open(folder / str(10 * plan.rows)) as large, keyrange.open(folder / str(plan.rows)) as small:
        for store in large, small:
            store.verify()  # Maps every page, as a process that has served for a while has.
        name = f"Nearest among {10 * plan.rows:,} records ÷ among {plan.rows:,}"
        yield duel(plan, name, partial(nearest, large), partial(nearest, small))


def _shared_index(plan: Plan, folder: Path, world: list[Row]) -> Iterator[Figure]:
    chance = random.Random(0)
    sizes = zipf_sizes(len(world), min(TENANTS, plan.tenants))
    owners = [str(tenant) for tenant, size in enumerate(sizes) for _ in range(size)]
    chance.shuffle(owners)
    tenants: dict[str, list[Row]] = {}
    for owner, row in zip(owners, world, strict=True):
        tenants.setdefault(owner, []).append(row)
    with keyrange.open(folder) as store:
        shared = store.tenant("all").create_collection("places", [*COLUMNS, Column("tenant", "text")])
        shared.load(
            (id, record | {"tenant": owner}) for owner, (id, record) in zip(owners, as_records(world), strict=True)
        )
        places = load_places(store, tenants)

        def from_own(tenant: str, asked: dict[str, Any]) -> list[Any]:
            return places[tenant].search(**asked)

        def from_shared(tenant: str, asked: dict[str, Any]) -> list[Any]:
            listed = shared.search(**asked, limit=LIST_LENGTH, columns=["tenant"])
            return shared.get_many([hit.id for hit in listed if hit.record["tenant"] == tenant][:TOP])

        questions, wanted = [], []
        for number, (tenant, row) in enumerate(
            chance.choices(list(zip(owners, world, strict=True)), k=plan.scaled(2000, 40))
        ):
            word = chance.choice(words_of(row[1]) or [""])
            by_word = number % 2 and word and len(tenants[tenant]) < 10_000
            questions.append((tenant, {"text": word} if by_word else {"near": Point(lat=row[3], lon=row[4])}))
            wanted.append(min(TOP, sum(not by_word or word in words_of(other[1]) for other in tenants[tenant])))
        lost = {}
        small = [number for number, (tenant, _) in enumerate(questions) if int(tenant) >= len(sizes) // 2]
        for search in from_shared, from_own:
            found = [len(search(*question)) for question in questions]
            lost[search] = 100 - 100 * sum(found[n] for n in small) / sum(wanted[n] for n in small)
        if found != wanted:
            raise DisagreementError("keyrange answered differently from brute force")

        def mean_and_p99(search: Callable[..., list[Any]]) -> tuple[float, float]:
            times = each_time([(search, question) for question in questions])
            return statistics.fmean(times), p99(times)

        means, tails = paired(plan, partial(mean_and_p99, from_shared), partial(mean_and_p99, from_own), warm_up=False)
    yield compared(
        f"One index for {len(sizes)} tenants, lists cut at {LIST_LENGTH} ÷ keyrange's own for each: mean", means
    )
    yield compared("The same: p99", tails)
    detail = f"{lost[from_shared]:.0f}% with the shared index"
    yield Figure("Results that the smaller half of the tenants lose", lost[from_own], "%", detail)
