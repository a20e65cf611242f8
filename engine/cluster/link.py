"""One connection to NATS, for callers that block. Its event loop has a thread of its own."""

import asyncio
import os
import threading
from collections.abc import Callable, Coroutine, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any, TypeVar

import nats.errors
from nats.aio.client import Client
from nats.js import JetStreamContext

from keyrange.cluster.protocol import MAX_TIMEOUT, Names, require_name
from keyrange.errors import ClosedError, InvalidInputError, UnavailableError
from keyrange.tables.background import logger

Result = TypeVar("Result")
Work = Coroutine[Any, Any, Result]

# Earlier servers cannot sync every write, and let several writers win one compare-and-set.
OLDEST_SERVER = 2, 10
LARGEST_PIECE = 512 << 10
FIRST_PATIENCE, FIRST_PAUSE, LONGEST_PAUSE = 0.5, 0.002, 0.2
DEFAULTS = {"max_reconnect_attempts": -1, "reconnect_time_wait": 0.2, "ping_interval": 2, "name": "keyrange"}


class NotNow(Exception):
    """Another attempt may succeed."""


PASSING = nats.errors.Error, TimeoutError, ConnectionError, NotNow


async def _insist(attempt: Callable[[float], Work[Result]], seconds: float, growth: float) -> Result:
    """A slow attempt may yet succeed, so it goes on beside the next."""
    clock = asyncio.get_running_loop().time
    deadline, patience, pause = clock() + seconds, FIRST_PATIENCE, FIRST_PAUSE
    running: set[asyncio.Task[Result]] = set()
    failure: BaseException = TimeoutError()
    try:
        while (left := deadline - clock()) > 0:
            running.add(asyncio.create_task(attempt(left)))
            done, running = await asyncio.wait(running, timeout=min(left, patience), return_when="FIRST_COMPLETED")
            for task in sorted(done, key=lambda each: each.exception() is not None):
                try:
                    return task.result()
                except PASSING as error:
                    failure = error
            if done:
                await asyncio.sleep(min(pause, left))
                pause = min(2 * pause, LONGEST_PAUSE)
            else:
                patience *= growth
        raise failure
    finally:
        for task in running:
            task.add_done_callback(lambda ended: ended.cancelled() or ended.exception())
            task.cancel()


async def within(seconds: float, work: Work[object]) -> None:
    """Unlike `wait_for`, it does not wait for the cancellation, which nats-py sometimes swallows."""
    task = asyncio.create_task(work)
    await asyncio.wait([task], timeout=seconds)
    if task.cancel():
        raise TimeoutError
    task.result()


class _Connection:
    def __init__(self, options: Mapping[str, Any], seconds: float) -> None:
        self.process, self.loop = os.getpid(), asyncio.new_event_loop()
        self._thread = threading.Thread(target=self.loop.run_forever, name="keyrange link", daemon=True)
        self._thread.start()
        self._first_error = ""
        self.client = Client()
        try:
            asyncio.run_coroutine_threadsafe(self._connect(options, seconds), self.loop).result()
        except BaseException:
            self.close()
            raise

    async def _connect(self, options: Mapping[str, Any], seconds: float) -> None:
        try:
            await within(seconds, self.client.connect(**{"error_cb": self._note, **options}))
        except (*PASSING, OSError) as error:
            # A refusal comes first. What follows it only says that the connection is gone.
            cause = self._first_error or str(error) or "no answer"
            raise UnavailableError(f"cannot connect to NATS: {cause}") from None
        version = self.client.connected_server_version
        if (version.major, version.minor) < OLDEST_SERVER:
            needed = "{}.{} or later is needed".format(*OLDEST_SERVER)
            raise UnavailableError(f"NATS {version.major}.{version.minor} can lose acknowledged writes; {needed}")

    async def _note(self, error: Exception) -> None:
        self._first_error = self._first_error or str(error)
        logger().debug("NATS: %r", error)

    def close(self) -> None:
        async def end() -> None:
            with suppress(Exception):
                await within(2, self.client.close())
            for _ in range(10):
                if others := asyncio.all_tasks() - {asyncio.current_task()}:
                    for task in others:
                        task.cancel()
                    await asyncio.wait(others, timeout=0.1)

        asyncio.run_coroutine_threadsafe(end(), self.loop).result()
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self.loop.close()


# Kept for good: freeing a parent's connection in a child would disturb the socket that they share.
_inherited: list[_Connection] = []


class Link:
    """Threads may share it. After a fork, the child connects anew."""

    def __init__(self, servers: str | Sequence[str], cluster: str, timeout: float, options: Mapping[str, Any]) -> None:
        if not 0 < timeout <= MAX_TIMEOUT:
            raise InvalidInputError(f"timeout must be above 0 and at most {MAX_TIMEOUT} seconds, not {timeout}")
        listed = [each.strip() for each in (servers.split(",") if isinstance(servers, str) else servers)]
        if not listed or not all(listed):
            raise InvalidInputError("servers must be one or more addresses, such as nats://127.0.0.1:4222")
        self.names, self.timeout = Names(require_name(cluster, "cluster")), timeout
        self._options = {**DEFAULTS, **options, "servers": [url if "://" in url else f"nats://{url}" for url in listed]}
        self._guards: dict[int, threading.Lock] = {}
        self._connection: _Connection | None = _Connection(self._options, timeout)
        # A node fetches messages in base64, and headers need room too.
        self.piece_size = min(LARGEST_PIECE, self.client.max_payload // 2)

    def _current(self) -> _Connection:
        if self._connection is not None and self._connection.process != os.getpid():
            with self._guards.setdefault(os.getpid(), threading.Lock()):
                if self._connection.process != os.getpid():
                    _inherited.append(self._connection)
                    self._connection = _Connection(self._options, self.timeout)
        if (connection := self._connection) is None:
            raise ClosedError("the store is closed")
        return connection

    def require_open(self) -> None:
        self._current()

    @property
    def client(self) -> Client:
        return self._current().client

    @property
    def jetstream(self) -> JetStreamContext:
        return self.client.jetstream(timeout=self.timeout)

    def run(self, work: Callable[[], Work[Result]], problem: str) -> Result:
        """`problem` is what the caller is told if NATS fails."""
        loop = self._current().loop
        future = asyncio.run_coroutine_threadsafe(work(), loop)
        try:
            return future.result()
        except PASSING as error:
            self.require_open()
            raise UnavailableError(f"{problem} ({str(error) or 'timeout'})") from None
        except CancelledError:
            raise ClosedError("the store is closed") from None
        finally:
            future.cancel()

    def insist(
        self, attempt: Callable[[float], Work[Result]], problem: str, seconds: float | None = None, growth: float = 1
    ) -> Result:
        """Tries until the time is up. `attempt` is given the seconds left; `growth` stretches the wait for each."""
        return self.run(lambda: _insist(attempt, self.timeout if seconds is None else seconds, growth), problem)

    def spawn(self, work: Callable[[], Work[object]]) -> None:
        """Does not wait, and does not mind failure. The garbage collector may call it, so it takes no lock."""
        connection = self._connection
        if connection is not None and connection.process == os.getpid() and connection.loop.is_running():
            asyncio.run_coroutine_threadsafe(work(), connection.loop)

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None and connection.process == os.getpid():
            connection.close()
        elif connection is not None:
            _inherited.append(connection)
