"""An event loop on a thread of its own, for callers that block.

A signal handler can raise in a caller, or call again, between any two lines. So the two threads share no lock that
Python code takes, as they would through a concurrent Future: an outcome is handed over in a compiled queue.
"""

import asyncio
import queue
import sys
import threading
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from keyrange.errors import ClosedError, UnavailableError
from keyrange.host.interrupts import Uninterrupted
from keyrange.host.patience import reentered
from keyrange.host.threads import rest

Result = TypeVar("Result")
Work = Coroutine[Any, Any, Result]

CLOSED_CHECK_SECONDS, STOPPING_SECONDS = 0.1, 5


class LoopThread:
    def __init__(self) -> None:
        self._loop, self._stopping = asyncio.new_event_loop(), False
        self._thread = threading.Thread(target=self._serve, name="keyrange link", daemon=True)
        with Uninterrupted():
            self._thread.start()

    def _serve(self) -> None:
        try:
            while True:
                # Another thread may take all the memory for a moment, and nothing would start the loop again.
                with suppress(MemoryError):
                    return self._loop.run_forever()
        finally:
            self._loop.close()

    def _is_held_up_by_caller(self) -> bool:
        """Whether the loop cannot run until the caller returns, so that waiting for it would deadlock.

        A garbage collection can run the application's finalizers on the loop's own thread. And under gevent that thread
        is a greenlet, which cannot run while a signal handler has the hub.
        """
        if threading.get_ident() == self._thread.ident:
            return True
        monkey = sys.modules.get("gevent.monkey")
        if monkey is None or not monkey.is_module_patched("threading"):
            return False
        return isinstance(sys.modules["gevent"].getcurrent(), sys.modules["gevent.hub"].Hub)

    def soon(self, callback: Callable[[], object]) -> None:
        try:
            self._loop.call_soon_threadsafe(callback)
        except RuntimeError:
            if not self._loop.is_closed():
                raise

    def spawn(self, work: Callable[[], Work[object]]) -> None:
        """Starts `work` without waiting for it, and ignores its outcome."""
        self.soon(lambda: self._start(work, lambda _: None))

    def _start(
        self, work: Callable[[], Work[Result]], ended: Callable[["asyncio.Task[Result]"], None]
    ) -> "asyncio.Task[Result] | None":
        async def perform() -> Result:
            return await work()

        if self._stopping:
            return None
        task = self._loop.create_task(perform())
        # Asking for the exception keeps asyncio from logging it when nobody waits.
        task.add_done_callback(lambda _: task.cancelled() or task.exception())
        task.add_done_callback(ended)
        return task

    def run(self, work: Callable[[], Work[Result]]) -> Result:
        """Runs `work` on the loop and returns its result. The work is cancelled if the wait for it is interrupted."""
        if self._is_held_up_by_caller() and not self._stopping:
            raise reentered("the connection to NATS")
        ended: queue.SimpleQueue[asyncio.Task[Result]] = queue.SimpleQueue()
        started: list[asyncio.Task[Result] | None] = []
        try:
            self.soon(lambda: started.append(self._start(work, ended.put)))
            while not (self._stopping and ended.empty()):
                if self._loop.is_closed() and not self._stopping:
                    raise UnavailableError(
                        "the connection's event loop could not run; under gevent a process can have only one "
                        "event loop, and so one connected store, at a time"
                    )
                with suppress(queue.Empty):
                    if (task := ended.get(timeout=CLOSED_CHECK_SECONDS)).cancelled():
                        break
                    return task.result()
        finally:
            if not (started and started[0] and started[0].done()):
                self.soon(lambda: [each.cancel() for each in started if each])
        raise ClosedError("the store is closed")

    def stop(self, last_work: Callable[[], Work[object]]) -> None:
        """Cancels whatever is left after `last_work`, and ends the thread. It may be called again."""

        async def end() -> None:
            with suppress(Exception):
                await last_work()
            for _ in range(10):
                if others := asyncio.all_tasks() - {asyncio.current_task()}:
                    for task in others:
                        task.cancel()
                    await asyncio.wait(others, timeout=0.1)

        def begin() -> None:
            self._start(end, lambda _: self._loop.stop())
            self._stopping = True

        self.soon(begin)
        deadline = time.monotonic() + STOPPING_SECONDS
        while not self._is_held_up_by_caller() and time.monotonic() < deadline:
            if self._loop.is_closed():
                # Joining takes a lock, which a handler that closed the store as well would wait for.
                with Uninterrupted():
                    self._thread.join()
                return
            rest(0.0005)
