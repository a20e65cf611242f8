"""A stream's messages, in order and without a gap; and its time.

The stream's leader republishes each as it is stored. That is quick but may lose some, so what is missing is fetched
by its sequence.
"""

import asyncio
import json
import threading
import time
from base64 import b64decode
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from nats.aio.msg import Msg

from keyrange.cluster.link import PASSING, Link, NotNow
from keyrange.errors import Error

POLL_SECONDS, FETCH_SECONDS = 0.5, 2
FETCHED_AT_ONCE, WAITING_BYTES = 32, 32 << 20
EPOCH, MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)


class TrimmedError(Error):
    """The next message is only in a checkpoint."""


class Stamped(NamedTuple):
    """A message, and when the stream's leader stored it, in microseconds since 1970."""

    data: bytes
    timestamp: int


def _microseconds(moment: str) -> int:
    """NATS gives nanoseconds. Republished and fetched messages both come through here, and so are rounded alike."""
    return (datetime.fromisoformat(moment) - EPOCH) // MICROSECOND


class Feed:
    """`last` is the stream's newest sequence, or None until the stream has said. `size` is its mean message size."""

    def __init__(self, link: Link, shard: int) -> None:
        self._link, self._shard = link, shard
        self._changed, self._nudged = threading.Condition(), asyncio.Event()
        # Messages by sequence, `_bytes` in all. `_first` is the stream's oldest sequence, and `_wanted` the next to
        # apply.
        self._waiting: dict[int, Stamped] = {}
        self._bytes = self._first = self._wanted = self.size = 0
        self.last: int | None = None
        # How far the clock of the stream's leader is ahead of this process's monotonic one.
        self._clock_offset = 0
        link.run(self._start, "cannot follow the stream")

    async def _start(self) -> None:
        async def on_message(message: Msg) -> None:
            headers = message.headers or {}
            self._offer(int(headers["Nats-Sequence"]), Stamped(message.data, _microseconds(headers["Nats-Time-Stamp"])))

        subject = self._link.names.subject("feed", self._shard)
        self._subscription = await self._link.client.subscribe(subject, cb=on_message)
        self._filling = asyncio.create_task(self._fill())

    def _offer(self, sequence: int, message: Stamped) -> None:
        with self._changed:
            has_room = self._bytes < WAITING_BYTES or sequence < self._wanted + FETCHED_AT_ONCE
            if sequence >= self._wanted and sequence not in self._waiting and has_room:
                self._waiting[sequence] = message
                self._bytes += len(message.data)
            if self.last is not None:
                self.last = max(self.last, sequence)
            self._changed.notify()

    async def _ask_jetstream(self, action: str, **request: int) -> Any:
        """Not through nats-py's own calls, since not all of its releases pass the times in the answers on."""
        subject = f"$JS.API.STREAM.{action}.{self._link.names.stream(self._shard)}"
        answer = json.loads(
            (await self._link.client.request(subject, json.dumps(request).encode(), FETCH_SECONDS)).data
        )
        if "error" in answer:
            raise NotNow(answer["error"])
        return answer

    async def _fetch(self, sequence: int) -> None:
        stored = (await self._ask_jetstream("MSG.GET", seq=sequence))["message"]
        self._offer(stored["seq"], Stamped(b64decode(stored.get("data", "")), _microseconds(stored["time"])))

    async def _fill(self) -> None:
        while True:
            self._nudged.clear()
            with suppress(*PASSING):
                info = await self._ask_jetstream("INFO")
                self._clock_offset, state = _microseconds(info["ts"]) - time.monotonic_ns() // 1000, info["state"]
                with self._changed:
                    self._first, self.last = state["first_seq"], state["last_seq"]
                    self.size = state["bytes"] // state["messages"] if state["messages"] else self.size
                    ahead = range(self._wanted, min(state["last_seq"] + 1, self._wanted + FETCHED_AT_ONCE))
                    missing = [each for each in ahead if each not in self._waiting and self._wanted >= self._first]
                    self._changed.notify()
                await asyncio.gather(*(self._fetch(each) for each in missing if each))
            with suppress(TimeoutError):
                await asyncio.wait_for(self._nudged.wait(), POLL_SECONDS)

    def now(self) -> int:
        """The time on the stream's leader, once `last` is known.

        It is behind by the time that an answer took to get here, and so never ahead of the next message's timestamp.
        """
        return self._clock_offset + time.monotonic_ns() // 1000

    def nudge(self) -> None:
        """Has missing messages fetched at once, instead of at the next poll."""

        async def wake() -> None:
            self._nudged.set()

        self._link.spawn(wake)

    def take(self, sequence: int) -> Stamped | None:
        """The message with this sequence, or None if it has not come after a short wait. Earlier ones are discarded."""
        with self._changed:
            if sequence > self._wanted + 1:
                self._waiting = {each: message for each, message in self._waiting.items() if each >= sequence}
                self._bytes = sum(len(message.data) for message in self._waiting.values())
            elif (applied := self._waiting.pop(sequence - 1, None)) is not None:
                self._bytes -= len(applied.data)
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
