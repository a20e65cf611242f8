"""One client of nats-py, on an event loop of its own."""

import asyncio
from collections.abc import Mapping
from typing import Any

from nats.aio.client import Client

from keyrange.cluster.attempts import PASSING, within
from keyrange.cluster.loopthread import LoopThread
from keyrange.cluster.steering import Steering
from keyrange.errors import UnavailableError
from keyrange.host.forks import fork_depth
from keyrange.instance.background import logger

# Earlier servers cannot sync every write, and let several writers win one compare-and-set.
OLDEST_SERVER = 2, 10
DEFAULTS = {
    "name": "keyrange",
    "max_reconnect_attempts": -1,
    "reconnect_time_wait": 0.2,
    # Nothing is kept while there is no connection, or it would be sent long after its call has ended.
    "pending_size": 0,
    # A ping waits behind large messages, so on a slow link it says little. Steering notices a dead server much sooner.
    "ping_interval": 15,
    "max_outstanding_pings": 4,
}


class Connection:
    def __init__(self, options: Mapping[str, Any], seconds: float) -> None:
        self._depth, self._first_error = fork_depth(), ""
        self.client, self.loop = Client(), LoopThread()
        options = {**DEFAULTS, **options}
        self.steering = Steering(self.client, options)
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
        own: dict[str, Any] = {"error_cb": self._note, "reconnect_to_server_handler": self.steering.next_server}
        try:
            await within(seconds, self.client.connect(**{**own, **options}))
        except (*PASSING, OSError) as error:
            # The first error has the cause, such as a refusal. Later ones only say that the connection is gone.
            cause = self._first_error or str(error) or "no answer"
            raise UnavailableError(f"cannot connect to NATS: {cause}") from None
        self.steering.note_connected()
        version = self.client.connected_server_version
        if (version.major, version.minor) < OLDEST_SERVER:
            needed = "{}.{} or later is needed".format(*OLDEST_SERVER)
            raise UnavailableError(f"NATS {version.major}.{version.minor} can lose acknowledged writes; {needed}")

    async def _note(self, error: Exception) -> None:
        self._first_error = self._first_error or str(error)
        logger().debug("NATS: %r", error)

    def close(self) -> None:
        async def end() -> None:
            try:
                await within(2, self.client.close())
            finally:
                # A socket that a frozen server does not drain would otherwise stay open, and deliver its writes later.
                self.steering.drop_socket()
                await asyncio.sleep(0)

        self.loop.stop(end)
