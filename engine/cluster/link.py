"""One connection to NATS, for callers that block."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import nats.errors
from nats.aio.client import Client
from nats.js import JetStreamContext

from keyrange.cluster.loopthread import LoopThread, Result, Work
from keyrange.cluster.protocol import MAX_TIMEOUT, Names, require_name
from keyrange.errors import ClosedError, InvalidInputError, UnavailableError
from keyrange.host.forks import fork_depth
from keyrange.host.patience import Patience, turn
from keyrange.instance.background import logger

# Earlier servers cannot sync every write, and let several writers win one compare-and-set.
OLDEST_SERVER = 2, 10
LARGEST_PIECE = 512 << 10
# Seconds: how long `_insist` gives an attempt before it starts another, and its pauses after one has failed.
FIRST_WAIT, FIRST_PAUSE, LONGEST_PAUSE = 0.5, 0.002, 0.2
DEFAULTS = {"max_reconnect_attempts": -1, "reconnect_time_wait": 0.2, "ping_interval": 2, "name": "keyrange"}


class NotNow(Exception):
    """Another attempt may succeed."""


# The errors that may go away by themselves, so that another attempt is worth making.
PASSING = nats.errors.Error, TimeoutError, ConnectionError, NotNow


async def _insist(attempt: Callable[[float], Work[Result]], seconds: float, growth: float) -> Result:
    """Repeats `attempt` for up to `seconds`. A slow attempt may yet succeed, so it goes on beside the next."""
    clock = asyncio.get_running_loop().time
    deadline, wait, pause = clock() + seconds, FIRST_WAIT, FIRST_PAUSE
    running: set[asyncio.Task[Result]] = set()
    failure: BaseException = TimeoutError()
    try:
        while (left := deadline - clock()) > 0:
            running.add(asyncio.create_task(attempt(left)))
            done, running = await asyncio.wait(running, timeout=min(left, wait), return_when="FIRST_COMPLETED")
            for task in sorted(done, key=lambda each: each.exception() is not None):
                try:
                    return task.result()
                except PASSING as error:
                    failure = error
            if done:
                await asyncio.sleep(min(pause, left))
                pause = min(2 * pause, LONGEST_PAUSE)
            else:
                wait *= growth
        raise failure
    finally:
        for task in running:
            task.add_done_callback(lambda ended: ended.cancelled() or ended.exception())
            task.cancel()


async def within(seconds: float, work: Work[object]) -> None:
    """Runs `work` with a timeout. Unlike `wait_for`, it does not await the cancellation, which nats-py may swallow."""
    task = asyncio.create_task(work)
    await asyncio.wait([task], timeout=seconds)
    if task.cancel():
        raise TimeoutError
    task.result()


class _Connection:
    def __init__(self, options: Mapping[str, Any], seconds: float) -> None:
        self._depth, self._first_error = fork_depth(), ""
        self.client, self.loop = Client(), LoopThread()
        try:
            self.loop.run(lambda: self._connect(options, seconds))
        except BaseException:
            self.close()
            raise

    @property
    def is_ours(self) -> bool:
        """False in a forked child, which has no thread for it."""
        return self._depth == fork_depth()

    async def _connect(self, options: Mapping[str, Any], seconds: float) -> None:
        try:
            await within(seconds, self.client.connect(**{"error_cb": self._note, **options}))
        except (*PASSING, OSError) as error:
            # The first error has the cause, such as a refusal. Later ones only say that the connection is gone.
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
        self.loop.stop(lambda: within(2, self.client.close()))


# Kept for good: freeing a parent's connection in a child would disturb the socket that they share.
_inherited: set[_Connection] = set()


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
        self._connection, self.closed = _Connection(self._options, timeout), False
        # Half of the limit, since a node fetches messages in base64, and headers need room too.
        self.piece_size = min(LARGEST_PIECE, self.client.max_payload // 2)

    def _current(self) -> _Connection:
        if not (self.closed or self._connection.is_ours):
            with turn(self, "connecting to NATS", Patience()):
                if not self._connection.is_ours:
                    _inherited.add(self._connection)
                    self._connection = _Connection(self._options, self.timeout)
            if self.closed:
                self.close()  # Another thread closed the link meanwhile, and may have missed the new connection.
        if self.closed:
            raise ClosedError("the store is closed")
        return self._connection

    def require_open(self) -> None:
        self._current()

    @property
    def client(self) -> Client:
        return self._current().client

    @property
    def jetstream(self) -> JetStreamContext:
        return self.client.jetstream(timeout=self.timeout)

    def run(self, work: Callable[[], Work[Result]], problem: str) -> Result:
        """Runs `work` on the loop and waits. If NATS fails, raises UnavailableError with `problem` as its message."""

        # Errors are caught on the loop's thread, so that a TimeoutError from the caller's signal handler is not taken
        # for one from NATS.
        async def explained() -> Result:
            try:
                return await work()
            except PASSING as error:
                self.require_open()
                raise UnavailableError(f"{problem} ({str(error) or 'timeout'})") from None

        return self._current().loop.run(explained)

    def insist(
        self, attempt: Callable[[float], Work[Result]], problem: str, seconds: float | None = None, growth: float = 1
    ) -> Result:
        """Tries until the time is up. `attempt` is given the seconds left; `growth` stretches the wait for each."""
        return self.run(lambda: _insist(attempt, self.timeout if seconds is None else seconds, growth), problem)

    def spawn(self, work: Callable[[], Work[object]]) -> None:
        """Starts `work` and ignores its outcome. The garbage collector may call this, so it takes no lock."""
        if self._connection.is_ours:
            self._connection.loop.spawn(work)

    def close(self) -> None:
        self.closed = True
        if self._connection.is_ours:
            self._connection.close()
        else:
            _inherited.add(self._connection)
