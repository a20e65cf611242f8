"""The key-value races: the same operations on every engine, in turns, with their answers compared."""

import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from importlib.util import find_spec
from typing import Any

from xxhash import xxh3_64

from keyrange.tools.bench.contender import Call, Contender, Keyrange
from keyrange.tools.bench.datasets import Dataset, Pair
from keyrange.tools.bench.peers import PEERS
from keyrange.tools.bench.plan import Plan, say
from keyrange.tools.bench.results import OURS, Figure, Race, Result, missing
from keyrange.tools.bench.timing import DisagreementError, each_time, mean_time, p99

# The name of a Contender's method, and its arguments.
Operation = tuple[Any, ...]


def run(plan: Plan) -> Iterator[Result]:
    peers = [peer for peer in PEERS if find_spec(peer.module)]
    for peer in set(PEERS) - set(peers):
        yield missing(peer.name, f'it needs {peer.module}: pip install ".[bench]"')
    for shape in plan.shapes:
        with plan.scratch(shape) as folder:
            engines = [Keyrange(folder / OURS), *(peer(folder / peer.name) for peer in peers)]
            yield from Races(plan, Dataset(shape, plan.rows, plan.tenants), engines).run()


def _walk(parts: Iterable[Iterable[Pair]]) -> None:
    for rows in parts:
        for _key, _value in rows:
            pass


def _require_agreement(work: str, answers: dict[str, Any]) -> None:
    if differing := [name for name, answer in answers.items() if answer != answers[OURS]]:
        raise DisagreementError(f"{work}: {', '.join(differing)} answered differently from {OURS}")


class Races:
    def __init__(self, plan: Plan, data: Dataset, engines: Sequence[Contender]) -> None:
        self._plan, self._data, self._engines = plan, data, engines
        self._shape = f"{data.shape} keys"

    def run(self) -> Iterator[Result]:
        yield self._load("Load, unsorted, a row", self._data.tenants, in_order=False)
        yield self._load("Load, sorted, a row", [sorted(pairs) for pairs in self._data.tenants], in_order=True)
        try:
            for engine in self._engines:
                engine.open(sync=False)
                engine.compact()
            yield self._size()
            yield from self._reads()
            for engine in self._engines:
                engine.expect_writes()
            yield from self._mixes()
            yield from self._writes()
            self._compare_contents()
        finally:
            for engine in self._engines:
                engine.close()

    def _load(self, work: str, tenants: Sequence[Sequence[Pair]], *, in_order: bool) -> Race:
        say(f"{self._shape}: {work}")
        times: dict[str, list[float]] = {engine.name: [] for engine in self._engines}
        for _ in range(min(self._plan.rounds, 3)):
            for engine in self._engines:
                engine.start_empty()
                times[engine.name].append(mean_time([engine.load(tenants, in_order=in_order)]) / self._data.rows)
                engine.close()
        return Race(work, self._shape, {name: statistics.median(each) for name, each in times.items()}, {}, 1.5)

    def _size(self) -> Figure:
        sizes = {engine.name: engine.disk_bytes() / self._data.raw_bytes for engine in self._engines}
        peers = ", ".join(f"{name} {ratio:.2f}×" for name, ratio in sizes.items() if name != OURS)
        return Figure(f"Size on disk ÷ raw bytes, {self._shape}", sizes[OURS], "×", peers, at_most=1.15)

    def _reads(self) -> Iterator[Race]:
        data, scaled = self._data, self._plan.scaled

        def get_many() -> Operation:
            tenant, _ = data.any_row()
            return "get_many", tenant, [key for key, _ in data.chance.choices(data.tenants[tenant], k=100)]

        # This also brings every engine's caches to their steady state.
        self._compare_contents()
        times = [
            [mean_time([(_walk, (engine.everything(),))]) / data.rows for engine in self._engines]
            for _ in range(self._plan.rounds)
        ]
        medians = map(statistics.median, zip(*times, strict=True))
        names = [engine.name for engine in self._engines]
        yield Race("Full scan, a row", self._shape, dict(zip(names, medians, strict=True)), {}, 2)
        yield self._repeat("Random get", 1.5, scaled(100_000), lambda: ("get", *data.any_row()))
        yield self._repeat("get_many of 100", 2.5, scaled(1000), get_many)
        yield self._repeat("Scan of 100, up", 2, scaled(4000), lambda: ("scan", *data.any_row(), 100, False))
        yield self._repeat("Scan of 100, down", 2, scaled(4000), lambda: ("scan", *data.any_row(), 100, True))

    def _mixes(self) -> Iterator[Race]:
        data, scaled = self._data, self._plan.scaled

        def reads_and_updates(count: int, share: float) -> list[Operation]:
            return [
                ("put", *row, data.value()) if data.chance.random() < share else ("get", *row)
                for row in data.popular_rows(count)
            ]

        def scans_and_inserts(count: int) -> list[Operation]:
            return [
                ("put", tenant, data.new_key(), data.value())
                if data.chance.random() < 0.05
                else ("scan", tenant, key, data.chance.randint(1, 100), False)
                for tenant, key in data.popular_rows(count)
            ]

        yield self._race("YCSB A", 1.2, lambda: reads_and_updates(scaled(200_000), 0.5), compacting=True)
        yield self._race("YCSB B", 1.2, lambda: reads_and_updates(scaled(500_000), 0.05), compacting=True)
        yield self._race("YCSB E", 1.2, lambda: scans_and_inserts(scaled(60_000)), compacting=True)

    def _writes(self) -> Iterator[Race]:
        data, scaled = self._data, self._plan.scaled

        def put() -> Operation:
            return "put", data.any_row()[0], data.new_key(), data.value()

        def put_many() -> Operation:
            return "put_many", data.any_row()[0], [(data.new_key(), data.value()) for _ in range(1000)]

        # Each round fills about a log, so that flushing is part of what is timed.
        yield self._repeat("Put, unsynced", 1, scaled(180_000), put)
        yield self._repeat("put_many of 1,000", 1.5, scaled(280), put_many)
        for engine in self._engines:
            engine.reopen(sync=True)
        yield self._repeat("Put, synced", 1, scaled(1500), put)

    def _repeat(self, work: str, target: float, count: int, operation: Callable[[], Operation]) -> Race:
        return self._race(work, target, lambda: [operation() for _ in range(count)])

    def _race(
        self, work: str, target: float, make_round: Callable[[], list[Operation]], *, compacting: bool = False
    ) -> Race:
        """A round whose answers are compared, then the rounds for the median, then one timed call by call."""
        say(f"{self._shape}: {work}")

        def play(operations: list[Operation], measure: Callable[[list[Call], Contender], Any]) -> dict[str, Any]:
            outcomes = {}
            for engine in self._engines:
                calls = [getattr(engine, method)(*arguments) for method, *arguments in operations]
                with engine.compacting() if compacting else nullcontext():
                    outcomes[engine.name] = measure(calls, engine)
                engine.rest()
            return outcomes

        checked = make_round()[:5000]
        _require_agreement(work, play(checked, lambda calls, engine: _answers(checked, calls, engine)))
        rounds = [play(make_round(), lambda calls, _: mean_time(calls)) for _ in range(self._plan.rounds)]
        medians = {name: statistics.median(times[name] for times in rounds) for name in rounds[0]}
        return Race(work, self._shape, medians, play(make_round(), lambda calls, _: p99(each_time(calls))), target)

    def _compare_contents(self) -> None:
        digests = {}
        for engine in self._engines:
            digest = xxh3_64()
            for rows in engine.everything():
                for key, value in rows:
                    digest.update(engine.plain_key(key) + value)
            digests[engine.name] = digest.digest()
        _require_agreement("all rows", digests)


def _answers(operations: list[Operation], calls: list[Call], engine: Contender) -> list[Any]:
    answers = []
    for (method, *_), (function, arguments) in zip(operations, calls, strict=True):
        answer = function(*arguments)
        if method == "scan":
            answers.append([(engine.plain_key(key), value) for key, value in answer])
        elif method.startswith("get"):
            answers.append(answer)
    return answers
