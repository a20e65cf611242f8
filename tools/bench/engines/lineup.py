"""Several engines with the same rows, and races between them with their answers compared."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext
from functools import partial
from importlib.util import find_spec
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from xxhash import xxh3_64

from keyrange.tools.bench.datasets import Pair
from keyrange.tools.bench.engines import prefixing
from keyrange.tools.bench.engines.contender import Contender
from keyrange.tools.bench.engines.leveldb import LevelDb
from keyrange.tools.bench.engines.lmdb import Lmdb
from keyrange.tools.bench.engines.ours import Keyrange
from keyrange.tools.bench.engines.peer import Peer
from keyrange.tools.bench.engines.rocksdb import RocksDb
from keyrange.tools.bench.engines.sqlite import Sqlite
from keyrange.tools.bench.plan import Plan, say
from keyrange.tools.bench.results import OURS, Figure, Race, missing
from keyrange.tools.bench.rounds import Contest
from keyrange.tools.bench.timing import DisagreementError, Loop, collecting_new_objects, drain, each_step, once, p99

PEERS: tuple[type[Peer], ...] = (Lmdb, RocksDb, LevelDb, Sqlite)
# A trial has this fraction of a round's operations, and at most so many have their answers compared.
TRIAL_FRACTION, MOST_CHECKED = 10, 5000

Outcome = TypeVar("Outcome")


class Workload(NamedTuple):
    """`draw` makes the inputs of so many operations, and `loop` prepares an engine's loop over them."""

    name: str
    operations: int
    draw: Callable[[int], Any]
    loop: Callable[[Contender, Any], Loop]
    writes: bool = False
    # Whether the writes overwrite so much that an idle keyrange would reclaim it, in another's turn.
    churns: bool = False
    # Whether keyrange is made to run a full compaction in each turn.
    compacts: bool = False
    # False if the loop's steps are not single operations, which leaves it without a p99.
    stepwise: bool = True
    # False if the loop's steps yield nothing that can be compared.
    answers: bool = True


def missing_peers() -> Iterator[Figure]:
    for peer in PEERS:
        if not find_spec(peer.module):
            yield missing(peer.name, f'it needs {peer.module}: pip install ".[bench]"')


def require_agreement(work: str, answers: Mapping[str, Any]) -> None:
    if differing := [name for name, answer in answers.items() if answer != answers[OURS]]:
        raise DisagreementError(f"{work}: {', '.join(differing)} answered differently from {OURS}")


def _digest(runs: Iterable[tuple[bytes, Iterable[Pair]]]) -> bytes:
    digest = xxh3_64()
    for prefix, pairs in runs:
        rows = map(b"".join, pairs)
        while some := list(islice(rows, 1000)):
            digest.update(prefix + prefix.join(some))
    return digest.digest()


class Lineup:
    def __init__(self, plan: Plan, shape: str, engines: Sequence[Contender]) -> None:
        self.plan, self.shape, self.engines = plan, shape, engines
        self.ours = next(engine for engine in engines if isinstance(engine, Keyrange))

    def rest(self) -> None:
        for engine in self.engines:
            engine.sync()
            engine.rest()

    def load(self, in_order: Sequence[Sequence[Pair]]) -> None:
        """Leaves every engine compacted, with these rows for each tenant."""
        prefixed = prefixing.rows_of(in_order)
        for engine in self.engines:
            engine.loader(in_order, prefixed, in_order=True)()
        self.compact()

    def compact(self) -> None:
        for engine in self.engines:
            engine.reopen()
            engine.compact()
        self.rest()

    def compare_contents(self) -> None:
        """This also brings every engine's caches to their steady state."""
        require_agreement("all rows", {engine.name: _digest(engine.everything()) for engine in self.engines})
        self.rest()

    def _turn(self, engine: Contender, workload: Workload, inputs: Any, measure: Callable[[Loop], Outcome]) -> Outcome:
        loop = workload.loop(engine, inputs)
        if workload.writes:
            engine.expect_writes()
        # In case keyrange has started some work of its own accord since its last turn.
        self.ours.rest()
        with collecting_new_objects():
            outcome = measure(loop)
        if workload.writes:
            engine.catch_up()
            engine.sync()
        engine.rest()
        return outcome

    def trial(self, workload: Workload, *, whole: bool = False) -> dict[str, float]:
        """Compares answers, and then times a short round of calls alone. All engines take part, so they stay alike."""
        count = workload.operations if whole else max(1, workload.operations // TRIAL_FRACTION)
        inputs = workload.draw(min(count, MOST_CHECKED))
        answers = {
            engine.name: list(map(engine.plain, self._turn(engine, workload, inputs, list))) for engine in self.engines
        }
        if workload.answers:
            require_agreement(workload.name, answers)
        inputs = workload.draw(count)
        return {
            engine.name: self._turn(engine, workload, inputs, lambda loop: once(partial(drain, loop))) / count
            for engine in self.engines
        }

    def race(self, workload: Workload, trial: Mapping[str, float] | None = None) -> Race:
        """After a race of writes the engines may differ, since peers that were far behind have missed rounds."""
        say(f"{self.shape}: {workload.name}")
        trial = trial or self.trial(workload)
        if workload.writes:
            # No engine is to pay in this race for writes that were made before it.
            for engine in self.engines:
                engine.finish()
        inputs: Any = None

        def draw() -> None:
            nonlocal inputs
            inputs = workload.draw(workload.operations)

        def timed(engine: Contender) -> float:
            microseconds = self._turn(engine, workload, inputs, lambda loop: once(lambda: _run(engine, workload, loop)))
            return microseconds / workload.operations

        turns = {engine.name: partial(timed, engine) for engine in self.engines}
        contest = Contest(self.plan, turns, totals=workload.writes, before_round=draw, sidelining=True, trial=trial)
        (tally,) = contest.play()
        entrants = [engine for engine in self.engines if engine.name in contest.entrants()]
        if workload.writes:
            # A flush in every turn would make a peer compact far more often than its buffers call for.
            for engine in self.engines:
                if engine is not self.ours and (rounds := len(tally.of(engine.name))):
                    tally.add_to_each(engine.name, once(engine.flush) / (rounds * workload.operations))
                    engine.rest()
        race = Race.of(workload.name, self.shape, tally, trial)
        if not workload.stepwise:
            return race
        draw()
        tails = {each.name: self._turn(each, workload, inputs, partial(_tail, each, workload)) for each in entrants}
        return race._replace(p99s=tails)


def _run(engine: Contender, workload: Workload, loop: Loop) -> None:
    with engine.compacting() if workload.compacts else nullcontext():
        drain(loop)
    if workload.churns:
        engine.reclaim()
    if workload.writes:
        engine.catch_up()


def _tail(engine: Contender, workload: Workload, loop: Loop) -> float:
    with engine.compacting() if workload.compacts else nullcontext():
        times = each_step(loop)
    if workload.churns:
        engine.reclaim()
    return p99(times)


@contextmanager
def lined_up(
    plan: Plan,
    shape: str,
    peers: Iterable[type[Peer]] = PEERS,
    *,
    folder: str = "engines",
    ours: type[Keyrange] = Keyrange,
) -> Iterator[Lineup]:
    """keyrange and those of the peers that are installed, each open and empty."""
    with plan.scratch(folder) as path, ExitStack() as opened:
        kinds: list[type[Contender]] = [ours, *(peer for peer in peers if find_spec(peer.module))]
        engines = [opened.enter_context(closing(kind(path / kind.name))) for kind in kinds]
        for engine in engines:
            engine.start_empty()
        yield Lineup(plan, shape, engines)
