"""The thread that digests a node's shards, on a small share of a processor."""

import threading
import time
from collections import deque
from collections.abc import Iterator

from keyrange.instance.background import logger

# The share of a processor; and the seconds of work that may be saved up, so that small shards are done at once.
SHARE, BURST_SECONDS = 0.05, 1.0


class Digester:
    """Gives its tasks a step each in turn, so that a large shard does not hold up a small one."""

    def __init__(self) -> None:
        self._tasks: deque[Iterator[None]] = deque()
        self._added, self._stopping = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._work, name="keyrange digests", daemon=True)
        self._thread.start()

    def add(self, steps: Iterator[None]) -> None:
        self._tasks.append(steps)
        self._added.set()

    def _work(self) -> None:
        saved, counted_at = BURST_SECONDS, time.monotonic()
        while not self._stopping.is_set():
            if not self._tasks:
                self._added.wait()
                self._added.clear()
                continue
            started = time.thread_time()
            self._step()
            then, counted_at = counted_at, time.monotonic()
            saved = min(BURST_SECONDS, saved + SHARE * (counted_at - then)) - (time.thread_time() - started)
            if saved < 0:
                self._stopping.wait(-saved / SHARE)

    def _step(self) -> None:
        steps = self._tasks.popleft()
        try:
            next(steps)
        except StopIteration:
            return
        except Exception:
            logger().exception("a digest has failed")
            return
        self._tasks.append(steps)

    def close(self) -> None:
        self._stopping.set()
        self._added.set()
        self._thread.join()
        self._tasks.clear()
