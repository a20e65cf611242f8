"""A stream's messages, in order and without a gap.

The stream's leader republishes each as it is stored. That is quick but may lose some, so what is missing is fetched
by its sequence.
"""

import asyncio
import threading
from contextlib import suppress

from nats.aio.msg import Msg

from keyrange.cluster.link import PASSING, Link
from keyrange.errors import Error

POLL_SECONDS, FETCH_SECONDS = 0.5, 2
FETCHED_AT_ONCE, WAITING_BYTES = 32, 32 << 20


class TrimmedError(Error):
    """The next message is only in a checkpoint."""


class Feed:
    """`last` is the stream's newest sequence, or None until the stream has said. `size` is its mean message size."""

    def __init__(self, link: Link, shard: int) -> None:
        self._link, self._shard = link, shard
        self._changed, self._nudged = threading.Condition(), asyncio.Event()
        # Messages by sequence, `_bytes` in all. `_first` is the stream's oldest sequence, and `_wanted` the next to
        # apply.
        self._waiting: dict[int, bytes] = {}
        self._bytes = self._first = self._wanted = self.size = 0
        self.last: int | None = None
        link.run(self._start, "cannot follow the stream")

    async def _start(self) -> None:
        async def on_message(message: Msg) -> None:
            self._offer(int((message.headers or {})["Nats-Sequence"]), message.data)

        subject = self._link.names.subject("feed", self._shard)
        self._subscription = await self._link.client.subscribe(subject, cb=on_message)
        self._filling = asyncio.create_task(self._fill())

    def _offer(self, sequence: int, data: bytes) -> None:
        with self._changed:
            has_room = self._bytes < WAITING_BYTES or sequence < self._wanted + FETCHED_AT_ONCE
            if sequence >= self._wanted and sequence not in self._waiting and has_room:
                self._waiting[sequence] = data
                self._bytes += len(data)
            if self.last is not None:
                self.last = max(self.last, sequence)
            self._changed.notify()

    async def _fill(self) -> None:
        jetstream, stream = self._link.client.jetstream(timeout=FETCH_SECONDS), self._link.names.stream(self._shard)
        while True:
            self._nudged.clear()
            with suppress(*PASSING):
                state = (await jetstream.stream_info(stream)).state
                with self._changed:
                    self._first, self.last = state.first_seq, state.last_seq
                    self.size = state.bytes // state.messages if state.messages else self.size
                    ahead = range(self._wanted, min(state.last_seq + 1, self._wanted + FETCHED_AT_ONCE))
                    missing = [each for each in ahead if each not in self._waiting and self._wanted >= self._first]
                    self._changed.notify()
                for message in await asyncio.gather(*(jetstream.get_msg(stream, each) for each in missing if each)):
                    self._offer(message.seq or 0, message.data or b"")
            with suppress(TimeoutError):
                await asyncio.wait_for(self._nudged.wait(), POLL_SECONDS)

    def nudge(self) -> None:
        """Has missing messages fetched at once, instead of at the next poll."""

        async def wake() -> None:
            self._nudged.set()

        self._link.spawn(wake)

    def take(self, sequence: int) -> bytes | None:
        """The message with this sequence, or None if it has not come after a short wait. Earlier ones are discarded."""
        with self._changed:
            if sequence > self._wanted + 1:
                self._waiting = {each: data for each, data in self._waiting.items() if each >= sequence}
                self._bytes = sum(map(len, self._waiting.values()))
            else:
                self._bytes -= len(self._waiting.pop(sequence - 1, b""))
            self._wanted = sequence
            if sequence not in self._waiting:
                if self._first > sequence:
                    raise TrimmedError(f"the stream starts at {self._first}, and {sequence} is next")
                if self.last is not None and self.last >= sequence:
                    self.nudge()
                self._changed.wait(POLL_SECONDS)
            return self._waiting.get(sequence)

    def close(self) -> None:
        async def stop() -> None:
            self._filling.cancel()
            await self._subscription.unsubscribe()

        self._link.spawn(stop)
        with self._changed:
            self._changed.notify()
