"""Putting a question to one of a shard's replicas, and fetching the answer."""

import time
import weakref
from collections.abc import Callable, Iterator
from functools import partial

import nats.errors

from keyrange.cluster.attempts import PASSING, NotNow
from keyrange.cluster.link import Link
from keyrange.cluster.loopthread import Work
from keyrange.cluster.protocol import OK, REFUSED, WAIT, WORKING, Reply
from keyrange.cluster.refusals import unpack_error
from keyrange.errors import UnavailableError

# NATS gives each request to any replica, also to one that is frozen or cut off. After such a request, a client keeps to
# a replica that has answered for this many seconds.
LOYAL_SECONDS = 30
# A replica that is at work says so several times a second. After this many seconds without that, another is asked.
SILENT_SECONDS = 3
HEADER_BYTES = 64


class Asker:
    """`heard` is told of each reply to a question."""

    def __init__(self, link: Link, shard: int, heard: Callable[[Reply], None]) -> None:
        self._link, self._shard, self._heard = link, shard, heard
        # These are used only on the link's loop: the subject of the replica to keep to, and until when; and whether the
        # next one that answers well is to be kept to.
        self._favourite, self._until, self._is_choosing = "", 0.0, False

    def ask(self, request: bytes, accepted: tuple[int, ...], problem: str, seconds: float | None) -> Reply:
        """The first piece of an answer that has one of the `accepted` statuses."""
        seconds = self._link.timeout if seconds is None else seconds
        return self._link.run(partial(self._ask, request, accepted, time.monotonic() + seconds), problem)

    async def _ask(self, request: bytes, accepted: tuple[int, ...], deadline: float) -> Reply:
        attempts = silences = 0

        async def attempt(left: float) -> Reply:
            nonlocal attempts
            if (attempts := attempts + 1) > 1:
                self._choose_anew()
            client = self._link.client
            headers = {WAIT: f"{left:.3f}"} if len(request) + HEADER_BYTES <= client.max_payload else None
            reply = Reply.decode((await client.request(self._subject(), request, left, headers=headers)).data)
            if reply.status not in (WORKING, *accepted):
                raise NotNow(reply.data.decode(errors="replace") or "none has caught up")
            return reply

        while True:
            reply = await self._link.insisting(attempt, deadline - time.monotonic(), 1.5, shard=self._shard)
            self._judge(reply)
            if reply.status == WORKING:
                reply = await self._await_work(reply, deadline)
            # The question may be what ends them, and the last replica must not follow.
            if reply.status == WORKING and (silences := silences + 1) == 2:
                raise NotNow("two fell silent while they worked on it")
            if reply.status in accepted:
                self._heard(reply)
                return reply

    def _subject(self) -> str:
        return self._favourite if time.monotonic() < self._until else self._link.names.subject("ask", self._shard)

    def _choose_anew(self) -> None:
        self._until, self._is_choosing = 0.0, True

    def _judge(self, reply: Reply) -> None:
        if reply.stale:
            # Its answer is taken, since without a quorum there is no other. But this client may be the one cut off.
            self._choose_anew()
            self._link.doubt(self._shard)
        elif self._is_choosing and reply.replica is not None:
            self._favourite, self._until, self._is_choosing = reply.replica, time.monotonic() + LOYAL_SECONDS, False

    async def _await_work(self, reply: Reply, deadline: float) -> Reply:
        """Polls for the first piece. The reply is still WORKING if the replica has fallen silent."""
        while reply.status == WORKING and reply.rest is not None:
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError("one was still at work")
            try:
                reply = await self._link.insisting(
                    partial(self._fetch, reply.rest, 0), min(left, SILENT_SECONDS), shard=self._shard
                )
            except (*PASSING, UnavailableError):
                if time.monotonic() < deadline:
                    break
        return reply

    async def _fetch(self, subject: str, number: int, left: float) -> Reply:
        client = self._link.client
        try:
            reply = await client.request(subject, b"%d" % number, left, headers={WAIT: f"{left:.3f}"})
        except nats.errors.NoRespondersError:
            if number:
                raise  # Its node may only be moving to another server, and no other has this answer.
            raise self._cannot_finish("it has gone") from None
        return Reply.decode(reply.data)

    def _cannot_finish(self, cause: object) -> UnavailableError:
        return UnavailableError(f"{self._problem()} ({cause})")

    def _problem(self) -> str:
        return f"the replica of shard {self._shard} that began this answer cannot finish it"

    def pieces(self, first: Reply) -> Iterator[bytes]:
        """The data of an answer, from its first piece on."""
        pieces = self._pieces(first)
        if first.rest is not None:
            # Once the iterator is freed, an empty request tells the replica to let the rest of the answer go.
            weakref.finalize(pieces, self._link.spawn, partial(self._link.client.publish, first.rest)).atexit = False
        return pieces

    def _pieces(self, reply: Reply) -> Iterator[bytes]:
        number = 0
        yield reply.data
        while (subject := reply.rest) is not None:
            number, deadline = number + 1, time.monotonic() + self._link.timeout
            fetch = partial(self._fetch, subject, number)
            while (reply := self._next(fetch, deadline)).status == WORKING:
                pass
            if reply.status != OK:
                raise self._cannot_finish(unpack_error(reply.data) if reply.status == REFUSED else "it has failed")
            yield reply.data

    def _next(self, fetch: Callable[[float], Work[Reply]], deadline: float) -> Reply:
        return self._link.insist(fetch, self._problem(), deadline - time.monotonic(), 2, shard=self._shard)
