"""A Redis server on loopback that stores nothing by itself, and the quickest way to call it."""

import shutil
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from keyrange.tools.servers import LOOPBACK, Server, free_port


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

    def close(self) -> None:
        self._server.kill()
        self.client.close()
