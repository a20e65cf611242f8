"""Choosing the NATS server, and leaving one that is frozen or cut off while another is well.

Calls that get no answer say so through `doubt`. Each server is then tried on a new connection, so a client moves only
to one that has been seen to work, and stays where it is during an election or on a slow link.
"""

import asyncio
import time
from collections.abc import Mapping
from enum import IntEnum
from typing import Any
from urllib.parse import ParseResult, urlparse

from nats.aio.client import Client, Server

from keyrange.cluster.attempts import succeeds
from keyrange.cluster.streaminfo import leaders_info
from keyrange.instance.background import logger

# Seconds: for the present connection to show that it works, for a new one to, and between two such checks.
GLANCE, TRIAL, REST = 0.7, 1.5, 0.5
# A connection that carries nothing, although its server is well, is replaced after this many seconds. What was sent
# into it meanwhile adds to them, as if the link moved the second number of bytes in a second.
SILENCE, SLOWEST_LINK, LONGEST_SILENCE = 5, 64 << 10, 30
# Seconds between two attempts on a server while servers turn this client away. Only an operator can end that.
TURNED_AWAY_WAIT = 2
# The options that a trial connection takes over. The others would report its comings and goings to the application.
KEPT_CALLBACKS = "signature_cb", "user_jwt_cb"


class Fitness(IntEnum):
    """How far a request gets through a server."""

    NOWHERE, TO_THE_SERVER, TO_THE_STREAM = range(3)


async def _ignore(_: Exception) -> None:
    """nats-py would log each trial that fails."""


class Steering:
    """Everything here runs on the connection's event loop."""

    def __init__(self, client: Client, options: Mapping[str, Any]) -> None:
        self._client, self._options = client, options
        self._checking: asyncio.Task[None] | None = None
        # By host and port, when each server was last connected to or tried.
        self._tried: dict[str, float] = {}
        self._chosen: str | None = None
        self._slow_until = 0.0
        # How many messages had come at the last glance, and since when there have been no more; and the bytes that are
        # known to have reached the server.
        self._last_glance = self._silent_since = 0.0
        self._received = self._delivered = 0

    def note_connected(self) -> None:
        if (url := self._client.connected_url) is not None:
            self._tried[_address(url)] = time.monotonic()

    def note_turned_away(self) -> None:
        self._slow_until = time.monotonic() + TURNED_AWAY_WAIT

    def next_server(self, servers: list[Server], _: Any) -> tuple[Server, float]:
        """For nats-py's reconnecting: the chosen server, or else each in turn; and the seconds to wait first."""
        chosen, self._chosen = self._chosen, None
        server = min(servers, key=lambda each: (_address(each.uri) != chosen, self._tried.get(_address(each.uri), 0)))
        now = time.monotonic()
        wait = max(self._options["reconnect_time_wait"], TURNED_AWAY_WAIT * (now < self._slow_until))
        delay = max(0.0, self._tried.get(_address(server.uri), 0) + wait - now)
        self._tried[_address(server.uri)] = now + delay
        return server, delay

    def doubt(self, stream: str) -> None:
        """Says that a call about this stream is overdue."""
        if self._options.get("allow_reconnect", True) and (self._checking is None or self._checking.done()):
            self._checking = asyncio.create_task(self._check(stream))

    async def _check(self, stream: str) -> None:
        if await _revive(self._client):
            logger().warning("NATS: the connection's own tasks have failed, so it is made again")
        elif (here := self._client.connected_url) is None:
            self.drop_socket(only_if_closing=True)
        elif (fitness := await self._glance(stream)) is not Fitness.TO_THE_STREAM:
            connections, better = self._client.stats["reconnects"], await self._better_than(here, fitness, stream)
            if better is not None and self._client.is_connected and self._client.stats["reconnects"] == connections:
                logger().info("NATS: moving from %s to %s", _address(here), better)
                self._chosen, self._last_glance = better, 0.0
                await self._client.force_reconnect()
                self.drop_socket()
        await asyncio.sleep(REST)

    async def _glance(self, stream: str) -> Fitness:
        pongs, works = await asyncio.gather(
            succeeds(GLANCE, self._client.flush()), succeeds(GLANCE, leaders_info(self._client, stream, GLANCE))
        )
        now, stats = time.monotonic(), self._client.stats
        # Silence is counted only while someone listens.
        if stats["in_msgs"] != self._received or now - self._last_glance > SILENCE:
            self._silent_since, self._received = now, stats["in_msgs"]
        self._last_glance, self._delivered = now, stats["out_bytes"] if pongs else self._delivered
        return Fitness.TO_THE_STREAM if works else Fitness.TO_THE_SERVER if pongs else Fitness.NOWHERE

    def _is_silent(self) -> bool:
        on_the_way = self._client.stats["out_bytes"] - self._delivered
        return self._last_glance - self._silent_since > min(LONGEST_SILENCE, SILENCE + on_the_way / SLOWEST_LINK)

    async def _better_than(self, here: ParseResult, glanced: Fitness, stream: str) -> str | None:
        """The server to move to, if any. It is the present one if only the connection to it is dead."""
        urls = {_address(url): url for url in self._client.servers}
        trials = await asyncio.gather(*(self._try(url, stream) for url in urls.values()))
        fitness = dict(zip(urls, trials, strict=True))
        best, present = max(fitness, key=fitness.__getitem__), fitness.get(_address(here), Fitness.NOWHERE)
        if fitness[best] > present:
            # An election may have ended between one trial and the next.
            return best if fitness[best] > await self._glance(stream) else None
        return _address(here) if present > glanced and self._is_silent() else None

    async def _try(self, url: ParseResult, stream: str) -> Fitness:
        options = {
            name: value for name, value in self._options.items() if not name.endswith("_cb") or name in KEPT_CALLBACKS
        }
        options |= {"servers": [self._with_credentials(url)], "allow_reconnect": False, "error_cb": _ignore}
        # Otherwise nats-py would go on trying a server that refuses the connection.
        options["max_reconnect_attempts"] = 1
        if (name := _certified_name(self._client, url)) is not None:
            options.setdefault("tls_hostname", name)
        trial = Client()
        try:
            if not await succeeds(TRIAL, trial.connect(**options)):
                return Fitness.NOWHERE
            works = await succeeds(TRIAL, leaders_info(trial, stream, TRIAL))
            return Fitness.TO_THE_STREAM if works else Fitness.TO_THE_SERVER
        finally:
            if trial.is_connected:
                await succeeds(GLANCE, trial.close())
            if (socket := _socket_of(trial)) is not None:
                socket.abort()

    def _with_credentials(self, url: ParseResult) -> str:
        """A server that another has announced takes the user and password of the addresses that were given."""
        given = (urlparse(each).netloc.rpartition("@")[0] for each in self._options["servers"])
        user = url.netloc.rpartition("@")[0] or next(filter(None, given), "")
        return url._replace(netloc=f"{user}@{_address(url)}" if user else _address(url)).geturl()

    def drop_socket(self, *, only_if_closing: bool = False) -> None:
        """nats-py closes a socket only once all has been sent, and so would wait for a frozen server for good."""
        if (socket := _socket_of(self._client)) is not None and (socket.is_closing() or not only_if_closing):
            socket.abort()


def _address(url: ParseResult) -> str:
    return url.netloc.rpartition("@")[2]


def _certified_name(client: Client, url: ParseResult) -> str | None:
    """A server that was announced by its IP address has a certificate for the name of the one that announced it."""
    return next((each.tls_name for each in client._server_pool if each.uri == url), None)  # noqa: SLF001


async def _revive(client: Client) -> bool:
    """nats-py's tasks end for good at an error that they do not expect, such as a MemoryError. True if one had."""

    def has_ended(name: str) -> bool:
        task = getattr(client, name, None)
        return task is not None and task.done()

    if client.is_connected and (has_ended("_reading_task") or has_ended("_flusher_task")):
        await client.force_reconnect()
    elif client.is_reconnecting and has_ended("_reconnection_task"):
        client._reconnection_task = asyncio.create_task(client._attempt_reconnect())  # noqa: SLF001
    else:
        return False
    if (socket := _socket_of(client)) is not None:
        socket.abort()
        # It would raise the same error at every attempt to connect, as nats-py waits for it to close.
        client._transport = None  # noqa: SLF001
    return True


def _socket_of(client: Client) -> asyncio.WriteTransport | None:
    """nats-py offers no way to it. None for a WebSocket, and before the first connection."""
    writer = getattr(getattr(client, "_transport", None), "_io_writer", None)
    return None if writer is None else writer.transport
