"""One connection to NATS, for callers that block."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from nats.aio.client import Client
from nats.js import JetStreamContext

from keyrange.cluster.attempts import PASSING, insist
from keyrange.cluster.connection import Connection
from keyrange.cluster.loopthread import Result, Work
from keyrange.cluster.protocol import MAX_TIMEOUT, Names, require_name
from keyrange.errors import ClosedError, InvalidInputError, UnavailableError
from keyrange.host.patience import Patience, turn

LARGEST_PIECE = 512 << 10

# Kept for good: freeing a parent's connection in a child would disturb the socket that they share.
_inherited: set[Connection] = set()


class Link:
    """Threads may share it. After a fork, the child connects anew."""

    def __init__(self, servers: str | Sequence[str], cluster: str, timeout: float, options: Mapping[str, Any]) -> None:
        if not 0 < timeout <= MAX_TIMEOUT:
            raise InvalidInputError(f"timeout must be above 0 and at most {MAX_TIMEOUT} seconds, not {timeout}")
        listed = [each.strip() for each in (servers.split(",") if isinstance(servers, str) else servers)]
        if not listed or not all(listed):
            raise InvalidInputError("servers must be one or more addresses, such as nats://127.0.0.1:4222")
        self.names, self.timeout = Names(require_name(cluster, "cluster")), timeout
        self._options = {**options, "servers": [url if "://" in url else f"nats://{url}" for url in listed]}
        self._connection, self.closed = Connection(self._options, timeout), False

    def _current(self) -> Connection:
        if not (self.closed or self._connection.is_ours):
            with turn(self, "connecting to NATS", Patience()):
                if not self._connection.is_ours:
                    _inherited.add(self._connection)
                    self._connection = Connection(self._options, self.timeout)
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
    def piece_size(self) -> int:
        """Half of NATS's limit, which a reconnect may change: messages are fetched in base64, and headers need room."""
        return min(LARGEST_PIECE, self._connection.client.max_payload // 2)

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
                raise UnavailableError(f"{problem} ({self._connection.cause_of(error)})") from None

        return self._current().loop.run(explained)

    def insist(
        self,
        attempt: Callable[[float], Work[Result]],
        problem: str,
        seconds: float | None = None,
        growth: float = 1,
        *,
        shard: int | None = None,
    ) -> Result:
        """Tries until the time is up. `attempt` is given the seconds left; `growth` stretches the wait for each.

        If it takes long, the connection moves to a server that reaches the shard's stream, or without one the bucket.
        """
        return self.run(lambda: self.insisting(attempt, seconds, growth, shard=shard), problem)

    def insisting(
        self,
        attempt: Callable[[float], Work[Result]],
        seconds: float | None = None,
        growth: float = 1,
        *,
        shard: int | None = None,
    ) -> Work[Result]:
        """As `insist`, for code on the loop. It raises one of PASSING."""
        limit = self.timeout if seconds is None else seconds
        return insist(self.client, attempt, limit, growth, partial(self.doubt, shard))

    def doubt(self, shard: int | None) -> None:
        """For code on the loop: has the connection checked, and moved if another server is better."""
        self._connection.steering.doubt(self.names.bucket_stream if shard is None else self.names.stream(shard))

    def spawn(self, work: Callable[[], Work[object]]) -> None:
        """Starts `work` and ignores its outcome. The garbage collector may call this, so it takes no lock."""
        if self._connection.is_ours:
            self._connection.loop.spawn(work)

    def soon(self, callback: Callable[[], object]) -> None:
        """Has the loop call `callback`, which costs less than `spawn`."""
        if self._connection.is_ours:
            self._connection.loop.soon(callback)

    def close(self) -> None:
        self.closed = True
        if self._connection.is_ours:
            self._connection.close()
        else:
            _inherited.add(self._connection)
