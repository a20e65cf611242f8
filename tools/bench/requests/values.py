"""Puts of large values into an empty store, until all of them are in its tables and on the disk."""

import random
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

from keyrange.tools.bench.engines.contender import Contender, Put
from keyrange.tools.bench.engines.leveldb import LevelDb
from keyrange.tools.bench.engines.lineup import lined_up
from keyrange.tools.bench.engines.lmdb import Lmdb
from keyrange.tools.bench.engines.rocksdb import RocksDb
from keyrange.tools.bench.plan import Plan, say
from keyrange.tools.bench.requests import SHAPE
from keyrange.tools.bench.results import OURS, Race
from keyrange.tools.bench.rounds import Contest
from keyrange.tools.bench.spread import Tally
from keyrange.tools.bench.timing import DisagreementError, collecting_new_objects, drain, once

# A value's size in words and in bytes, and the number of puts in a turn.
SIZES = ("4 KiB", 4 << 10, 30_000), ("1 MiB", 1 << 20, 200)


class LmdbWithoutMap(Lmdb):
    """Writing a large value with one call can be quicker than faulting in each of its pages."""

    name, writes_through_map = "LMDB without `writemap`", False


class RocksDbWithBlobs(RocksDb):
    """Its compactions leave the values where they are."""

    def tune(self, options: Any) -> None:
        options.set_enable_blob_files(True)
        options.set_min_blob_size(2048)


def _until_on_disk(engine: Contender, rows: list[Put]) -> tuple[float, float]:
    """Microseconds a put, by the clock and in the CPU time of all threads."""
    engine.start_empty()
    loop = engine.puts(rows)
    with collecting_new_objects():
        started = time.process_time()
        wall = once(partial(drain, loop)) + once(engine.finish)
        cpu = (time.process_time() - started) * 1e6
    checked = rows[:: len(rows) // 20 + 1]
    if list(engine.gets([(tenant, key) for tenant, key, _ in checked])) != [value for *_, value in checked]:
        raise DisagreementError(f"{engine.name} did not give back the values that were put")
    engine.close()
    return wall / len(rows), cpu / len(rows)


def _best_lmdb(tally: Tally) -> Tally:
    """Keeps the quicker of LMDB's two set-ups, under its plain name."""
    both = Lmdb.name, LmdbWithoutMap.name
    best = tally.least(but=[name for name in tally.names if name not in both])
    kept = [{name: each[name] for name in each if name == best or name not in both} for each in tally.rounds]
    return Tally([{Lmdb.name if name == best else name: value for name, value in each.items()} for each in kept])


def run(plan: Plan) -> Iterator[Race]:
    chance = random.Random(0)
    for title, size, count in SIZES:
        say(f"requests: puts of {title}")
        values = [chance.randbytes(size) for _ in range(min(16, plan.scaled(count)))]
        rows = [(0, chance.randbytes(16), chance.choice(values)) for _ in range(plan.scaled(count))]
        with lined_up(plan, SHAPE, [Lmdb, LmdbWithoutMap, RocksDbWithBlobs, LevelDb]) as lineup:
            turns = {engine.name: partial(_until_on_disk, engine, rows) for engine in lineup.engines}
            # The first turn of a run pays for pages that the system has never handed out.
            turns[OURS]()
            wall, cpu = Contest(plan, turns, sidelining=True).play()
        yield Race.of(f"Put of {title} until on disk", SHAPE, _best_lmdb(wall))
        yield Race.of(f"Put of {title} until on disk, CPU time", SHAPE, _best_lmdb(cpu))
