"""Reading a body and sending a reply, in bounded time. A large one is held only with a turn, which bounds memory."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from starlette.requests import ClientDisconnect
from starlette.types import Receive, Send

from keyrange.service import bounds
from keyrange.service.bounds import PIECE
from keyrange.service.replies import HttpReply, RefusedError, too_large
from keyrange.service.traffic.pacing import Flow
from keyrange.service.traffic.turns import Turn

# While others wait for its turn, a transfer must move this many bytes in each look's seconds. A reply has longer, since
# the system takes it in bursts, as its client's buffers empty.
LEAST_BYTES, BODY_LOOK_SECONDS, REPLY_LOOK_SECONDS = 8 << 10, 2.0, 10.0
# Pieces of a body are joined up to this many bytes.
CRUMB = 4096


class Stopwatch:
    """Ends its `async with` block by TimeoutError if the transfer in it is too slow. Add each piece to `moved`."""

    def __init__(self, turn: Turn | None, look_seconds: float) -> None:
        self.moved, self._turn, self._look_seconds = 0, turn, look_seconds
        self._limit, self._loop = asyncio.timeout(None), asyncio.get_running_loop()
        self._started = self._last_moved = self._loop.time()

    async def __aenter__(self) -> "Stopwatch":
        await self._limit.__aenter__()
        self._timer = self._loop.call_later(self._look_seconds, self._look)
        return self

    async def __aexit__(self, *failure: Any) -> None:
        self._timer.cancel()
        await self._limit.__aexit__(*failure)

    def _look(self) -> None:
        now, moved, self.moved = self._loop.time(), self.moved, 0
        if moved:
            self._last_moved = now
        is_late = now >= min(self._last_moved + bounds.STALL_SECONDS, self._started + bounds.TRANSFER_SECONDS)
        if is_late or (moved < LEAST_BYTES and self._turn is not None and self._turn.is_wanted()):
            self._limit.reschedule(now)
        else:
            self._timer = self._loop.call_later(self._look_seconds, self._look)


def declared_size(headers: Iterable[tuple[bytes, bytes]]) -> int:
    """What Content-Length says, or 0 without one."""
    declared = next((value for name, value in headers if name == b"content-length"), b"")
    return int(declared.lstrip(b"0")[:19] or 0) if declared.isdigit() else 0


class Intake:
    """A request's body, in `pieces` as far as it has been read."""

    def __init__(self, receive: Receive, turn: Turn, flow: Flow) -> None:
        self._receive, self._turn, self._flow = receive, turn, flow
        self.pieces: list[bytes] = []
        self.size, self._has_more = 0, True

    async def read(self, declared: int, limit: int) -> None:
        """Takes the turn before it reads more than a small body."""
        if declared <= min(PIECE, limit):
            await self._read_beyond(min(PIECE, limit))
        if PIECE < max(declared, self.size) <= limit:
            await self._turn.take()
            await self._read_beyond(limit)
        if max(declared, self.size) > limit:
            raise too_large("a body", limit)

    async def has_client_left(self) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(0):
                return bool((await self._receive())["type"] == "http.disconnect")
        return False

    async def _read_beyond(self, size: int) -> None:
        try:
            async with Stopwatch(self._turn, BODY_LOOK_SECONDS) as stopwatch:
                while self._has_more and self.size <= size:
                    message = await self._receive()
                    if message["type"] == "http.disconnect":
                        raise ClientDisconnect
                    piece, self._has_more = message.get("body", b""), message.get("more_body", False)
                    self.size += len(piece)
                    stopwatch.moved += len(piece)
                    # A body that drips in must not become millions of objects.
                    is_crumb = self.pieces and len(self.pieces[-1]) + len(piece) < CRUMB
                    self.pieces.append(self.pieces.pop() + piece if is_crumb else piece)
                    if self._has_more:
                        await self._flow.between_pieces()
        except TimeoutError:
            raise RefusedError(408, "too_slow", "the body did not arrive in time") from None


async def send_reply(reply: HttpReply, send: Send, flow: Flow, turn: Turn | None = None) -> None:
    """A reply that its client does not take in time is left unfinished, for which a server closes the connection."""
    headers, size = [(name.encode(), value.encode()) for name, value in reply.headers.items()], reply.size
    if reply.status != 204:
        headers.append((b"content-length", b"%d" % size))
    start = {"type": "http.response.start", "status": reply.status, "headers": headers}
    if size <= PIECE:
        await send(start)
        await send({"type": "http.response.body", "body": b"".join(reply.pieces)})
        return
    with suppress(TimeoutError):
        async with Stopwatch(turn, REPLY_LOOK_SECONDS) as stopwatch:
            await send(start)
            for piece in reply.pieces:
                for offset in range(0, len(piece), PIECE):
                    await send(
                        {"type": "http.response.body", "body": piece[offset : offset + PIECE], "more_body": True}
                    )
                    stopwatch.moved += PIECE
                    await flow.between_pieces()
            await send({"type": "http.response.body"})
