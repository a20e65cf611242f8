"""A Redis server on loopback that stores nothing by itself, and the quickest way to call it."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from keyrange.tools.bench.timing import mean_time
from keyrange.tools.servers import LOOPBACK, Server, free_port

TRIALS, PINGS_PER_TRIAL = 3, 100


def has_redis() -> bool:
    return find_spec("redis") is not None and bool(shutil.which("redis-server"))


class RedisServer:
    """`timeout` is in seconds. With one, the client polls its socket before each send and each receive."""

    def __init__(self, folder: Path, timeout: float | None = None) -> None:
        import redis

        port = free_port()
        command: list[object] = ["redis-server", "--bind", LOOPBACK, "--port", port, "--dir", folder, "--save", ""]
        self._server = Server(command, folder / "log", port)
        try:
            self._server.wait_for_port()
            self.client: Any = redis.Redis(LOOPBACK, port, protocol=2, socket_timeout=timeout)
            self._connection: Any = self.client.connection_pool.get_connection()
        except BaseException:
            self._server.kill()
            raise

    def call(self, *command: object) -> Any:
        """On a connection that is held, which is the client's quickest way."""
        self._connection.send_command(*command)
        return self._connection.read_response()

    @contextmanager
    def on_one_core(self) -> Iterator[None]:
        """Keeps the server and this thread on the same core. In a virtual machine, waking another can take longer
        than the rest of a round trip.
        """
        cores = os.sched_getaffinity(0)
        try:
            for pid in 0, self._server.pid:
                os.sched_setaffinity(pid, {min(cores)})
            yield
        finally:
            for pid in 0, self._server.pid:
                os.sched_setaffinity(pid, cores)

    def is_quicker_on_one_core(self) -> bool:
        if not hasattr(os, "sched_setaffinity"):
            return False
        pings, free, together = [(self.call, (b"PING",))] * PINGS_PER_TRIAL, [], []
        for _ in range(TRIALS):
            free.append(mean_time(pings))
            with self.on_one_core():
                together.append(mean_time(pings))
        return sum(together) < sum(free)

    def close(self) -> None:
        self._server.kill()
        self.client.close()
