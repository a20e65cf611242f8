"""keyrange, diskcache and Redis as caches, each with the loops that its own user would write."""

import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import keyrange
from keyrange.tools.bench.datasets import Pair
from keyrange.tools.bench.engines.peer import CACHE
from keyrange.tools.bench.engines.redis import RedisServer, has_redis
from keyrange.tools.bench.plan import Plan
from keyrange.tools.bench.results import OURS, Figure, Race, Result, compared, missing
from keyrange.tools.bench.spread import Tally
from keyrange.tools.bench.timing import (
    DisagreementError,
    Loop,
    collecting_new_objects,
    is_keyrange_busy,
    once,
    wait_while,
)

# The title of the table that these races are shown in.
SHAPE = "caches"
# A ttl that no run outlasts.
HOUR = 3600
# A table of keyrange's without any row takes at most this many bytes.
EMPTY_TABLE_BYTES = 256
# Redis looks for expired keys ten times a second. It is asked this often, in seconds, whether it has done.
REDIS_POLL_SECONDS, REDIS_PATIENCE_SECONDS = 0.02, 120

# A key with bytes, or with a counter's number.
Row = tuple[bytes, bytes | int]


class Rival(ABC):
    """Every row that it puts expires after `ttl` seconds, or never. With `counters`, its values are numbers."""

    name: str

    def __init__(self, folder: Path, ttl: float | None, counters: bool) -> None:
        folder.mkdir(parents=True)
        self.folder, self.ttl, self.counters = folder, ttl, counters
        self.open()

    def cpu_seconds(self) -> float:
        """Of whatever does the engine's background work."""
        return time.process_time()

    def catch_up(self) -> None:  # noqa: B027
        """Ends a turn of writes, with the clock still running."""

    def reclaim(self) -> None:  # noqa: B027
        """Does now what the engine would do about overwritten rows once it is idle."""

    def sync(self) -> None:  # noqa: B027
        """Leaves the system no dirty pages to write back in another's turn."""

    def tend(self) -> None:  # noqa: B027
        """What the application must call now and then for expired rows to be deleted."""

    @abstractmethod
    def open(self) -> None: ...
    @abstractmethod
    def close(self) -> None: ...
    @abstractmethod
    def puts(self, rows: Sequence[Row]) -> Loop: ...
    @abstractmethod
    def gets(self, keys: Sequence[bytes]) -> Loop: ...
    @abstractmethod
    def increments(self, keys: Sequence[bytes]) -> Loop: ...
    @abstractmethod
    def delete_expired(self) -> float:
        """Returns the seconds of work that this took. It is called when all rows have expired."""

    @abstractmethod
    def holds_rows(self) -> bool:
        """Expired rows count until they have been deleted."""


class KeyrangeCache(Rival):
    name = OURS

    def open(self) -> None:
        self.store = keyrange.open(self.folder, sync=False)
        tenant = self.store.tenant("one")
        self.table: keyrange.Table[bytes, Any] = (
            tenant.table("rows", values="msgpack", ttl=self.ttl)
            if self.counters
            else tenant.table("rows", ttl=self.ttl)
        )

    def close(self) -> None:
        self.store.close()

    def catch_up(self) -> None:
        self.store.flush()
        wait_while(is_keyrange_busy)

    def reclaim(self) -> None:
        self.store.reclaim()

    def puts(self, rows: Sequence[Row]) -> Loop:
        table = self.table
        for key, value in rows:
            table.put(key, value)
            yield None

    def gets(self, keys: Sequence[bytes]) -> Loop:
        table = self.table
        return (table.get(key) for key in keys)

    def increments(self, keys: Sequence[bytes]) -> Loop:
        table = self.table
        return (table.increment(key) for key in keys)

    def delete_expired(self) -> float:
        return (once(self.reclaim) + once(self.catch_up)) / 1e6

    def holds_rows(self) -> bool:
        return sum(extent.length for extent in self.table.extents()) > EMPTY_TABLE_BYTES


class DiskCache(Rival):
    """It keeps its WAL, never syncs, has room for all rows in memory, and neither evicts nor culls in a put."""

    name = "diskcache"

    def open(self) -> None:
        import diskcache

        self._cache = diskcache.Cache(
            str(self.folder),
            eviction_policy="none",
            cull_limit=0,
            sqlite_synchronous=0,
            sqlite_mmap_size=CACHE,
            sqlite_cache_size=CACHE // 4096,
        )
        # They stay open as long as the cache, since closing a descriptor of a file drops SQLite's locks on it.
        self._files = [path.open("rb") for path in self.folder.iterdir()]

    def close(self) -> None:
        self._cache.close()
        for file in self._files:
            file.close()

    def sync(self) -> None:
        for file in self._files:
            os.fsync(file.fileno())

    def tend(self) -> None:
        self._cache.expire()

    def puts(self, rows: Sequence[Row]) -> Loop:
        cache, ttl = self._cache, self.ttl
        return (cache.set(key, value, ttl) for key, value in rows)

    def gets(self, keys: Sequence[bytes]) -> Loop:
        cache = self._cache
        return (cache.get(key) for key in keys)

    def increments(self, keys: Sequence[bytes]) -> Loop:
        cache = self._cache
        return (cache.incr(key) for key in keys)

    def delete_expired(self) -> float:
        return once(self.tend) / 1e6

    def holds_rows(self) -> bool:
        return len(self._cache) > 0


class RedisCache(Rival):
    """It has no append-only file and takes no snapshots, which is quicker than the others' durability would be."""

    name = "Redis"

    def open(self) -> None:
        self._server = RedisServer(self.folder)
        self._shares_core = self._server.is_quicker_on_one_core()

    def _placed(self, loop: Loop) -> Loop:
        with self._server.on_one_core() if self._shares_core else nullcontext():
            yield from loop

    def close(self) -> None:
        self._server.close()

    def cpu_seconds(self) -> float:
        used = self._server.client.info("cpu")
        return float(used["used_cpu_user"] + used["used_cpu_sys"])

    def puts(self, rows: Sequence[Row]) -> Loop:
        call = self._server.call
        if self.ttl is None:
            return self._placed(call(b"SET", key, value) for key, value in rows)
        milliseconds = b"%d" % round(self.ttl * 1000)
        return self._placed(call(b"SET", key, value, b"PX", milliseconds) for key, value in rows)

    def gets(self, keys: Sequence[bytes]) -> Loop:
        call = self._server.call
        return self._placed(call(b"GET", key) for key in keys)

    def increments(self, keys: Sequence[bytes]) -> Loop:
        call = self._server.call
        return self._placed(call(b"INCR", key) for key in keys)

    def delete_expired(self) -> float:
        """The server cannot be hurried, so its pauses are left out."""
        before, deadline = self.cpu_seconds(), time.monotonic() + REDIS_PATIENCE_SECONDS
        while self.holds_rows() and time.monotonic() < deadline:
            time.sleep(REDIS_POLL_SECONDS)
        return self.cpu_seconds() - before

    def holds_rows(self) -> bool:
        return bool(self._server.call(b"DBSIZE"))


def installed_rivals() -> list[type[Rival]]:
    return [KeyrangeCache, *([DiskCache] if find_spec("diskcache") else []), *([RedisCache] if has_redis() else [])]


def missing_rivals() -> Iterator[Figure]:
    if DiskCache not in installed_rivals():
        yield missing(DiskCache.name, 'it needs pip install ".[bench]"')
    if RedisCache not in installed_rivals():
        yield missing(RedisCache.name, 'it needs redis-server, and pip install ".[bench]"')
    elif not find_spec("hiredis"):
        yield missing("hiredis", 'Redis is slower without it: pip install ".[bench]"')


@contextmanager
def opened(
    plan: Plan, kinds: Sequence[type[Rival]], ttl: float | None, *, counters: bool = False
) -> Iterator[list[Rival]]:
    with plan.scratch("caches") as path, ExitStack() as stack:
        yield [stack.enter_context(closing(kind(path / kind.name, ttl, counters))) for kind in kinds]


def require_answers(name: str, work: str, answers: object, expected: object) -> None:
    if answers != expected:
        raise DisagreementError(f"{work}: {name} gave wrong answers")


def require_rows(rival: Rival, work: str, rows: Sequence[Pair]) -> None:
    require_answers(rival.name, work, list(rival.gets([key for key, _ in rows])), [value for _, value in rows])


def timed(rival: Rival, loop: Loop, *deferred: Callable[[], None]) -> tuple[float, list[Any]]:
    """Microseconds a step, with its share of the `deferred` calls, and the answers."""
    answers: list[Any] = []
    # In case keyrange has started some work of its own accord since its last turn.
    wait_while(is_keyrange_busy)
    with collecting_new_objects():
        microseconds = once(lambda: answers.extend(loop)) + sum(map(once, deferred))
    if deferred:
        rival.sync()
    return microseconds / max(1, len(answers)), answers


def against_each(work: str, tally: Tally) -> Iterator[Result]:
    """The race, whose ratio is to the faster peer, and the ratio to each."""
    yield Race.of(work, SHAPE, tally)
    for peer in tally.names:
        if peer != OURS:
            yield compared(f"{work}: {peer} ÷ {OURS}", tally, one=peer, other=OURS)
