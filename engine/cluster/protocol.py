"""What clients and nodes call things on NATS, and what they say to each other."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import msgpack

from keyrange import errors
from keyrange.checks import from_later_release
from keyrange.records import wire

MAGIC = b"\x89kr"
# The format of version 0.1.0, which is still used for all that it can express; and the newest. See formats.py.
FIRST_FORMAT, FORMAT = 1, 2
# The bytes of a write's id, and how many of them, at its start, hold the second in which it began.
WRITE_ID, STAMP = 16, 5
# These bytes follow in the id of a write whose client has checked its terms; see terms.py. Older nodes take them for
# some of the random ones that make up the rest.
CHECKED = b"\xc4ok\x01"
COPIES = 3
MILLION = 1_000_000
# How long a stream remembers a message's id, to drop duplicates; and a client's longest timeout, well below that.
REMEMBERED_SECONDS, MAX_TIMEOUT = 300, 120

# The kinds of Message. A large write comes as PIECEs and then an END; DISCARD gives its pieces up. A MARK changes
# nothing: nodes publish one for all replicas to act at the same sequence. It has format 2, so the first one also ends
# what nodes of version 0.1.0 can follow.
END, PIECE, DISCARD, MARK = range(4)
# A replica's answers. It is BUSY on the way to the sequence that was asked for, and UNABLE if another should be asked.
# It is WORKING on an answer that is to be fetched later. A write is LATE if it was stored after its deadline.
OK, REFUSED, BUSY, UNABLE, WORKING, LATE = range(6)
# The request for the outcome of the write that has a given sequence.
OUTCOME = "outcome"
# The header in which a request says for how many more seconds its client waits. Only such a one is answered WORKING.
WAIT = "Wait"

# Whom a call is for: a tenant's prefix, or a list of that and what else the replica must know of the caller.
Addressee = bytes | list[Any]


def prefix_in(addressee: Addressee) -> bytes:
    return addressee if isinstance(addressee, bytes) else bytes(addressee[0])


def require_name(name: str, kind: str) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        raise errors.InvalidInputError(f"a {kind} name is 1 to 64 ASCII letters, digits, - or _; not {name!r:.80}")
    return name


class Names(NamedTuple):
    cluster: str

    @property
    def checkpoints(self) -> str:
        return f"{self.cluster}-snapshots"

    @property
    def bucket_stream(self) -> str:
        return f"KV_{self.cluster}"

    def stream(self, shard: int) -> str:
        return f"{self.cluster}-shard-{shard:03}"

    def subject(self, purpose: str, which: int | str) -> str:
        return f"{self.cluster}.{purpose}.{which}"


class Message(NamedTuple):
    """A message in a shard's stream. `write` is its write's id, and `pieces` how many of that write came before.

    An END that is stored after its `deadline`, in microseconds of the shard's time, has no effect. 0 is none.
    """

    kind: int
    write: bytes
    pieces: int
    data: bytes
    deadline: int = 0

    @property
    def is_checked(self) -> bool:
        return self.write.startswith(CHECKED, STAMP)

    @property
    def began(self) -> int:
        """When its write began, in microseconds. Clients of version 0.1.0 go by their own clocks."""
        return int.from_bytes(self.write[:STAMP]) * MILLION

    def encode(self, version: int = FIRST_FORMAT) -> bytes:
        if self.deadline:
            return MAGIC + bytes([FORMAT]) + bytes(msgpack.packb(self))
        return MAGIC + bytes([version]) + bytes(msgpack.packb(self[:-1]))

    @classmethod
    def decode(cls, stored: bytes) -> "Message":
        require_format(version := format_of_message(stored))
        fields = msgpack.unpackb(stored[len(MAGIC) + 1 :] if version else stored)
        message = cls(*fields[: len(cls._fields)])
        is_well_typed = list(map(type, message)) == [int, bytes, int, bytes, int]
        if not is_well_typed or len(message.write) != WRITE_ID or min(message.pieces, message.deadline) < 0:
            raise errors.InvalidInputError("this is no message of keyrange's")
        if len(fields) > len(message):
            raise from_later_release("the last field of a message")
        return message


class Reply(NamedTuple):
    """`applied` is the sequence as of which it was given, and `rest` the subject that has the rest of a long answer.

    The other fields tell of the replica. `now` is the shard's time, or 0 while nodes of version 0.1.0 may follow its
    stream. `replica` is the subject that reaches this one alone. It is `stale` if it has not been level with the stream
    for some seconds. NATS is `full` if it has no room for a checkpoint of the shard. Writers are `pausing` while the
    nodes make room there.
    """

    status: int
    applied: int = 0
    data: bytes = b""
    rest: str | None = None
    now: int = 0
    replica: str | None = None
    stale: bool = False
    full: bool = False
    pausing: bool = False

    def encode(self) -> bytes:
        return bytes(msgpack.packb(self))

    @classmethod
    def decode(cls, sent: bytes) -> "Reply":
        return cls(*msgpack.unpackb(sent)[: len(cls._fields)])


def format_of_message(stored: bytes) -> int:
    """0 for what does not start as a message of keyrange's does."""
    return int.from_bytes(stored[len(MAGIC) : len(MAGIC) + 1]) if stored.startswith(MAGIC) else 0


def data_of_mark(stored: bytes) -> bytes | None:
    """None for any other message. It reads only the start of those."""
    # After the format comes the head of an array, and then the kind.
    if format_of_message(stored) == FORMAT and stored[len(MAGIC) + 2 : len(MAGIC) + 3] == bytes([MARK]):
        with suppress(ValueError, TypeError):
            return Message.decode(stored).data
    return None


def require_format(version: int) -> None:
    if version > FORMAT:
        raise errors.StorageError(f"the cluster has format {version}, which needs a newer keyrange")


def in_pieces(packed: Iterable[bytes], largest: int, first: int | None = None) -> Iterator[tuple[bytes, bool]]:
    """Cuts bytes into (piece, whether more follow). Sizes start at `first` and grow fourfold, up to `largest`."""
    buffer, size = bytearray(), min(first or largest, largest)
    for each in packed:
        buffer += each
        while len(buffer) > size:
            yield bytes(buffer[:size]), True
            del buffer[:size]
            size = min(4 * size, largest)
    yield bytes(buffer), False


class LazyList(NamedTuple):
    """A list in a result whose items are made only as they are sent."""

    length: int
    items: Iterable[Any]


def packed_result(result: Any) -> Iterator[bytes]:
    """An iterator goes as None and then its items, so that no side needs them all at once."""
    if isinstance(result, Iterator):
        yield wire.pack(None)
        yield from map(wire.pack, result)
    else:
        yield from _packed(result)


def _packed(value: Any) -> Iterator[bytes]:
    if isinstance(value, LazyList):
        yield msgpack.Packer().pack_array_header(value.length)
        for item in value.items:
            yield from _packed(item)
    else:
        yield wire.pack(value)
