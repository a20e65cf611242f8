"""What a rebuild is told, and what it reports. It can be imported without NATS."""

from typing import NamedTuple


class RebuiltShard(NamedTuple):
    """The copy in `folder`, as HOST:PATH, was taken. It had applied the messages up to `applied`.

    `folder` is None for a shard that was given up. If NATS still had the stream, `is_stream_kept`, and with it any
    later writes. `passed_over` says which copies could not be used, and why.
    """

    shard: int
    folder: str | None
    applied: int
    is_stream_kept: bool
    passed_over: tuple[str, ...]


class RebuildTerms(NamedTuple):
    """What the operator has said."""

    shards: int | None = None
    nodes: int | None = None
    force: bool = False
    give_up: frozenset[int] = frozenset()
