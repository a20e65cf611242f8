"""Working on a node's answers, with a share of its threads for each tenant; and holding those that are long.

Everything here but the work itself, `expire` and `close` runs on the link's event loop.
"""

import asyncio
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from weakref import WeakValueDictionary

from nats.aio.msg import Msg

from keyrange.cluster.attempts import PASSING
from keyrange.cluster.link import Link
from keyrange.cluster.loopthread import Work
from keyrange.cluster.protocol import MAX_TIMEOUT, OK, REFUSED, UNABLE, WAIT, WORKING, Reply, in_pieces
from keyrange.cluster.refusals import pack_error
from keyrange.errors import Error
from keyrange.instance.background import logger

FIRST_PIECE = 32 << 10
MOST_HELD, IDLE_SECONDS = 1000, 300
# Each thread that computes slows all the others, so a tenant gets few: some for reads that can take long, and some
# more for those that cannot, which then need not wait behind them.
THREADS, LONG_AT_ONCE, SHORT_AT_ONCE = 64, 2, 4
# Seconds: until a client is told that its answer is being worked on, at first and when it asks again. Both are shorter
# than it waits for a sign. Work that nobody has asked after for the third number is not begun.
FIRST_SIGN, NEXT_SIGN, ABANDONED = 0.1, 0.3, 4
# A client of version 0.1.0 does not say how long it waits. By default it is this many seconds.
USUAL_WAIT = 20

# A tenant's prefix, and whether the read can take long.
Lane = tuple[bytes, bool]
# It returns an answer's status and sequence in a Reply, and its data.
Producer = Callable[[], tuple[Reply, Iterator[bytes]]]


def wait_of(request: Msg) -> float | None:
    """For how many seconds the client waits, if it says."""
    return float(request.headers[WAIT]) if request.headers and WAIT in request.headers else None


class _Held:
    """An answer. `piece` is the one that is being made or was made last, since a lost one is asked for again."""

    def __init__(self, subject: str, lane: Lane, sign: Callable[[Reply], Reply], wait: float | None) -> None:
        self.subject, self.lane, self.sign = subject, lane, sign
        self._patience = USUAL_WAIT if wait is None else ABANDONED
        self._deadline = time.monotonic() + (USUAL_WAIT if wait is None else wait)
        self.pieces: Iterator[tuple[bytes, bool]] = iter(())
        self.number, self.asked, self.is_being_read = 0, time.monotonic(), False
        self.piece: asyncio.Task[Reply]

    def is_awaited(self) -> bool:
        """Whether its client may still want the first piece."""
        return time.monotonic() < min(self._deadline, self.asked + self._patience)

    def is_idle(self) -> bool:
        # Only a client that has been given a piece with more to come may take its time.
        return time.monotonic() > self.asked + (IDLE_SECONDS if self.is_being_read else USUAL_WAIT)

    def next_piece(self, reply: Reply) -> Reply:
        data, more = next(self.pieces)
        return reply._replace(data=data, rest=self.subject if more else None)

    def later_piece(self) -> Reply:
        try:
            return self.next_piece(Reply(OK))
        except Exception as error:
            return Reply(REFUSED, data=pack_error(error))


class Answers:
    def __init__(self, link: Link) -> None:
        self._link, self._subject = link, link.names.subject("rest", os.urandom(8).hex())
        self._held: dict[str, _Held] = {}
        self._lanes = WeakValueDictionary[Lane, asyncio.Semaphore]()
        self._threads = ThreadPoolExecutor(THREADS, "keyrange answers")
        self._responding: set[asyncio.Task[None]] = set()
        self._count = 0
        callback = self.responder(self._continue)
        link.run(lambda: link.client.subscribe(f"{self._subject}.*", cb=callback), "cannot subscribe")

    def responder(self, answer: Callable[[Msg], Work[Reply | None]]) -> Callable[[Msg], Work[None]]:
        """A subscription's callback that sends what `answer` gives, without keeping the next request waiting."""

        async def respond(request: Msg) -> None:
            try:
                if (reply := await answer(request)) is not None:
                    with suppress(*PASSING):
                        # Not by `respond`, which would send the request's headers back.
                        await self._link.client.publish(request.reply, reply.encode())
            except Exception:
                logger().exception("a request failed")

        async def on_request(request: Msg) -> None:
            self._responding.add(task := asyncio.create_task(respond(request)))
            task.add_done_callback(self._responding.discard)

        return on_request

    def at_once(self, lane: Lane, reply: Reply, data: Iterator[bytes], sign: Callable[[Reply], Reply]) -> Reply:
        """The first piece of an answer that takes no work."""
        held = self._new(lane, sign, None)
        held.pieces = in_pieces(data, self._link.piece_size, FIRST_PIECE)
        if (first := held.next_piece(reply)).rest is not None:
            held.piece, self._held[held.subject] = asyncio.create_task(asyncio.sleep(0, first)), held
            held.is_being_read = True
        return sign(first)

    async def start(self, lane: Lane, produce: Producer, sign: Callable[[Reply], Reply], wait: float | None) -> Reply:
        """The first piece of an answer, or where to ask for it. `sign` adds what the replica says of itself."""

        def first_piece() -> Reply:
            reply, data = produce()
            held.pieces = in_pieces(data, self._link.piece_size, FIRST_PIECE)
            return held.next_piece(reply)

        held = self._new(lane, sign, wait)
        held.piece = asyncio.create_task(self._in_turn(held, first_piece))
        if (reply := await self._await(held, None if wait is None else FIRST_SIGN)).rest is not None:
            self._held[held.subject] = held
        return reply

    def _new(self, lane: Lane, sign: Callable[[Reply], Reply], wait: float | None) -> _Held:
        self._count += 1
        return _Held(f"{self._subject}.{self._count}", lane, sign, wait)

    async def _in_turn(self, held: _Held, work: Callable[[], Reply]) -> Reply:
        if (turns := self._lanes.get(held.lane)) is None:
            turns = self._lanes[held.lane] = asyncio.Semaphore(LONG_AT_ONCE if held.lane[1] else SHORT_AT_ONCE)
        async with turns:
            if held.number == 0 and not held.is_awaited():
                return Reply(UNABLE)
            return await asyncio.get_running_loop().run_in_executor(self._threads, work)

    async def _await(self, held: _Held, seconds: float | None) -> Reply:
        piece = held.piece
        await asyncio.wait([piece], timeout=seconds or MAX_TIMEOUT)
        held.is_being_read = piece.done() and piece.result().rest is not None
        return held.sign(piece.result() if piece.done() else Reply(WORKING, rest=held.subject))

    async def _continue(self, request: Msg) -> Reply | None:
        """Answers a request for the piece whose number it holds. An empty request discards the answer."""
        if not request.data:
            self._held.pop(request.subject, None)
            return None
        number, held = int(request.data), self._held.get(request.subject)
        if held is None:
            gone = pack_error(Error(f"a replica holds an unread answer for {IDLE_SECONDS} s"))
            return Reply(REFUSED, data=gone) if number else Reply(UNABLE)
        held.asked = time.monotonic()
        if number > held.number:
            held.number += 1
            held.piece = asyncio.create_task(self._in_turn(held, held.later_piece))
        reply = await self._await(held, None if wait_of(request) is None else NEXT_SIGN)
        # An earlier request may have been on its way while the client went on.
        return reply if number == held.number else None

    def expire(self) -> None:
        """Discards idle answers and any beyond MOST_HELD, since a held scan keeps replaced files on the disk.

        Those are taken from the tenants that have the most.
        """
        ranked, by_tenant = [], defaultdict[bytes, int](int)
        for held in sorted(self._held.copy().values(), key=lambda each: -each.asked):
            by_tenant[held.lane[0]] += 1
            ranked.append((by_tenant[held.lane[0]], held))
        for place, (_, held) in enumerate(sorted(ranked, key=lambda pair: pair[0])):
            if place >= MOST_HELD or held.is_idle():
                self._held.pop(held.subject, None)

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        self._held.clear()
