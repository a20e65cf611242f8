"""Putting a write into a shard's stream, for clients and for nodes."""

import errno
import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

from nats.js.errors import APIError

from keyrange.cluster.link import Link
from keyrange.cluster.protocol import (
    CHECKED,
    DISCARD,
    END,
    FIRST_FORMAT,
    FORMAT,
    LATE,
    MARK,
    MILLION,
    PIECE,
    STAMP,
    WRITE_ID,
    Message,
    Reply,
    in_pieces,
)
from keyrange.errors import StorageError, UnavailableError

UNKNOWN = "the write may or may not take effect"
SECONDS_TO_DISCARD = 1
# A write comes late if its sender had the shard's time wrong, as after a sleep. The refusal tells it the right one.
TRIES_IF_LATE = 3
# A large write asks after this many pieces whether NATS still has room.
PIECES_UNASKED = 4
# JetStream's codes for having reached a limit: of the account, of the server's resources or storage, of the stream.
NO_ROOM = 10002, 10023, 10047
STORE_FAILED = 10077


def is_lack_of_room(error: BaseException) -> bool:
    if not isinstance(error, APIError):
        return False
    return error.err_code in NO_ROOM or (error.err_code == STORE_FAILED and "exceeded" in (error.description or ""))


def nats_is_full(consequence: str) -> StorageError:
    message = f"NATS's store is full, so {consequence}; delete data, or raise its max_file_store or account limit"
    return StorageError(errno.ENOSPC, message)


def no_quorum(shard: int) -> str:
    return f"shard {shard}'s stream does not answer; two of its three NATS servers must run"


def _new_id(now: int) -> bytes:
    began = now // MILLION or int(time.time())
    return began.to_bytes(STAMP) + CHECKED + os.urandom(WRITE_ID - STAMP - len(CHECKED))


class Appender:
    """`now` gives the shard's time, and 0 while nodes of version 0.1.0 may follow it, which know no deadlines."""

    def __init__(self, link: Link, shard: int, now: Callable[[], int]) -> None:
        self._link, self._shard, self._now = link, shard, now

    def write(
        self,
        packed: Iterable[bytes],
        version: int,
        outcome_of: Callable[[int], Reply],
        await_room: Callable[[], None] = lambda: None,
    ) -> Reply:
        """Publishes a write, in pieces if it is large, and returns what `outcome_of` says of its last sequence."""
        write, sent = _new_id(self._now()), 0
        try:
            for piece, more in in_pieces(packed, self._link.piece_size):
                if more:
                    self._publish(Message(PIECE, write, sent, piece), version, None)
                    if (sent := sent + 1) % PIECES_UNASKED == 0:
                        await_room()
            return self._end(Message(END, write, sent, piece), version, outcome_of)
        except BaseException:
            if sent:
                with suppress(UnavailableError, StorageError):
                    self.discard(write, sent)
            raise

    def discard(self, write: bytes, pieces: int) -> None:
        """Gives up a write that has not ended."""
        self._publish(Message(DISCARD, write, pieces, b""), FIRST_FORMAT, SECONDS_TO_DISCARD)

    def _end(self, end: Message, version: int, outcome_of: Callable[[int], Reply]) -> Reply:
        for _ in range(TRIES_IF_LATE):
            now = self._now()
            deadline = now and now + int(self._link.timeout * MILLION)
            sequence, copies = self._publish(end._replace(deadline=deadline), version, None)
            if (outcome := outcome_of(sequence)).status != LATE:
                return outcome
            # Another copy may have come in time, and have been forgotten since.
            if copies > 1:
                raise UnavailableError(f"shard {self._shard}'s stream answered only after the timeout; {UNKNOWN}")
        raise UnavailableError(f"the write reached shard {self._shard} only after the timeout, so nothing was changed")

    def mark(self, data: bytes) -> int:
        """Publishes a MARK, and returns its sequence."""
        return self._publish(Message(MARK, _new_id(self._now()), 0, data), FORMAT, None)[0]

    def _publish(self, message: Message, version: int, seconds: float | None) -> tuple[int, int]:
        """Returns the message's sequence, and how many copies of it may have been stored."""
        link, stored = self._link, message.encode(version)
        # The stream drops most duplicates by this id, which spares the replicas from doing so.
        headers = {"Nats-Msg-Id": f"{message.write.hex()}.{message.kind}.{message.pieces}.{message.deadline}"}
        copies, is_full = 0, False

        async def attempt(left: float) -> int:
            nonlocal copies, is_full
            publish = partial(link.jetstream.publish, link.names.subject("log", self._shard), headers=headers)
            copies += 1
            try:
                return (await publish(stored, left)).seq
            except APIError as error:
                if is_lack_of_room(error):
                    copies, is_full = copies - 1, True
                    # The nodes make what room they can, so the next attempt may pass.
                    await link.client.publish(link.names.subject("full", self._shard))
                raise

        try:
            return link.insist(attempt, f"{no_quorum(self._shard)}; {UNKNOWN}", seconds, shard=self._shard), copies
        except UnavailableError:
            if is_full:
                raise nats_is_full(UNKNOWN if copies and message.kind == END else "nothing was changed") from None
            raise
