"""The key-value races: the same operations on every engine, in turns, with their answers compared."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from keyrange.tools.bench.datasets import Address, Dataset, Pair
from keyrange.tools.bench.engines import prefixing
from keyrange.tools.bench.engines.contender import Batch, Contender, Put, Step
from keyrange.tools.bench.engines.lineup import Lineup, Workload, lined_up, missing_peers
from keyrange.tools.bench.plan import Plan, say
from keyrange.tools.bench.results import OURS, Figure, Race, Result
from keyrange.tools.bench.rounds import Contest, play_together
from keyrange.tools.bench.timing import Loop, drain, once

SCAN, FIRST_GETS = 100, 20_000


def run(plan: Plan) -> Iterator[Result]:
    yield from missing_peers()
    for shape in plan.shapes:
        data = Dataset(shape, plan.rows, plan.tenants)
        with lined_up(plan, f"{shape} keys") as lineup:
            yield from _loads(lineup, data)
            lineup.compact()
            yield _size(lineup, data)
            if "reads" in plan.parts:
                yield from _compacted_reads(lineup, data)
            if "changes" in plan.parts:
                yield from _changes(lineup, data)


def _loading(lineup: Lineup, tenants: Sequence[Sequence[Pair]], *, in_order: bool) -> Contest:
    prefixed = prefixing.rows_of(tenants)

    def turn(engine: Contender, load: Callable[[], None]) -> float:
        engine.start_empty()
        microseconds = once(load) + once(engine.catch_up)
        engine.rest()
        return microseconds / len(prefixed)

    turns = {
        engine.name: partial(turn, engine, engine.loader(tenants, prefixed, in_order=in_order))
        for engine in lineup.engines
    }
    # The first load of a run pays for memory that the system and the allocator have never handed out.
    turns[OURS]()
    return Contest(lineup.plan.with_few_rounds(), turns, sidelining=True)


def _loads(lineup: Lineup, data: Dataset) -> Iterator[Race]:
    """The sorted load is made whatever the parts, since the other races start from it."""
    say(f"{lineup.shape}: loads")
    with lined_up(lineup.plan, lineup.shape, folder="unsorted") as others:
        contests = {"Load, sorted, a row": _loading(lineup, data.in_order, in_order=True)}
        if "loads" in lineup.plan.parts:
            contests["Load, unsorted, a row"] = _loading(others, data.tenants, in_order=False)
        play_together(*contests.values())
    for work, contest in contests.items():
        yield Race.of(work, lineup.shape, contest.tallies[0])


def _size(lineup: Lineup, data: Dataset) -> Figure:
    sizes = {engine.name: engine.disk_bytes() / data.raw_bytes for engine in lineup.engines}
    peers = ", ".join(f"{name} {ratio:.2f}×" for name, ratio in sizes.items() if name != OURS)
    return Figure(f"Size on disk ÷ raw bytes, {lineup.shape}", sizes[OURS], "×", peers)


def _gets_and_scans(plan: Plan, data: Dataset, when: str = "") -> list[Workload]:
    scans = plan.scaled(4000)
    below, above = partial(data.any_rows, margin=-SCAN), partial(data.any_rows, margin=SCAN)
    return [
        Workload(f"Random get{when}", plan.scaled(100_000), data.any_rows, lambda engine, rows: engine.gets(rows)),
        Workload(f"Scan of {SCAN}, up{when}", scans, above, lambda engine, rows: engine.scans_up(rows, SCAN)),
        Workload(f"Scan of {SCAN}, down{when}", scans, below, lambda engine, rows: engine.scans_down(rows, SCAN)),
    ]


def _full_scan(lineup: Lineup, data: Dataset) -> Race:
    def walk(engine: Contender) -> float:
        runs = engine.everything()

        def visit() -> None:
            for _, rows in runs:
                for _key, _value in rows:
                    pass

        microseconds = once(visit)
        engine.rest()
        return microseconds / data.rows

    turns = {engine.name: partial(walk, engine) for engine in lineup.engines}
    return Race.of("Full scan, a row", lineup.shape, Contest(lineup.plan, turns, sidelining=True).play()[0])


def _compacted_reads(lineup: Lineup, data: Dataset) -> Iterator[Race]:
    plan = lineup.plan

    def gets_after_opening(engine: Contender, rows: list[Address]) -> Loop:
        engine.reopen()
        return engine.gets(rows)

    def groups(count: int) -> list[tuple[int, list[bytes]]]:
        chosen = ((tenant, data.chance.choices(data.tenants[tenant], k=100)) for tenant, _ in data.any_rows(count))
        return [(tenant, [key for key, _ in pairs]) for tenant, pairs in chosen]

    count = plan.scaled(FIRST_GETS)
    first = Workload(f"The first {count:,} gets after opening", count, data.any_rows, gets_after_opening)
    # A shorter trial would be colder than the turns, and so tell nothing about them.
    yield lineup.race(first, lineup.trial(first, whole=True))
    lineup.compare_contents()
    yield _full_scan(lineup, data)
    yield from map(lineup.race, _gets_and_scans(plan, data))
    yield lineup.race(
        Workload("get_many of 100", plan.scaled(1000), groups, lambda engine, keys: engine.gets_of_many(keys))
    )


def _mixes(plan: Plan, data: Dataset) -> list[Workload]:
    chance = data.chance

    def reads_and_updates(share: float, count: int) -> list[Step]:
        rows = data.popular_rows(count)
        return [(tenant, key, data.value() if chance.random() < share else None, 0) for tenant, key in rows]

    def scans_and_inserts(count: int) -> list[Step]:
        return [
            (tenant, data.new_key(), data.value(), 0)
            if chance.random() < 0.05
            else (tenant, key, None, chance.randint(1, SCAN))
            for tenant, key in data.popular_rows(count, margin=SCAN)
        ]

    mix = partial(Workload, loop=lambda engine, steps: engine.mix(steps), writes=True, compacts=True)
    return [
        mix("YCSB A", plan.scaled(200_000), partial(reads_and_updates, 0.5)),
        mix("YCSB B", plan.scaled(500_000), partial(reads_and_updates, 0.05)),
        mix("YCSB E", plan.scaled(60_000), scans_and_inserts),
    ]


def _puts(name: str, count: int, data: Dataset) -> Workload:
    def new_rows(count: int) -> list[Put]:
        return [(tenant, data.new_key(), data.value()) for tenant, _ in data.any_rows(count)]

    return Workload(name, count, new_rows, lambda engine, rows: engine.puts(rows), writes=True, answers=False)


def _batches(count: int, data: Dataset) -> Workload:
    def new_batches(count: int) -> list[Batch]:
        return [(tenant, [(data.new_key(), data.value()) for _ in range(1000)]) for tenant, _ in data.any_rows(count)]

    name = "put_many of 1,000"
    return Workload(name, count, new_batches, lambda engine, rows: engine.batches(rows), writes=True, answers=False)


def _reads_after_writes(lineup: Lineup, data: Dataset) -> Iterator[Race]:
    """A fifth as many rows as were loaded, half of them new, and no flush: keyrange is left with segments and a log."""
    batches: list[Batch] = []
    for tenant, _ in data.any_rows(data.rows // 500):
        old = [key for key, _ in data.chance.sample(data.tenants[tenant], 50)]
        batches.append((tenant, [(key, data.value()) for key in (*old, *(data.new_key() for _ in old))]))
    for engine in lineup.engines:
        drain(engine.batches(batches))
        engine.hold_still()
    lineup.compare_contents()
    yield from map(lineup.race, _gets_and_scans(lineup.plan, data, ", after writes"))
    lineup.ours.reopen()
    lineup.ours.compact()


def _changes(lineup: Lineup, data: Dataset) -> Iterator[Race]:
    plan = lineup.plan
    lineup.compare_contents()
    # A round of either kind of put fills about one of keyrange's logs.
    workloads = [
        *_mixes(plan, data),
        _puts("Put, unsynced", plan.scaled(180_000), data),
        _batches(plan.scaled(280), data),
    ]
    # Whatever compares answers comes first, while all engines still have the same rows.
    trials = [lineup.trial(workload) for workload in workloads]
    yield from _reads_after_writes(lineup, data)
    yield from map(lineup.race, workloads, trials)
    for engine in lineup.engines:
        engine.reopen(sync=True)
    lineup.rest()
    yield lineup.race(_puts("Put, synced", plan.scaled(1500), data))
