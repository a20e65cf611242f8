"""One client of nats-py, on an event loop of its own."""

import asyncio
import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import nats.errors
from nats.aio.client import Client
from nats.protocol.parser import PERMISSIONS_ERR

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
# Seconds for which a refusal by NATS may explain a failed call, and is not logged again.
REFUSAL_SECONDS = 30
# How NATS words it if the user is not let in, lacks a permission or is past a limit; and Python, for a certificate.
REFUSAL = re.compile(r"violation|authentication (expired|revoked)|maximum .*exceeded|\[SSL", re.IGNORECASE)
RESUBSCRIBING_SECONDS = 2


class LastingClient(Client):
    """It gets over a refusal that ends, such as of a password or a permission that was wrong for a moment.

    Its base would close for good if a server sends it away, and not know that the server has dropped a subscription.
    """

    _resubscribing: asyncio.Task[None] | None = None

    async def _process_err(self, err_msg: str) -> None:
        error = nats.errors.Error("nats: " + err_msg.strip("'"))
        await self._error_cb(error)
        if PERMISSIONS_ERR not in err_msg:
            await self._process_op_err(error)
        elif "for subscription" in err_msg and self._resubscribing is None:
            self._resubscribing = asyncio.create_task(self._resubscribe())

    async def _attempt_reconnect(self) -> None:
        # An attempt that failed late may have left half a message in the parser.
        self._ps.reset()
        try:
            await super()._attempt_reconnect()
        except Exception:
            # It may count as connected by now, though without all its subscriptions. In this state calls fail instead,
            # and so have Steering start another attempt.
            if not self.is_closed:
                self._status = Client.RECONNECTING
            raise

    async def _flush_pending(self, force_flush: bool = False) -> Any:
        try:
            return await super()._flush_pending(force_flush)
        except MemoryError as error:
            # A socket that has failed raises the same error at every later write. Calls wait for a lost connection
            # and have it checked, whereas this error would end each of them at once and leave it as it is.
            raise ConnectionError("the connection has run out of memory") from error

    async def _resubscribe(self) -> None:
        """The server ignores those that it still has, and refuses the others again for as long as it must."""
        await asyncio.sleep(RESUBSCRIBING_SECONDS)
        self._resubscribing = None
        for number, subscription in list(self._subs.items()):
            if self.is_connected and number in self._subs:
                with suppress(*PASSING):
                    await self._send_subscribe(subscription)


class Connection:
    def __init__(self, options: Mapping[str, Any], seconds: float) -> None:
        self._depth, self._first_error = fork_depth(), ""
        # NATS's last refusal, and the monotonic times at which that came and at which one was logged.
        self._refusal, self._refused_at, self._logged_at = "", -math.inf, -math.inf
        self.client, self.loop = LastingClient(), LoopThread()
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
        if REFUSAL.search(said := str(error).removeprefix("nats: ")):
            self._refusal, self._refused_at = said, time.monotonic()
            if PERMISSIONS_ERR not in said:
                self.steering.note_turned_away()
            # A first connection that fails raises the cause.
            if self.client.stats["out_msgs"] and self._refused_at > self._logged_at + REFUSAL_SECONDS:
                self._logged_at = self._refused_at
                logger().warning("NATS: %s", said)

    def cause_of(self, error: BaseException) -> str:
        """NATS drops what a user may not send, so the call itself sees only a timeout."""
        cause = "no connection to NATS" if isinstance(error, nats.errors.OutboundBufferLimitError) else str(error)
        is_refused = time.monotonic() < self._refused_at + REFUSAL_SECONDS
        return f"{cause or 'timeout'}{f'; a recent refusal: {self._refusal}' * is_refused}"

    def close(self) -> None:
        async def end() -> None:
            try:
                await within(2, self.client.close())
            finally:
                # A socket that a frozen server does not drain would otherwise stay open, and deliver its writes later.
                self.steering.drop_socket()
                await asyncio.sleep(0)

        self.loop.stop(end)
