"""What clients and nodes call things on NATS, and what they say to each other."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import msgpack

from keyrange import errors
from keyrange.checks import from_later_release
from keyrange.errors import TimedOutError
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
# How long a stream remembers a message's id, to drop duplicates; and a client's longest timeout, well below that.
REMEMBERED_SECONDS, MAX_TIMEOUT = 300, 120

# The kinds of Message. A large write comes as PIECEs and then an END; DISCARD gives its pieces up.
END, PIECE, DISCARD = range(3)
# A replica's answers. It is BUSY on the way to the sequence that was asked for, and UNABLE if another should be asked.
OK, REFUSED, BUSY, UNABLE = range(4)
# The request for the outcome of the write that has a given sequence.
OUTCOME = "outcome"

# The errors that a client raises under the type that the replica saw. The first that fits counts.
PASSED_ON: tuple[type[Exception], ...] = (
    errors.InvalidInputError,
    errors.NotFoundError,
    errors.ConflictError,
    errors.UniqueError,
    errors.QuotaExceededError,
    TimedOutError,
    TypeError,
    errors.Error,
)


def require_name(name: str, kind: str) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        raise errors.InvalidInputError(f"a {kind} name is 1 to 64 ASCII letters, digits, - or _; not {name!r:.80}")
    return name


class Names(NamedTuple):
    cluster: str

    @property
    def checkpoints(self) -> str:
        return f"{self.cluster}-snapshots"

    def stream(self, shard: int) -> str:
        return f"{self.cluster}-shard-{shard:03}"

    def subject(self, purpose: str, which: int | str) -> str:
        return f"{self.cluster}.{purpose}.{which}"


class Message(NamedTuple):
    """A message in a shard's stream. `write` is its write's id, and `pieces` how many of that write came before."""

    kind: int
    write: bytes
    pieces: int
    data: bytes

    @property
    def is_checked(self) -> bool:
        return self.write.startswith(CHECKED, STAMP)

    def encode(self, version: int = FIRST_FORMAT) -> bytes:
        return MAGIC + bytes([version]) + bytes(msgpack.packb(self))

    @classmethod
    def decode(cls, stored: bytes) -> "Message":
        require_format(version := format_of_message(stored))
        fields = msgpack.unpackb(stored[len(MAGIC) + 1 :] if version else stored)
        message = cls(*fields[: len(cls._fields)])
        if list(map(type, message)) != [int, bytes, int, bytes] or len(message.write) != WRITE_ID:
            raise errors.InvalidInputError("this is no message of keyrange's")
        if len(fields) > len(message):
            raise from_later_release("the last field of a message")
        return message


class Reply(NamedTuple):
    """`rest` is the subject under which the replica holds the rest of a long answer."""

    status: int
    applied: int = 0
    data: bytes = b""
    rest: str | None = None

    def encode(self) -> bytes:
        return bytes(msgpack.packb(self))

    @classmethod
    def decode(cls, sent: bytes) -> "Reply":
        return cls(*msgpack.unpackb(sent)[: len(cls._fields)])


def format_of_message(stored: bytes) -> int:
    """0 for what does not start as a message of keyrange's does."""
    return int.from_bytes(stored[len(MAGIC) : len(MAGIC) + 1]) if stored.startswith(MAGIC) else 0


def require_format(version: int) -> None:
    if version > FORMAT:
        raise errors.StorageError(f"the cluster has format {version}, which needs a newer keyrange")


def pack_error(error: Exception) -> bytes:
    kind = next((kind for kind in PASSED_ON if isinstance(error, kind)), errors.InvalidInputError)
    details = {name: getattr(error, name) for name in ("column", "quota", "limit", "used") if hasattr(error, name)}
    return wire.pack([kind.__name__, str(error)[:2000], details])


def unpack_error(packed: bytes) -> Exception:
    name, message, details = wire.unpack(packed)
    error = next((kind for kind in PASSED_ON if kind.__name__ == name), errors.Error)(message)
    vars(error).update(details)
    return error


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


def packed_result(result: Any) -> Iterator[bytes]:
    """An iterator goes as None and then its items, so that no side needs them all at once."""
    streamed = isinstance(result, Iterator)
    yield wire.pack(None if streamed else result)
    if streamed:
        yield from map(wire.pack, result)
