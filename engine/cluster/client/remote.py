"""A client's way to one shard: writes go to its stream, and questions to any of its replicas."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any

from keyrange.cluster.appending import UNKNOWN, Appender, nats_is_full, no_quorum
from keyrange.cluster.client.asking import Asker
from keyrange.cluster.formats import format_of_read, format_of_write
from keyrange.cluster.link import Link
from keyrange.cluster.nodemap import read_map
from keyrange.cluster.protocol import BUSY, FIRST_FORMAT, FORMAT, LATE, OK, OUTCOME, REFUSED, Addressee, Reply
from keyrange.cluster.refusals import unpack_error
from keyrange.cluster.registry import Registry
from keyrange.cluster.status import ask_nodes
from keyrange.cluster.streaminfo import leaders_info
from keyrange.cluster.terms import check_before_sending
from keyrange.errors import InvalidInputError, TimedOutError, UnavailableError
from keyrange.host.threads import rest
from keyrange.meta.names import STORE_PREFIX
from keyrange.records import wire

# A load or a new index outlasts the timeout, so a write waits this many seconds while a replica is at work.
LONGEST_APPLYING = 3600.0
# How often an answer is asked for from its start, if the replicas that give it keep failing halfway.
WHOLE_ATTEMPTS = 3
# Seconds between two questions while NATS is short of room, and for the one question after a write has failed.
PAUSE_SECONDS, GLANCE_SECONDS = 0.1, 0.5
# The writes that pass while NATS is full: those that only take something away, or end what would add more.
ERASING = {
    *("delete_row", "delete_rows", "delete_keys", "pop_row", "pop_last", "drop_table", "drop_tenant"),
    *("delete_record", "delete_records", "delete_where", "drop_collection", "unmark_spread"),
    *("set_quota", "set_analytics", "revoke_key", "cancel_job", "forget_upload"),
}


class RemoteShard:
    """One shard, as one client sees it. Each read names the newest sequence seen, so it never gets an older state."""

    def __init__(self, link: Link, number: int) -> None:
        self.link, self.number = link, number
        self._appender, self._asker = Appender(link, number, self.now), Asker(link, number, self._hear)
        # Stream sequences, of which the largest counts. A set needs no lock, which a fork could inherit held.
        self._seen = {0}
        # The last reply's `now`, and this process's monotonic time at which it came; None before the first.
        self._time: tuple[int, int] | None = None
        self._is_full = False
        # Whether the last `catch_up` found a long write under way; and the bucket, which only then is needed.
        self._is_held_up = False
        self._registry: Registry | None = None

    @property
    def seen(self) -> int:
        return max(self._seen.copy())

    def saw(self, sequence: int) -> None:
        self._seen.add(sequence)
        self._seen.difference_update(sorted(self._seen.copy())[:-1])

    def _hear(self, reply: Reply) -> None:
        self.saw(reply.applied)
        self._is_full = reply.full
        # A replica that is far behind may not have come to the shard's first time yet.
        if reply.now or self._time is None:
            self._time = reply.now, time.monotonic_ns()

    def _ask_for_news(self, seconds: float | None = None) -> Reply:
        """A reply to the cheapest question that nodes of every release answer."""
        request = wire.pack([FIRST_FORMAT, 0, "quota", STORE_PREFIX])
        return self._asker.ask(request, (OK,), f"{self._no_replica()}, so nothing was changed", seconds)

    def now(self) -> int:
        """The shard's time in microseconds, counted on from the last reply. 0 while it may have nodes of 0.1.0."""
        now, heard = self._time or (self._ask_for_news().now, time.monotonic_ns())
        return now and now + (time.monotonic_ns() - heard) // 1000

    def _await_room(self, operation: str) -> None:
        """Waits while the nodes make room in NATS, and raises if they could not."""
        deadline = time.monotonic() + self.link.timeout
        while (news := self._ask_for_news()).pausing and time.monotonic() < deadline:
            rest(PAUSE_SECONDS)
        if (news.full or news.pausing) and operation not in ERASING:
            raise nats_is_full("only deletes are taken")

    def require_open(self) -> None:
        self.link.require_open()

    def _last_sequence(self, seconds: float | None) -> int:
        link, stream, problem = self.link, self.link.names.stream(self.number), no_quorum(self.number)
        info = link.insist(lambda left: leaders_info(link.client, stream, left), problem, seconds, shard=self.number)
        return int(info["state"]["last_seq"])

    def await_stream(self) -> None:
        """Makes later reads wait for everything that is in the shard's stream by now. It asks no replica."""
        self.saw(self._last_sequence(None))

    def catch_up(self, seconds: float | None = None) -> None:
        """Makes later reads see every write that any client has finished by now.

        They do not wait for a long write that is still being applied. Unless all the replicas say that it is, this
        call waits for that write instead, so that the connection's other reads need not.
        """
        deadline = time.monotonic() + (self.link.timeout if seconds is None else seconds)
        last = self._last_sequence(seconds)
        while self.seen < last:
            left = max(0.0, deadline - time.monotonic())
            if not self._is_held_up:
                request = wire.pack([FIRST_FORMAT, last, "quota", STORE_PREFIX])
                self._asker.ask(request, (OK, BUSY), self._no_replica(), left)
            if self.seen >= last or self._sees_all_that_is_finished(last):
                return
            if time.monotonic() >= deadline:
                raise UnavailableError(f"shard {self.number} is applying a long write, and lacks a replica")

    def _sees_all_that_is_finished(self, last: int) -> bool:
        """No write is finished before a replica has applied it. False unless they all say how far they are."""
        self._is_held_up = False
        self._registry = registry = self._registry or Registry(self.link)
        holders = read_map(self.link, registry)[0].holders[self.number]
        reports = ask_nodes(self.link, holders)
        if not all(node in reports and reports[node].serves(self.number) for node in holders):
            return False
        self.saw(max((reports[node].replicas[self.number]["applied"] for node in holders), default=last))
        self._is_held_up = self.seen < last
        return True

    def _no_replica(self) -> str:
        return f"no replica of shard {self.number} answers"

    def _request(self, operation: str, addressee: Addressee, arguments: Iterable[Any]) -> bytes:
        version = format_of_read(operation) if isinstance(addressee, bytes) else FORMAT
        request = wire.pack([version, self.seen, operation, addressee, *arguments])
        if len(request) > (limit := self.link.client.max_payload):
            raise InvalidInputError(f"a read's arguments are limited to NATS's max_payload, {limit:,} bytes")
        return request

    def read(self, operation: str, addressee: Addressee, arguments: Iterable[Any], timeout: float | None) -> Any:
        request = self._request(operation, addressee, arguments)
        try:
            return _value_of(self._whole(request, (OK, REFUSED), self._no_replica(), timeout))
        except TimedOutError:
            raise
        except UnavailableError as error:
            if timeout is None:
                raise
            raise TimedOutError(f"shard {self.number} did not answer within the timeout") from error

    def iterate(self, operation: str, addressee: Addressee, arguments: Iterable[Any]) -> Iterator[Any]:
        """For a read whose result is an iterator. One replica holds it, and gives it piece by piece."""
        first = self._asker.ask(self._request(operation, addressee, arguments), (OK, REFUSED), self._no_replica(), None)
        if first.status == REFUSED:
            raise unpack_error(b"".join(self._asker.pieces(first)))
        next(values := wire.unpack_each(self._asker.pieces(first)))
        return values

    def write(self, operation: str, addressee: Addressee, arguments: Sequence[Any], items: Iterable[bytes]) -> Any:
        """Appends a write to the stream, waits until a replica has applied it, and returns or raises its outcome."""
        header = wire.pack([operation, addressee, *arguments])
        check_before_sending(header)
        await_room = partial(self._await_room, operation)
        if self._time is None:
            self._ask_for_news()
        if self._is_full:
            await_room()
        version = format_of_write(operation, arguments) if isinstance(addressee, bytes) else FORMAT
        try:
            return _value_of(self._appender.write(chain([header], items), version, self._outcome_of, await_room))
        except UnavailableError:
            # A server that is past its own limit stops answering, instead of saying so.
            with suppress(UnavailableError):
                if (news := self._ask_for_news(GLANCE_SECONDS)).full or news.pausing:
                    raise nats_is_full(UNKNOWN) from None
            raise

    def _outcome_of(self, sequence: int) -> Reply:
        request = wire.pack([FIRST_FORMAT, sequence, OUTCOME, STORE_PREFIX])
        problem = f"shard {self.number} has stored the write, but no replica has said whether it was refused"
        deadline = time.monotonic() + LONGEST_APPLYING
        while (reply := self._whole(request, (OK, REFUSED, LATE, BUSY), problem, None)).status == BUSY:
            if time.monotonic() > deadline:
                raise UnavailableError(f"{problem} (it is still being applied after {LONGEST_APPLYING:g} s)")
        return reply

    def _whole(self, request: bytes, accepted: tuple[int, ...], problem: str, seconds: float | None) -> Reply:
        """A reply with all the data of its answer. Another replica is asked if the first fails halfway."""
        attempts = WHOLE_ATTEMPTS if seconds is None else 1
        while (reply := self._asker.ask(request, accepted, problem, seconds)).rest is not None:
            try:
                return reply._replace(data=b"".join(self._asker.pieces(reply)), rest=None)
            except UnavailableError:
                if not (attempts := attempts - 1):
                    raise
        return reply


def _value_of(reply: Reply) -> Any:
    if reply.status == REFUSED:
        raise unpack_error(reply.data)
    return wire.unpack(reply.data)
