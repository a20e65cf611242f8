"""Where a replica takes clients' requests: on the link's event loop, so that it answers while all threads work."""

import asyncio
import errno
import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from nats.aio.msg import Msg
from nats.aio.subscription import Subscription

from keyrange.checks import from_later_release
from keyrange.cluster.attempts import PASSING
from keyrange.cluster.link import Link
from keyrange.cluster.node.answers import FIRST_PIECE, Answers, wait_of
from keyrange.cluster.node.feed import Feed
from keyrange.cluster.node.operations.listing import READS
from keyrange.cluster.node.operations.operation import known
from keyrange.cluster.node.shardreads import SHARD_READS
from keyrange.cluster.node.state import FAULTS, State
from keyrange.cluster.protocol import (
    BUSY,
    FORMAT,
    OK,
    OUTCOME,
    REFUSED,
    UNABLE,
    Addressee,
    Reply,
    packed_result,
    prefix_in,
)
from keyrange.cluster.refusals import pack_error
from keyrange.errors import Error, StorageError
from keyrange.records import wire

# A request waits for the sequence that it names: FIRST_WAIT, since the message is usually on its way, and SECOND_WAIT
# after nudging the feed. Together they are shorter than a client's patience.
FIRST_WAIT, SECOND_WAIT = 0.05, 0.25


class Question(NamedTuple):
    """`deadline` is the monotonic time at which its client gives up, if it has said."""

    operation: str
    addressee: Addressee
    arguments: list[Any]
    deadline: float | None


class Desk:
    """The replica sets `is_applying` while it works on a message, and duties set `is_full` and `is_pausing`."""

    def __init__(
        self, link: Link, shard: int, feed: Feed, answers: Answers, report: Callable[[BaseException], None]
    ) -> None:
        self._link, self._feed, self._answers, self._report = link, feed, answers, report
        self._shared = link.names.subject("ask", shard)
        self._own = f"{self._shared}.{os.urandom(8).hex()}"
        self._state: State | None = None
        self._subscriptions: list[Subscription] = []
        # What each waiting request waits on, with the sequence that it needs.
        self._waiting: dict[asyncio.Future[None], int] = {}
        self.is_applying = self.is_full = self.is_pausing = False
        self.objection: str | None = None

    def open(self, state: State) -> None:
        async def subscribe() -> None:
            callback, client = self._answers.responder(self._answer), self._link.client
            self._subscriptions.append(await client.subscribe(self._shared, "replicas", callback))
            self._subscriptions.append(await client.subscribe(self._own, cb=callback))

        self._state = state
        self._link.run(subscribe, "cannot subscribe")

    def shut(self) -> None:
        async def unsubscribe() -> None:
            for subscription in subscriptions:
                with suppress(*PASSING):
                    await subscription.unsubscribe()

        subscriptions, self._subscriptions, self._state = self._subscriptions, [], None
        self._link.spawn(unsubscribe)

    def note_progress(self, applied: int) -> None:
        """Called by the thread that applies messages, after each."""
        if self._waiting:
            self._link.soon(partial(self._wake, applied))

    def _wake(self, applied: int) -> None:
        for future in [future for future, sequence in self._waiting.items() if sequence <= applied]:
            del self._waiting[future]
            future.set_result(None)

    async def _has_reached(self, state: State, sequence: int) -> bool:
        self._waiting[future := asyncio.get_running_loop().create_future()] = sequence
        try:
            # Looked at once more, since the other thread may have found nobody waiting.
            if state.applied < sequence and not (await asyncio.wait([future], timeout=FIRST_WAIT))[0]:
                self._feed.nudge()
                await asyncio.wait([future], timeout=SECOND_WAIT)
        finally:
            self._waiting.pop(future, None)
        return state.applied >= sequence

    def _sign(self, state: State, reply: Reply) -> Reply:
        now = state.clock and max(state.clock, self._feed.now())
        return Reply(*reply[:4], now, self._own, self._feed.is_stale(), self.is_full, self.is_pausing)

    async def _answer(self, request: Msg) -> Reply:
        if (state := self._state) is None or self.objection is not None:
            return Reply(UNABLE)
        sign, wait = partial(self._sign, state), wait_of(request)
        deadline = None if wait is None else time.monotonic() + wait
        try:
            version, sequence, operation, addressee, *arguments = wire.unpack(request.data)
            if version > FORMAT:
                raise from_later_release(f"a request of format {version}")
            if state.applied < sequence and not await self._has_reached(state, sequence):
                return sign(Reply(BUSY if self.is_applying else UNABLE))
            prefix = prefix_in(addressee)
            if operation == OUTCOME:
                if not self._feed.is_checked:
                    return Reply(UNABLE, data=b"the stream may have been replaced")
                if self.is_pausing:
                    # This keeps the client, of whatever release, from sending its next write.
                    await asyncio.sleep(SECOND_WAIT)
                    return sign(Reply(BUSY))
                if (outcome := state.notes.outcome(sequence)) is None:
                    return Reply(UNABLE, data=b"its outcome was lost in a crash, or is no longer kept")
                return self._answers.at_once((prefix, False), Reply(outcome[0], sequence), outcome[1], sign)
            is_long = known(SHARD_READS if operation in SHARD_READS else READS, operation, arguments).is_long
        except Exception as error:
            return sign(self._refusal(state, error))
        produce = partial(self._read, state, Question(operation, addressee, arguments, deadline))
        return await self._answers.start((prefix, is_long), produce, sign, wait)

    def _read(self, state: State, question: Question) -> tuple[Reply, Iterator[bytes]]:
        """Runs on one of the threads. It reads the start of the answer, so that an early error is its whole reply."""
        operation, addressee, arguments, deadline = question
        try:
            if operation in SHARD_READS:
                packed = packed_result(SHARD_READS[operation].run(state, *arguments))
            else:
                seconds = None if deadline is None else max(0.0, deadline - time.monotonic())
                packed = state.read(operation, addressee, arguments, self._feed.now(), seconds)
            # Taken after the snapshot, so the answer is never newer than the sequence that its client remembers.
            reply, start, size = Reply(OK, state.applied), [], 0
            while size <= FIRST_PIECE and (data := next(packed, None)) is not None:
                start.append(data)
                size += len(data)
            return reply, chain(start, self._reporting(packed))
        except Exception as error:
            refusal = self._refusal(state, error)
            return refusal, iter([refusal.data])

    def _reporting(self, packed: Iterator[bytes]) -> Iterator[bytes]:
        """The replica must learn of damage that it meets late in an answer too."""
        try:
            yield from packed
        except FAULTS as fault:
            self._report(fault)
            raise

    def _refusal(self, state: State, error: Exception) -> Reply:
        if not isinstance(error, FAULTS):
            return Reply(REFUSED, state.applied, pack_error(error))
        self._report(error)
        # Another replica may be newer. If none is, the client should learn that an upgrade is what it needs.
        if isinstance(error, StorageError) and error.errno == errno.ENOTSUP:
            return Reply(UNABLE, data=str(error).encode())
        if isinstance(error, MemoryError):
            return Reply(REFUSED, state.applied, pack_error(Error("the answer needs more memory than the node has")))
        return Reply(UNABLE)
