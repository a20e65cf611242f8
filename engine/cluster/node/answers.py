"""Answers too long for one message, held while their clients fetch them piece by piece."""

import os
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from typing import Any

from nats.aio.msg import Msg

from keyrange.cluster.link import Link
from keyrange.cluster.protocol import OK, REFUSED, Reply, in_pieces, pack_error
from keyrange.errors import Error
from keyrange.instance.background import logger

FIRST_PIECE = 32 << 10
MOST_HELD, IDLE_SECONDS = 1000, 300
THREADS = 4


def answering(link: Link, threads: Executor, answer: Any) -> Any:
    """A subscription's callback that runs `answer(message)` on one of the threads, and sends the Reply it gives."""

    def work(message: Msg) -> None:
        try:
            reply = answer(message)
        except Exception:
            logger().exception("a request failed")
        else:
            link.spawn(partial(message.respond, reply.encode()))

    async def on_request(message: Msg) -> None:
        threads.submit(work, message)

    return on_request


class _Held:
    def __init__(self, pieces: Iterator[tuple[bytes, bool]]) -> None:
        self.pieces, self.turn, self.used = pieces, threading.Lock(), time.monotonic()
        # The last piece is kept, since it is asked for again if it is lost.
        self.number, self.last = 0, Reply(OK)


class Answers:
    def __init__(self, link: Link) -> None:
        self._link, self._subject = link, link.names.subject("rest", os.urandom(8).hex())
        self._held: dict[str, _Held] = {}
        self._threads = ThreadPoolExecutor(THREADS, "keyrange answers")
        callback = answering(link, self._threads, self._next_piece)
        link.run(lambda: link.client.subscribe(f"{self._subject}.*", cb=callback), "cannot subscribe")

    def start(self, status: int, applied: int, packed: Iterator[bytes]) -> Reply:
        pieces = in_pieces(packed, self._link.piece_size, FIRST_PIECE)
        piece, more = next(pieces)
        if not more:
            return Reply(status, applied, piece)
        subject = f"{self._subject}.{os.urandom(8).hex()}"
        self._held[subject] = _Held(pieces)
        return Reply(status, applied, piece, subject)

    def _next_piece(self, request: Msg) -> Reply:
        """Answers a request for the piece whose number it holds. An empty request discards the answer."""
        held = self._held.get(request.subject) if request.data else self._held.pop(request.subject, None)
        if held is None or not request.data:
            return Reply(REFUSED, data=pack_error(Error(f"a replica holds an unread answer for {IDLE_SECONDS} s")))
        with held.turn:
            held.used = time.monotonic()
            if int(request.data) > held.number:
                held.number += 1
                try:
                    piece, more = next(held.pieces)
                    held.last = Reply(OK, data=piece, rest=request.subject if more else None)
                except Exception as error:
                    held.last = Reply(REFUSED, data=pack_error(error))
            return held.last

    def expire(self) -> None:
        """Discards idle answers and any beyond MOST_HELD, since a held scan keeps replaced files on the disk."""
        by_use = sorted(self._held.copy().items(), key=lambda pair: -pair[1].used)
        for rank, (subject, held) in enumerate(by_use):
            if rank >= MOST_HELD or held.used < time.monotonic() - IDLE_SECONDS:
                self._held.pop(subject, None)

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        self._held.clear()
