"""Describing a table's read-and-write step once, so that it can run in a local transaction or on a cluster's nodes."""

from collections.abc import Callable
from enum import Enum, auto
from typing import Any, NamedTuple

from keyrange.encoding.codec import Codec

# Stands for "no row", since None can be a row's value.
MISSING: Any = object()


class Role(Enum):
    """What an argument or a result is to its table, which decides how it is sent to a cluster's node.

    Keys and values are sent in their stored encoding, and PLAIN ones unchanged.
    """

    KEY = auto()
    VALUE = auto()
    PAIR = auto()
    PLAIN = auto()

    def encode(self, codec: Codec, value: Any) -> Any:
        if self is Role.PLAIN:
            return value
        if value is MISSING:
            return None
        if self is Role.PAIR:
            return [codec.encode_key(value[0]), codec.encode_value(value[1])]
        return codec.encode_key(value) if self is Role.KEY else codec.encode_value(value)

    def decode(self, codec: Codec, sent: Any) -> Any:
        if self is Role.PLAIN:
            return sent
        if sent is None:
            return MISSING
        if self is Role.PAIR:
            return codec.decode_key(sent[0]), codec.decode_value(sent[1])
        return codec.decode_key(sent) if self is Role.KEY else codec.decode_value(sent)


class AtomicCall(NamedTuple):
    """`function(table, *arguments)` runs in a transaction, again after each conflict.

    `name` is what a cluster's streams store, so it can never change. An `opaque` call only moves keys and values about,
    and never looks into them, so a node can run it on their stored bytes.
    """

    name: str
    function: Callable[..., Any]
    takes: tuple[Role, ...]
    gives: Role
    opaque: bool


def atomic_call(
    listed_in: list[AtomicCall], name: str, *takes: Role, gives: Role, opaque: bool = False
) -> Callable[[Callable[..., Any]], AtomicCall]:
    """A decorator that turns a function into an AtomicCall and adds that to `listed_in`."""

    def describe(function: Callable[..., Any]) -> AtomicCall:
        listed_in.append(AtomicCall(name, function, takes, gives, opaque))
        return listed_in[-1]

    return describe
