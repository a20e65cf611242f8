"""For `engine serve`: bounds on what a connection can do before and between requests, where no app sees it.

uvicorn's protocol takes headers of any size, waits for them for ever, parses all that it is sent at once, and keeps an
unread reply until its client leaves. None of that needs a key.
"""

import asyncio
import socket
from contextlib import suppress
from time import monotonic
from typing import Any, ClassVar

import httptools
from uvicorn.protocols.http.flow_control import FlowControl
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

from keyrange.service import bounds
from keyrange.service.traffic.transfers import declared_size

# The connections of one worker. Beyond the second number that rest, and so hold unparsed bytes, the oldest is closed.
MAX_CONNECTIONS, MAX_RESTING = 4096, 256
# The bytes and the lines of a request's head.
MAX_HEAD, MAX_HEADERS = 64 << 10, 200
# Bytes are parsed so many at a time, unless they are known to be a body. Heads and tiny chunks cost far more.
SLICE = 2048
# A head is parsed without a rest up to this many bytes, so that an ordinary request never waits behind odd ones.
ORDINARY_HEAD = 8 << 10
# After this many seconds of parsing, a connection rests. All that rest get the second number's share of the time.
PARSING_SECONDS, PARSING_SHARE = 0.0002, 0.1
# About what it costs to read a byte from a socket, for bodies that are thrown away after a refusal.
SECONDS_PER_BYTE = 5e-10
LOOK_SECONDS = 2.0


class Valve(FlowControl):
    """Reading also stops while the connection rests, whatever uvicorn wants."""

    _is_resting = _is_shut = False

    def pause_reading(self) -> None:
        self.read_paused = True
        self._adjust()

    def resume_reading(self) -> None:
        if self.read_paused:
            self.read_paused = False
            self._adjust()

    def set_resting(self, is_resting: bool) -> None:
        self._is_resting = is_resting
        self._adjust()

    def _adjust(self) -> None:
        if self._is_shut != (self.read_paused or self._is_resting) and not self._transport.is_closing():
            self._is_shut = not self._is_shut
            (self._transport.pause_reading if self._is_shut else self._transport.resume_reading)()


class BoundedProtocol(HttpToolsProtocol):
    flow: Valve

    # The connections that rest, oldest first, and when the last of them may go on.
    _resting: ClassVar[dict["BoundedProtocol", None]] = {}
    _rests_until = 0.0

    _unparsed = memoryview(b"")
    # The bytes since the parser last finished anything, and those of the present body that it has seen.
    _head_size = _body_size = 0
    _is_in_body = _waits_for_pipeline = False
    _unsent = 0
    _running: RequestResponseCycle | None = None

    @property
    def _is_answering(self) -> bool:
        return self.cycle is not None and not self.cycle.response_complete

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        if len(self.connections) >= MAX_CONNECTIONS:
            idle = (each for each in self.connections if isinstance(each, BoundedProtocol) and each.is_dispensable)
            (transport if (other := next(idle, None)) is None else other.transport).abort()
        super().connection_made(transport)
        # Otherwise the system takes megabytes of a reply at once, after which a slow client seems to have stopped.
        with suppress(OSError, AttributeError):
            transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, bounds.PIECE)
        self.flow, self._last_moved = Valve(transport), monotonic()
        self._timer = self.loop.call_later(LOOK_SECONDS, self._look)

    @property
    def is_dispensable(self) -> bool:
        return not self._is_answering and not self.transport.is_closing()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        self._resting.pop(self, None)
        # uvicorn tells only the last of pipelined requests, so the one that is running would write to a closed socket.
        if self._running is not None and not self._running.response_complete:
            self._running.disconnected = True
            self._running.message_event.set()
        self._running = None
        self._unparsed = memoryview(b"")
        super().connection_lost(exc)

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        self._running = cycle
        super()._start_asgi_task(cycle, app)

    def shutdown(self) -> None:
        super().shutdown()
        self.loop.call_later(bounds.SHUTDOWN_SECONDS, self.transport.abort)

    def _look(self) -> None:
        """Ends a connection whose reply does not leave, or that brings no whole request. The app times the rest."""
        unsent, now = self.transport.get_write_buffer_size(), monotonic()
        if unsent != self._unsent if unsent else self._is_answering:
            self._last_moved = now
        self._unsent = unsent
        if now - self._last_moved >= bounds.STALL_SECONDS:
            self.transport.abort()
        else:
            self._timer = self.loop.call_later(LOOK_SECONDS, self._look)

    def data_received(self, data: bytes) -> None:
        self._unparsed = memoryview(bytes(self._unparsed) + data if self._unparsed else data)
        if len(data) > SLICE and self._is_in_body and not self._is_answering:
            self._rest(len(data) * SECONDS_PER_BYTE)
        else:
            self._parse()

    def _parse(self) -> None:
        started = monotonic()
        while self._unparsed and not self.transport.is_closing():
            if self.pipeline:
                # Each request that is parsed ahead of its turn takes some kilobytes.
                self._waits_for_pipeline = True
                return self._rest(None)
            body_left = declared_size(self.headers) - self._body_size if self._is_in_body else 0
            is_ordinary = body_left > 0 if self._is_in_body else self._head_size < ORDINARY_HEAD
            if (spent := monotonic() - started) > PARSING_SECONDS and not is_ordinary:
                return self._rest(spent)
            size = max(SLICE, body_left)
            piece = self._unparsed[:size]
            self._head_size += len(piece)
            self._unparsed = self._unparsed[self._feed(piece) :]
            if self._head_size > MAX_HEAD or len(self.headers or ()) > MAX_HEADERS:
                self.send_400_response("The request's head is too large.")
        # Even an empty view would keep all the bytes that it was cut from.
        self._unparsed = memoryview(b"")
        if self in self._resting:
            del self._resting[self]
            self.flow.set_resting(False)

    def _feed(self, piece: bytes | memoryview) -> int:
        """Returns how many of the bytes the parser has taken."""
        self._unset_keepalive_if_required()
        try:
            self.parser.feed_data(piece)
        except httptools.HttpParserError:
            self.send_400_response("Invalid HTTP request received.")
        except httptools.HttpParserUpgrade as stop:
            if self._offers_upgrade():
                self._decline_upgrade()
                return int(stop.args[0])
        return len(piece)

    def _offers_upgrade(self) -> bool:
        return self.parser.should_upgrade() and any(name == b"upgrade" for name, _ in self.headers)

    def _decline_upgrade(self) -> None:
        """The parser takes all after such a head for another protocol, the body too. So it gets the head again, bare.

        Java's client and `curl --http2` offer HTTP/2 in this way, and go on in HTTP/1.1 if the offer is ignored.
        """
        start = b"%s %s HTTP/%s" % (self.parser.get_method(), self.url, self.parser.get_http_version().encode())
        headers = [b"%s: %s" % header for header in self.headers if header[0] != b"upgrade"]
        # The old parser takes no more after `Connection: close`. The new one is set up as uvicorn's is.
        self.parser = httptools.HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)
        self._feed(b"\r\n".join([start, *headers, b"", b""]))

    def _rest(self, spent: float | None) -> None:
        """Stops reading and parsing, for a time that makes up for the seconds `spent`, or until it is told to go on."""
        self._unset_keepalive_if_required()
        if self not in self._resting and len(self._resting) >= MAX_RESTING:
            del self._resting[oldest := next(iter(self._resting))]
            oldest.transport.abort()
        self._resting[self] = None
        self.flow.set_resting(True)
        if spent is not None:
            now = monotonic()
            BoundedProtocol._rests_until = until = max(now, BoundedProtocol._rests_until) + spent / PARSING_SHARE
            self.loop.call_later(until - now, self._parse)

    def on_headers_complete(self) -> None:
        if self._offers_upgrade():
            return
        self._head_size, self._body_size, self._is_in_body = 0, 0, True
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_size, self._body_size = 0, self._body_size + len(body)
        super().on_body(body)

    def on_message_complete(self) -> None:
        if self._offers_upgrade():
            return
        self._head_size, self._is_in_body = 0, False
        super().on_message_complete()

    def on_response_complete(self) -> None:
        self._last_moved = monotonic()
        super().on_response_complete()
        if self._waits_for_pipeline and not self.pipeline:
            self._waits_for_pipeline = False
            self.loop.call_soon(self._parse)
