"""A stream's messages, in order and without a gap; and its time.

The stream's leader republishes each as it is stored. That is quick but may lose some, so what is missing is fetched
by its sequence.
"""

import asyncio
import threading
import time
from base64 import b64decode
from collections import deque
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from nats.aio.msg import Msg
from nats.aio.subscription import Subscription
from nats.js.errors import NotFoundError

from keyrange.cluster.attempts import PASSING, NotNow
from keyrange.cluster.link import Link
from keyrange.cluster.protocol import MAX_TIMEOUT
from keyrange.cluster.streaminfo import ask_jetstream, leaders_info, microseconds
from keyrange.errors import Error
from keyrange.instance.background import logger

POLL_SECONDS, STALE_SECONDS = 0.5, 4
# A server that has only just started may deny having a stream for a moment.
LOST_SECONDS = 5
# Missing messages are fetched in rounds. A round grows, up to the first number of messages, while it takes less than
# the second number of seconds. So a slow link is kept busy, and never has more waiting than NATS puts up with.
LARGEST_ROUND, ROUND_SECONDS = 64, 0.5
WAITING_BYTES = 32 << 20
CHECK_SECONDS = 5


class TrimmedError(Error):
    """The next message is only in a checkpoint."""


class LostWritesError(Error):
    """The stream lacks a message that the replica has applied. That was `found_at` this time of NATS's."""

    def __init__(self, message: str, found_at: int = 0) -> None:
        super().__init__(message)
        self.found_at = found_at


class Stamped(NamedTuple):
    """A message, and when the stream's leader stored it, in microseconds since 1970."""

    data: bytes
    timestamp: int


class Feed:
    """`first` and `last` are the stream's oldest and newest sequence; `last` is None until the stream has said.

    `size` is its mean message size. It `is_lost` while NATS says that there is no such stream.
    """

    def __init__(self, link: Link, shard: int) -> None:
        self._link, self._shard, self._stream = link, shard, link.names.stream(shard)
        self._changed, self._nudged = threading.Condition(), asyncio.Event()
        # Messages by sequence, `_bytes` in all. `_wanted` is the next to apply.
        self._waiting: dict[int, Stamped] = {}
        self._bytes = self.first = self._wanted = self.size = 0
        self.last: int | None = None
        self._round, self._is_overflowing, self._is_closed = 2, False, False
        self.is_lost, self._missed_since = False, 0.0
        # The last sequence that the leader has reported, and how often that has gone down; and the `_era` in which the
        # stream was last seen to have what the replica has.
        self._reported = self._setbacks = 0
        self._checked: tuple[int, int] | None = None
        self._subscription: Subscription | None = None
        # How far the clock of the stream's leader is ahead of this process's monotonic one.
        self._clock_offset = 0
        # The stream's last sequences at recent monotonic times; and the last such time whose sequence was applied.
        self._ends: deque[tuple[float, int]] = deque(maxlen=100)
        self._level_at = time.monotonic()
        link.run(self._start, "cannot follow the stream")

    async def _start(self) -> None:
        await self._listen_if_useful()
        self._filling = asyncio.create_task(self._fill())

    async def _on_message(self, message: Msg) -> None:
        headers = message.headers or {}
        self._offer(int(headers["Nats-Sequence"]), Stamped(message.data, microseconds(headers["Nats-Time-Stamp"])))

    def _offer(self, sequence: int, message: Stamped) -> None:
        with self._changed:
            if sequence >= self._wanted and sequence not in self._waiting:
                if self._bytes < WAITING_BYTES or sequence < self._wanted + LARGEST_ROUND:
                    self._waiting[sequence] = message
                    self._bytes += len(message.data)
                else:
                    self._is_overflowing = True
            if self.last is not None:
                self.last = max(self.last, sequence)
            self._changed.notify()

    async def _fill(self) -> None:
        while not self._is_closed:
            self._nudged.clear()
            try:
                await self._listen_if_useful()
                self._note(await self._link.insisting(self._info, MAX_TIMEOUT, shard=self._shard))
                until = time.monotonic() + POLL_SECONDS
                while (missing := self._missing()) and time.monotonic() < until:
                    await self._fetch_round(missing)
                if missing:
                    continue
            except PASSING:
                pass
            except Exception as error:
                # Such as a MemoryError, while another thread has taken all. Nothing would start this loop again.
                logger().warning("shard %d cannot fetch its messages: %r", self._shard, error)
            with suppress(TimeoutError):
                async with asyncio.timeout(POLL_SECONDS):
                    await self._nudged.wait()

    async def _listen_if_useful(self) -> None:
        """New messages for which there is no room would only take the link from the old ones that are needed first."""
        if self._is_overflowing and (self.last or 0) < self._wanted + LARGEST_ROUND:
            self._is_overflowing = False
        if self._is_overflowing and (subscription := self._subscription) is not None:
            self._subscription = None
            await subscription.unsubscribe()
        elif not self._is_overflowing and self._subscription is None:
            subject = self._link.names.subject("feed", self._shard)
            self._subscription = await self._link.client.subscribe(subject, cb=self._on_message)

    async def _info(self, seconds: float) -> tuple[Any, float]:
        asked = time.monotonic()
        try:
            info = await leaders_info(self._link.client, self._stream, seconds)
        except NotFoundError:
            self._missed_since = self._missed_since or asked
            self.is_lost = asked > self._missed_since + LOST_SECONDS
            raise
        self.is_lost, self._missed_since = False, 0.0
        self._clock_offset = microseconds(info["ts"]) - time.monotonic_ns() // 1000
        return info["state"], asked

    def _note(self, answer: tuple[Any, float]) -> None:
        state, asked = answer
        with self._changed:
            # A newer message may have been republished while the answer was on its way.
            self.first, self.last = state["first_seq"], max([state["last_seq"], *self._waiting])
            self.size = state["bytes"] // state["messages"] if state["messages"] else self.size
            self._setbacks += state["last_seq"] < self._reported
            self._reported = state["last_seq"]
            self._ends.append((asked, state["last_seq"]))
            self._changed.notify()

    def _missing(self) -> list[int]:
        with self._changed:
            if self._wanted < max(1, self.first):
                return []
            ahead = range(self._wanted, min((self.last or 0) + 1, self._wanted + LARGEST_ROUND))
            return [each for each in ahead if each not in self._waiting][: self._round]

    async def _fetch_round(self, missing: list[int]) -> None:
        started, connections, size = time.monotonic(), self._link.client.stats["reconnects"], self._round
        self._round = 1
        attempts = (
            self._link.insisting(partial(self._fetch, each), MAX_TIMEOUT, shard=self._shard) for each in missing
        )
        if not all(found is True for found in await asyncio.gather(*attempts, return_exceptions=True)):
            raise TimeoutError
        if self._link.client.stats["reconnects"] == connections:
            fitting = int(len(missing) * ROUND_SECONDS / max(time.monotonic() - started, 1e-3))
            self._round = max(1, min(fitting, max(size, 2 * len(missing)), LARGEST_ROUND))

    async def _fetch(self, sequence: int, seconds: float) -> bool:
        """False if the stream does not have the message, which may have been trimmed meanwhile."""
        try:
            stored = (await ask_jetstream(self._link.client, "MSG.GET", self._stream, seconds, seq=sequence))["message"]
        except NotFoundError:
            return False
        self._offer(stored["seq"], Stamped(b64decode(stored.get("data", "")), microseconds(stored["time"])))
        return True

    def _era(self) -> tuple[int, int]:
        return self._link.client.stats["reconnects"], self._setbacks

    @property
    def is_checked(self) -> bool:
        """False once NATS may have been replaced, as by an earlier copy of its disks, until `check` has passed."""
        return self._checked == self._era()

    def doubt(self) -> None:
        """For a store that has just been opened, and so has not been checked."""
        self._checked = None

    def check(self, sequence: int, timestamp: int, lost_at: int = 0) -> None:
        """Raises LostWritesError unless the stream has this message, or has trimmed it. A `timestamp` of 0 fits any.

        Otherwise new writes would get sequences that the replica takes for applied, and be acknowledged without effect.
        If that was found before, at `lost_at`, only the very message or a newer stream will do.
        """

        async def attempt(seconds: float) -> None:
            era, client = self._era(), self._link.client
            info = await leaders_info(client, self._stream, seconds)
            state, lost = info["state"], partial(LostWritesError, found_at=microseconds(info["ts"]))
            if state["last_seq"] < sequence:
                if seconds > CHECK_SECONDS / 2:
                    raise NotNow("a leader that has just been elected may still be storing its last messages")
                raise lost(f"the stream ends at {state['last_seq']}, but {sequence} was applied")
            if timestamp and sequence >= state["first_seq"]:
                stored = (await ask_jetstream(client, "MSG.GET", self._stream, seconds, seq=sequence))["message"]
                if microseconds(stored["time"]) != timestamp:
                    raise lost(f"the stream has another message {sequence} than the one that was applied")
            elif microseconds(info["created"]) < lost_at:
                raise lost(f"the stream has gone on without message {sequence}, which was applied")
            with self._changed:
                # These may be from before the stream was replaced.
                self._waiting, self._bytes = {}, 0
            self._checked = era

        self._link.insist(attempt, "cannot check the stream", CHECK_SECONDS, shard=self._shard)

    def now(self) -> int:
        """The time on the stream's leader, once `last` is known.

        It is behind by the time that an answer took to get here, and so never ahead of the next message's timestamp.
        """
        return self._clock_offset + time.monotonic_ns() // 1000

    def is_stale(self) -> bool:
        """For the link's loop: whether the replica may lack writes that are some seconds old."""
        while self._ends and self._ends[0][1] < self._wanted:
            self._level_at = self._ends.popleft()[0]
        return time.monotonic() > self._level_at + STALE_SECONDS

    def nudge(self) -> None:
        """Has missing messages fetched at once, instead of at the next poll."""
        self._link.soon(self._nudged.set)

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
                if self.first > sequence:
                    raise TrimmedError(f"the stream starts at {self.first}, and {sequence} is next")
                if self.last is not None and self.last >= sequence:
                    self.nudge()
                self._changed.wait(POLL_SECONDS)
            return self._waiting.get(sequence)

    def close(self) -> None:
        async def stop() -> None:
            self._filling.cancel()
            if self._subscription is not None:
                await self._subscription.unsubscribe()

        self._is_closed = True
        self._link.spawn(stop)
        with self._changed:
            self._changed.notify()
