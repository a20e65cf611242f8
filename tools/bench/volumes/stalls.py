"""A quiet tenant's worst put while another process is busy or stopped. RocksDB lets only one process write."""

import multiprocessing
import os
import signal
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

import keyrange
from keyrange.tools.bench.plan import Plan, say
from keyrange.tools.bench.results import Figure, number

# A small log, and for some scenarios large puts, make the quiet tenant need flushes and merges of its own meanwhile.
LOG_SIZE, LARGE_PUT, PAUSE_SECONDS = 1 << 20, 50_000, 0.005
COMPACTION_ATTEMPTS = 100
SPAWN = multiprocessing.get_context("spawn")

Work = Callable[[], object]


class Puts(NamedTuple):
    """Seconds. `worst` leaves out the time spent waiting for a core, which is the machine's doing."""

    made: int
    worst: float
    worst_by_the_clock: float


def _open(path: str | Path) -> keyrange.Store:
    return keyrange.open(path, sync=False, log_size=LOG_SIZE)


def _seconds_queued() -> float:
    try:
        return int(Path("/proc/thread-self/schedstat").read_text().split()[1]) / 1e9
    except FileNotFoundError:
        return 0.0


def _keep_putting(path: str, value: bytes, parent: Connection) -> None:
    with _open(path) as store:
        table, made, worst, by_the_clock = store.tenant("quiet").table("rows"), 0, 0.0, 0.0
        parent.send("ready")
        while not made or not parent.poll(PAUSE_SECONDS):
            queued, started = _seconds_queued(), time.perf_counter()
            table.put(b"key", value)
            seconds = time.perf_counter() - started
            worst = max(worst, seconds - (_seconds_queued() - queued))
            made, by_the_clock = made + 1, max(by_the_clock, seconds)
        parent.send(Puts(made, worst, by_the_clock))


@contextmanager
def _child(target: Callable[..., None], *arguments: object) -> Iterator[int]:
    """Yields the id of a process that is killed when the block ends."""
    process = SPAWN.Process(target=target, args=arguments)
    process.start()
    try:
        assert process.pid is not None
        yield process.pid
    finally:
        process.kill()
        process.join()


def _puts_during(work: Work, path: str, size: int) -> Puts:
    ours, theirs = SPAWN.Pipe()
    with ours, _child(_keep_putting, path, bytes(size), theirs):
        # With only the child holding its end, its death ends a wait for its answer.
        theirs.close()
        ours.recv()
        work()
        ours.send("stop")
        puts: Puts = ours.recv()
        return puts


def _nothing(plan: Plan, store: keyrange.Store) -> Work:
    return lambda: time.sleep(plan.scaled(5000, least=50) / 1000)


def _merge(plan: Plan, store: keyrange.Store) -> Work:
    table = store.tenant("neighbour").table("rows")
    for half in range(2):
        table.load((b"%09d" % row, bytes(50)) for row in range(half, plan.scaled(10_000_000), 2))

    def work() -> None:
        with ThreadPoolExecutor(1) as thread:
            merging = thread.submit(store.compact)
            # Each load adds a file, so that small merges are due while the large one runs.
            while not merging.done():
                table.load([(b"key", b"value")])
            merging.result()

    return work


def _large_batches(plan: Plan, store: keyrange.Store) -> Work:
    table, value = store.tenant("neighbour").table("rows"), os.urandom(min(60 << 20, plan.scaled(60 << 20)))
    few_rows = [(b"%d" % row, value) for row in range(4)]
    many_rows = [(b"%09d" % row, bytes(100)) for row in range(min(1_000_000, plan.scaled(1_000_000)))]

    def work() -> None:
        for batch in 3 * [few_rows, many_rows]:
            table.put_many(batch)

    return work


def _load_of_many_tables(plan: Plan, store: keyrange.Store) -> Work:
    tenant, names = store.tenant("neighbour"), [str(serial) for serial in range(plan.scaled(50_000))]
    with tenant.transaction() as transaction:
        for name in names:
            transaction.table(name)
    tables = [tenant.table(name) for name in names]
    store.flush()
    return lambda: store.load((table, [(b"key", b"value")]) for table in tables)


def _stop_while_compacting(path: str) -> None:
    with _open(path) as store:
        # Another process may fold the put into one keyfile first, and then `compact` has no progress to report.
        for _ in range(COMPACTION_ATTEMPTS):
            store.tenant("neighbour").table("rows").put(b"key", b"value")
            store.compact(progress=lambda *_: os.kill(os.getpid(), signal.SIGSTOP))


def _stopped_compactor(plan: Plan, store: keyrange.Store) -> Work:
    store.tenant("neighbour").table("rows").load((b"%09d" % row, bytes(50)) for row in range(plan.scaled(1_000_000)))

    def work() -> None:
        # Killing it at the end frees a put that it has blocked, which then reports its wait.
        with _child(_stop_while_compacting, store.path) as compactor:
            state = os.waitid(os.P_PID, compactor, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
            if state is None or state.si_code != os.CLD_STOPPED:
                raise keyrange.Error("the compactor ended before it could be stopped")
            time.sleep(plan.scaled(15_000, least=50) / 1000)

    return work


def run(plan: Plan) -> Iterator[Figure]:
    for beside, prepare, size in (
        ("an idle neighbour", _nothing, LARGE_PUT),
        ("a neighbour's merge", _merge, LARGE_PUT),
        ("a neighbour's large batches", _large_batches, 1),
        ("a neighbour's load of many tables", _load_of_many_tables, 1),
        ("a stopped compactor", _stopped_compactor, LARGE_PUT),
    ):
        say(f"volumes: puts beside {beside}")
        with plan.scratch("stalls") as folder, _open(folder) as store:
            puts = _puts_during(prepare(plan, store), store.path, size)
        detail = (
            f"of {puts.made:,} unsynced {size:,}-byte puts from another process; "
            f"{number(puts.worst_by_the_clock * 1000)} ms with waits for a core"
        )
        yield Figure(f"A quiet tenant's worst put beside {beside}", puts.worst * 1000, " ms", detail)
