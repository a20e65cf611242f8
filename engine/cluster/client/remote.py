"""A client's way to one shard: writes go to its stream, and questions to any of its replicas."""

import os
import time
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from keyrange.checks import batch_too_large
from keyrange.cluster.formats import format_of_read, format_of_write
from keyrange.cluster.link import Link, NotNow
from keyrange.cluster.protocol import (
    BUSY,
    CHECKED,
    DISCARD,
    END,
    FIRST_FORMAT,
    OK,
    OUTCOME,
    PIECE,
    REFUSED,
    STAMP,
    WRITE_ID,
    Message,
    Reply,
    in_pieces,
    unpack_error,
)
from keyrange.cluster.terms import check_before_sending
from keyrange.errors import InvalidInputError, TimedOutError, UnavailableError
from keyrange.limits import MAX_BATCH
from keyrange.records import wire

UNKNOWN = "the write may or may not take effect"
SECONDS_TO_DISCARD = 1
# A load or a new index outlasts the timeout, so a write waits this many seconds while a replica is at work.
LONGEST_APPLYING = 3600.0


class RemoteShard:
    """One shard, as one client sees it. Each read names the newest sequence seen, so it never gets an older state."""

    def __init__(self, link: Link, number: int) -> None:
        self._link, self.number = link, number
        # Stream sequences, of which the largest counts. A set needs no lock, which a fork could inherit held.
        self._seen = {0}

    @property
    def seen(self) -> int:
        return max(self._seen.copy())

    def saw(self, sequence: int) -> None:
        self._seen.add(sequence)
        self._seen.difference_update(sorted(self._seen.copy())[:-1])

    def require_open(self) -> None:
        self._link.require_open()

    def catch_up(self) -> None:
        """Makes later reads wait for everything that is in the shard's stream by now."""
        stream = self._link.names.stream(self.number)
        info = self._link.insist(lambda _: self._link.jetstream.stream_info(stream), self._no_quorum())
        self.saw(info.state.last_seq)

    def _no_quorum(self) -> str:
        return f"shard {self.number}'s stream does not answer; two of its three NATS servers must run"

    def read(self, operation: str, prefix: bytes, arguments: Iterable[Any], timeout: float | None) -> Iterator[Any]:
        """Asks a replica. Yields the result; or for an iterator None, and then its items."""
        request = wire.pack([format_of_read(operation), self.seen, operation, prefix, *arguments])
        if len(request) > (limit := self._link.client.max_payload):
            raise InvalidInputError(f"a read's arguments are limited to NATS's max_payload, {limit:,} bytes")
        try:
            return self._values(
                self._ask(request, (OK, REFUSED), f"no replica of shard {self.number} answers", timeout)
            )
        except UnavailableError as error:
            if timeout is None:
                raise
            raise TimedOutError(f"shard {self.number} did not answer within the timeout") from error

    def write(self, operation: str, prefix: bytes, arguments: Sequence[Any], packed_items: Iterable[bytes]) -> Any:
        """Appends a write to the stream, waits until a replica has applied it, and returns or raises its outcome."""
        header = wire.pack([operation, prefix, *arguments])
        check_before_sending(header)
        sequence = self._append(chain([header], packed_items), format_of_write(operation, arguments))
        request = wire.pack([FIRST_FORMAT, sequence, OUTCOME, prefix])
        problem = f"shard {self.number} has stored the write, but no replica has said whether it was refused"
        deadline = time.monotonic() + LONGEST_APPLYING
        while (reply := self._ask(request, (OK, REFUSED, BUSY), problem, None)).status == BUSY:
            if time.monotonic() > deadline:
                raise UnavailableError(f"{problem} (it is still being applied after {LONGEST_APPLYING:g} s)")
        return next(self._values(reply))

    def _append(self, packed: Iterable[bytes], version: int) -> int:
        """Publishes a write, in pieces if it is large. Returns the sequence of its last message."""
        write, sent = int(time.time()).to_bytes(STAMP) + CHECKED + os.urandom(WRITE_ID - STAMP - len(CHECKED)), 0
        try:
            for piece, more in in_pieces(packed, self._link.piece_size):
                sequence = self._publish(Message(PIECE if more else END, write, sent, piece), version, None)
                sent += 1
        except BaseException:
            if sent:
                with suppress(UnavailableError):
                    self._publish(Message(DISCARD, write, sent, b""), version, SECONDS_TO_DISCARD)
            raise
        return sequence

    def _publish(self, message: Message, version: int, seconds: float | None) -> int:
        subject, stored = self._link.names.subject("log", self.number), message.encode(version)
        id = f"{message.write.hex()}.{message.kind}.{message.pieces}"

        async def attempt(left: float) -> int:
            return (await self._link.jetstream.publish(subject, stored, left, headers={"Nats-Msg-Id": id})).seq

        return self._link.insist(attempt, f"{self._no_quorum()}; {UNKNOWN}", seconds)

    def _ask(self, request: bytes, accepted: tuple[int, ...], problem: str, seconds: float | None) -> Reply:
        subject = self._link.names.subject("ask", self.number)

        async def attempt(left: float) -> Reply:
            reply = Reply.decode((await self._link.client.request(subject, request, left)).data)
            if reply.status not in accepted:
                raise NotNow(reply.data.decode(errors="replace") or "none has caught up")
            return reply

        reply = self._link.insist(attempt, problem, seconds, growth=1.5)
        self.saw(reply.applied)
        return reply

    def _values(self, first: Reply) -> Iterator[Any]:
        if first.status == REFUSED:
            raise unpack_error(b"".join(self._pieces(first)))
        pieces = self._pieces(first)
        if first.rest is not None:
            # Once the iterator is freed, an empty request tells the replica to let the rest of the answer go.
            weakref.finalize(pieces, self._link.spawn, partial(self._link.client.publish, first.rest)).atexit = False
        return wire.unpack_each(pieces)

    def _pieces(self, reply: Reply) -> Iterator[bytes]:
        async def fetch(subject: str, number: int, left: float) -> Reply:
            return Reply.decode((await self._link.client.request(subject, b"%d" % number, left)).data)

        number, problem = 0, f"the replica of shard {self.number} that began this answer cannot finish it"
        yield reply.data
        while reply.rest is not None:
            number += 1
            reply = self._link.insist(partial(fetch, reply.rest, number), problem, growth=2)
            if reply.status != OK:
                raise UnavailableError(f"{problem} ({unpack_error(reply.data)})")
            yield reply.data


class Address(NamedTuple):
    """A tenant on a shard, and the arguments that every call there starts with."""

    shard: RemoteShard
    prefix: bytes
    leading: tuple[Any, ...] = ()

    def of(self, name: str | bytes, id: int) -> "Address":
        return self._replace(leading=([name, id],))

    def read(self, operation: str, *arguments: Any, timeout: float | None = None) -> Any:
        return next(self.shard.read(operation, self.prefix, (*self.leading, *arguments), timeout))

    def read_latest(self, operation: str, *arguments: Any) -> Any:
        """As `read`, but from a replica that has every write that any client has finished."""
        self.shard.catch_up()
        return self.read(operation, *arguments)

    def iterate(self, operation: str, *arguments: Any) -> Iterator[Any]:
        values = self.shard.read(operation, self.prefix, (*self.leading, *arguments), None)
        next(values)
        return values

    def write(self, operation: str, *arguments: Any, items: Iterable[Any] = ()) -> Any:
        packed, size = [], 0
        for item in map(wire.pack, items):
            if (size := size + len(item)) > MAX_BATCH:
                raise batch_too_large()
            packed.append(item)
        return self.shard.write(operation, self.prefix, (*self.leading, *arguments), packed)

    def load(self, operation: str, *arguments: Any, items: Iterable[Any]) -> None:
        self.shard.write(operation, self.prefix, (*self.leading, *arguments), map(wire.pack, items))


def not_offered(what: str) -> InvalidInputError:
    return InvalidInputError(f"a connected store does not offer {what}; docs/shards.md lists what it leaves out")
